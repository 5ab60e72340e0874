"""Wraps a kazoo client, so that every call has a deadline."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kazoo.client import KazooClient
from kazoo.exceptions import (
    AuthFailedError,
    BadVersionError,
    KazooException,
    NoAuthError,
    NodeExistsError,
    NoNodeError,
    NotEmptyError,
    RolledBackError,
    RuntimeInconsistency,
    SessionClosedRequireSaslError,
)
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.protocol.states import KeeperState
from kazoo.retry import KazooRetry
from kazoo.security import ACL

from leader.adapters.stores.zookeeper.auth import ZooKeeperAuth
from leader.adapters.stores.zookeeper.sockets import Sockets
from leader.errors import BadInput, Refused, StoreRolledBack, Unavailable

CONNECT_SECONDS = 8.0
CALL_SECONDS = 5.0
PROBE_SECONDS = 3.0
# kazoo blocks even its asynchronous calls once a few hundred are waiting.
PIPELINE = 100

logging.getLogger("kazoo").addHandler(logging.NullHandler())


class TransactionRefused(Exception):
    """Reports a transaction that wasn't applied, because a node wasn't as expected."""


class ZooKeeperSession:
    def __init__(self, address: str, timeout: float, access: ZooKeeperAuth) -> None:
        self.name = f"ZooKeeper at {address}"
        self._auth = access
        self._ensured: set[str] = set()
        self._sockets = Sockets(access.tls())
        hosts, _, root = address.partition("/")
        self._hosts = hosts
        self._rolled_back = False
        self._probing = threading.Lock()
        self._accepted_before = 0
        try:
            self.client = KazooClient(
                hosts,
                timeout=timeout,
                handler=self._sockets,
                connection_retry=KazooRetry(max_tries=-1, max_delay=1),
                # kazoo sends these on each connection, ahead of any request.
                auth_data=access.credentials(),
                default_acl=access.acl(),
            )
        except ValueError as error:
            raise BadInput(
                f"zookeeper: {address!r} is not like host:2181/leader: {error}"
            ) from None
        try:
            self._connect()
            if root := root.strip("/"):
                self._enter(f"/{root}")
        except BaseException:
            self.close()
            raise

    @property
    def id(self) -> int | None:
        return self.client.client_id[0] if self.client.client_id else None

    def get(self, path: str) -> tuple[bytes, Any] | None:
        return self.get_many([path])[0]

    def get_many(self, paths: Sequence[str]) -> list[tuple[bytes, Any] | None]:
        """Return each node's data and stat, read in this order."""
        return self._for_each(paths, self.client.get_async)

    def children(self, path: str) -> list[str]:
        return self.children_of_many([path])[0]

    def children_of_many(self, paths: Sequence[str]) -> list[list[str]]:
        return [names or [] for names in self._for_each(paths, self.client.get_children_async)]

    def acl(self, path: str) -> list[ACL]:
        (found,) = self._for_each([path], self.client.get_acls_async)
        return list(found[0]) if found else []

    def lock(self, paths: Sequence[str]) -> None:
        """Give these nodes the ACL that new ones get."""
        acl = self.client.default_acl
        self._for_each(paths, lambda path: self.client.set_acls_async(path, acl))

    def ensure(self, path: str) -> None:
        """Make an empty node and its parents, once."""
        if path not in self._ensured:
            with self.errors():
                self.client.ensure_path_async(path).get(timeout=CALL_SECONDS)
            self._ensured.add(path)

    def sync(self) -> None:
        """Make the next reads see every write so far, whichever server answers."""
        with self.errors():
            self.client.sync_async("/").get(timeout=CALL_SECONDS)

    def commit(self, build: Callable[[Any], object]) -> None:
        with self.errors():
            transaction = self.client.transaction()
            build(transaction)
            # kazoo returns an operation's failure instead of raising it.
            for result in transaction.commit_async().get(timeout=CALL_SECONDS):
                if isinstance(
                    result, BadVersionError | NodeExistsError | NoNodeError | NotEmptyError
                ):
                    raise TransactionRefused from result
                if isinstance(result, Exception) and not isinstance(
                    result, RolledBackError | RuntimeInconsistency
                ):
                    raise result

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        # A call made while disconnected would be queued, and run at some later time.
        if self._rolled_back:
            raise StoreRolledBack(
                f"{self.name} has come back with older data than this process has read, as after a "
                "restore or a lost volume, and refuses its session: start Leader again"
            )
        if not self.client.connected:
            self._probe_if_turned_away()
            raise Unavailable(f"{self.name} can't be reached")
        self._accepted_before = self._sockets.accepted
        try:
            yield
        except KazooTimeoutError:
            raise Unavailable(f"{self.name} does not answer") from None
        except (NoAuthError, AuthFailedError, SessionClosedRequireSaslError):
            raise Refused(f"{self.name} {self._auth.refusal()}") from None
        except KazooException as error:
            raise Unavailable(f"{self.name} failed: {type(error).__name__}") from None

    def close(self) -> None:
        self.client.stop()
        self.client.close()

    def _probe_if_turned_away(self) -> None:
        """Look for the cause, in the background, if a server keeps accepting and hanging up."""
        if self._sockets.accepted > self._accepted_before + 2 and self._probing.acquire(False):
            threading.Thread(target=self._probe, name="zookeeper-probe", daemon=True).start()

    def _probe(self) -> None:
        # A server hangs up silently on a client that has seen a later transaction than its own.
        # This is read first, since the session may come back and see more while the probe runs.
        seen = self.client.last_zxid
        fresh = KazooClient(
            self._hosts, handler=Sockets(self._auth.tls()), auth_data=self._auth.credentials()
        )
        try:
            with contextlib.suppress(KazooException, KazooTimeoutError):
                fresh.start(PROBE_SECONDS)
                fresh.sync_async("/").get(timeout=PROBE_SECONDS)
                self._rolled_back = 0 < fresh.last_zxid < seen
        finally:
            fresh.stop()
            fresh.close()
            self._accepted_before = self._sockets.accepted
            self._probing.release()

    def _connect(self) -> None:
        connected, deadline = self.client.start_async(), time.monotonic() + CONNECT_SECONDS
        while not connected.wait(0.05):
            if self.client.client_state == KeeperState.AUTH_FAILED:
                raise Refused(f"{self.name} {self._auth.refusal()}")
            if set(self._sockets.refusals) >= set(self.client.hosts):
                raise Refused(f"{self.name} can't be reached{self._sockets.problem()}")
            if time.monotonic() > deadline:
                raise Unavailable(f"{self.name} can't be reached{self._sockets.problem()}")

    def _enter(self, chroot: str) -> None:
        with self.errors():
            if not self.client.exists_async(chroot).get(timeout=CALL_SECONDS):
                above = chroot.rpartition("/")[0] or "/"
                for path, acl in ((above, self._auth.acl_above_chroot()), (chroot, None)):
                    self.client.ensure_path_async(path, acl).get(timeout=CALL_SECONDS)
        self.client.chroot = chroot

    def _for_each(self, paths: Sequence[str], call: Callable[[str], Any]) -> list[Any]:
        """Return the results in order, with None for a node that is missing."""
        results: list[Any] = []
        for start in range(0, len(paths), PIPELINE):
            with self.errors():
                for pending in [call(path) for path in paths[start : start + PIPELINE]]:
                    try:
                        results.append(pending.get(timeout=CALL_SECONDS))
                    except NoNodeError as error:
                        # Its traceback forms a cycle, which would keep all the results in memory.
                        error.__traceback__ = None
                        results.append(None)
        return results
