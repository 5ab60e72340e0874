"""A kazoo client whose every call has a deadline."""

import contextlib
import logging
import select
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kazoo.client import KazooClient
from kazoo.exceptions import (
    BadVersionError,
    KazooException,
    NodeExistsError,
    NoNodeError,
    NotEmptyError,
    RolledBackError,
    RuntimeInconsistency,
)
from kazoo.handlers.threading import KazooTimeoutError, SequentialThreadingHandler
from kazoo.retry import KazooRetry

from leader.errors import BadInput, Unavailable

CONNECT_SECONDS = 8.0
CALL_SECONDS = 5.0
# kazoo blocks even its asynchronous calls once a few hundred are waiting.
PIPELINE = 100

logging.getLogger("kazoo").addHandler(logging.NullHandler())


class Conflict(Exception):
    """A transaction was refused, because a node wasn't as expected. Nothing was applied."""


class _Handler(SequentialThreadingHandler):  # type: ignore[misc]
    def select(
        self, reading: list[Any], writing: list[Any], _: list[Any], timeout: float | None = None
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """One system call. kazoo's makes and closes an epoll, several times for each request."""
        waiting = select.poll()
        for sockets, event in ((reading, select.POLLIN), (writing, select.POLLOUT)):
            for each in sockets:
                waiting.register(each, event)
        ready = dict(waiting.poll(None if timeout is None else max(timeout, 0) * 1000))
        return (
            [e for e in reading if e.fileno() in ready],
            [e for e in writing if e.fileno() in ready],
            [],
        )


class Session:
    def __init__(self, address: str, timeout: float) -> None:
        self.name = f"ZooKeeper at {address}"
        self._ensured: set[str] = set()
        hosts, _, root = address.partition("/")
        try:
            self.client = KazooClient(
                hosts,
                timeout=timeout,
                handler=_Handler(),
                connection_retry=KazooRetry(max_tries=-1, max_delay=1),
            )
            self.client.start(CONNECT_SECONDS)
        except ValueError as error:
            raise BadInput(
                f"zookeeper: {address!r} is not like host:2181/leader: {error}"
            ) from None
        except KazooTimeoutError:
            raise Unavailable(f"{self.name} can't be reached") from None
        try:
            if root := root.strip("/"):
                with self.errors():
                    self.client.ensure_path_async(f"/{root}").get(timeout=CALL_SECONDS)
                self.client.chroot = f"/{root}"
        except BaseException:
            self.close()
            raise

    @property
    def id(self) -> int | None:
        return self.client.client_id[0] if self.client.client_id else None

    def get(self, path: str) -> tuple[bytes, Any] | None:
        return self.get_many([path])[0]

    def get_many(self, paths: Sequence[str]) -> list[tuple[bytes, Any] | None]:
        """Each node's data and stat, read in this order."""
        found: list[tuple[bytes, Any] | None] = []
        for start in range(0, len(paths), PIPELINE):
            with self.errors():
                for pending in [self.client.get_async(p) for p in paths[start : start + PIPELINE]]:
                    try:
                        found.append(pending.get(timeout=CALL_SECONDS))
                    except NoNodeError:
                        found.append(None)
        return found

    def children(self, path: str) -> list[str]:
        with self.errors():
            try:
                return list(self.client.get_children_async(path).get(timeout=CALL_SECONDS))
            except NoNodeError:
                return []

    def ensure(self, path: str) -> None:
        """Makes an empty node and its parents, once."""
        if path not in self._ensured:
            with self.errors():
                self.client.ensure_path_async(path).get(timeout=CALL_SECONDS)
            self._ensured.add(path)

    def sync(self) -> None:
        """Makes the next reads see every write so far, whichever server answers."""
        with self.errors():
            self.client.sync_async("/").get(timeout=CALL_SECONDS)

    def commit(self, build: Callable[[Any], object]) -> None:
        with self.errors():
            transaction = self.client.transaction()
            build(transaction)
            # kazoo returns an operation's failure rather than raises it.
            for result in transaction.commit_async().get(timeout=CALL_SECONDS):
                if isinstance(
                    result, BadVersionError | NodeExistsError | NoNodeError | NotEmptyError
                ):
                    raise Conflict from result
                if isinstance(result, Exception) and not isinstance(
                    result, RolledBackError | RuntimeInconsistency
                ):
                    raise result

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        # A call made while disconnected would be queued, and run at some later time.
        if not self.client.connected:
            raise Unavailable(f"{self.name} can't be reached")
        try:
            yield
        except KazooTimeoutError:
            raise Unavailable(f"{self.name} does not answer") from None
        except KazooException as error:
            raise Unavailable(f"{self.name} failed: {type(error).__name__}") from None

    def close(self) -> None:
        self.client.stop()
        self.client.close()
