"""Lets one of a job's containers build each environment, and tells the others where it is stored.

The records are in the job's storage, and not in its journal, because they only save time. A lost or
outdated one costs a second install. No other job reads them, so no job can plant code for another.
"""

import contextlib
import hashlib
import hmac
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from leader.core.model.plan import ActionSpec
from leader.ports.storage import Storage
from leader.runtime.protocol.messages import (
    ClaimEnvironment,
    EnvironmentRequest,
    ReleaseEnvironment,
    RenewEnvironment,
    StoredEnvironment,
)
from leader_executor import wire

# A builder that is silent for this long is replaced. One whose container has ended is replaced at once.
LEASE_SECONDS = 30.0
# After this many failed builds nobody waits any longer, so that a fan-out doesn't fail one by one.
MAX_FAILURES = 2


class Record(Struct, omit_defaults=True):
    builder: str | None = None
    archive: StoredEnvironment | None = None
    failures: int = 0
    unshared: bool = False
    """Is true if the environment could not be stored, so that each container installs its own."""


class Environments:
    def __init__(
        self, secret: str, storage: Storage, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._secret = secret
        self._storage = storage
        self._clock = clock
        self._records: dict[str, Record] = {}
        self._expiries: dict[str, float] = {}
        """Maps each builder to the end of its lease. The controller's thread writes it too."""
        self._lock = threading.Lock()

    def grant(self, container: str, spec: ActionSpec) -> dict[str, str]:
        """Return what lets a container share with the actions of its image and of its job's folder.

        Code from another image, or from a job that is used, then can't plant packages for them.
        """
        scope = hashlib.sha256(msgspec.json.encode((spec.image, spec.unit, spec.library)))
        return {"scope": scope.hexdigest(), "grant": self._sign(container, scope.hexdigest())}

    def is_granted(self, request: EnvironmentRequest) -> bool:
        return hmac.compare_digest(request.grant, self._sign(request.container, request.scope))

    def note_stopped(self, container: str) -> None:
        with self._lock:
            self._expiries.pop(container, None)

    def answer(self, request: EnvironmentRequest) -> dict[str, Any] | None:
        """Return the header of the reply to a request, if it needs one."""
        name = f"{request.scope[:32]}-{request.key}"
        record = self._load(name)
        before = msgspec.json.encode(record)
        with self._lock:
            if isinstance(request, RenewEnvironment):
                if record.builder == request.container:
                    self._renew(request.container)
                return None
            if isinstance(request, ClaimEnvironment):
                answer = self._claim(record, request.container)
            else:
                answer = self._release(record, request)
        if (after := msgspec.json.encode(record)) != before:
            with contextlib.suppress(OSError):  # only the next leader would miss it
                self._storage.write_environment(name, after)
        return {
            "kind": "environment",
            "container": request.container,
            "ticket": request.ticket,
            "answer": answer,
            "builder": record.builder,
            "archive": msgspec.to_builtins(record.archive),
        }

    def answer_reader(self, request: ClaimEnvironment) -> dict[str, Any]:
        """Return the reply to a shell, which may fetch an environment but never builds one for the job."""
        archive = self._load(f"{request.scope[:32]}-{request.key}").archive
        return {
            "kind": "environment",
            "container": request.container,
            "ticket": request.ticket,
            "answer": "fetch" if archive else "install",
            "archive": msgspec.to_builtins(archive),
        }

    def _claim(self, record: Record, container: str) -> str:
        if record.archive:
            return "fetch"
        if record.unshared:
            return "install"
        if record.failures >= MAX_FAILURES:
            return "build"
        is_held = self._clock() < self._expiries.get(record.builder or "", 0)
        if is_held and record.builder != container:
            return "wait"
        record.builder = container
        self._renew(container)
        return "build"

    def _release(self, record: Record, request: ReleaseEnvironment) -> str:
        if record.builder == request.container:
            record.builder = None
            self._expiries.pop(request.container, None)
            if request.failed:
                record.failures += 1
        if not request.failed:
            record.archive = record.archive or request.archive
            record.unshared = not record.archive
        return "released"

    def _load(self, name: str) -> Record:
        if name not in self._records:
            record = Record()
            with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
                stored = self._storage.read_environment(name) or b"{}"
                record = msgspec.json.decode(stored, type=Record)
            # A build that began under an earlier leader may still go on. What failed then may now work.
            self._records[name] = Record(record.builder, record.archive)
            if record.builder:
                with self._lock:
                    self._renew(record.builder)
        return self._records[name]

    def _renew(self, builder: str) -> None:
        self._expiries[builder] = self._clock() + LEASE_SECONDS

    def _sign(self, container: str, scope: str) -> str:
        # No container's name has a space, so this is never the key of a container.
        return wire.derive_key(self._secret, f"environment {container} {scope}")
