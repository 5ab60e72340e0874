"""Fetches an attempt's inputs and stores its artifacts, and waits out the storage's outages."""

from __future__ import annotations

import contextlib
import os
import time

from leader_executor import files, wire
from leader_executor.artifacts import archive, backends
from leader_executor.artifacts.archive import BadArtifacts
from leader_executor.errors import ExecutorError
from leader_executor.session import LeaderConnection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

FIRST_BEAT_SECONDS = 1.0
BEAT_SECONDS = 5.0
FETCHING = "fetching its inputs"
STORING = "storing its artifacts"


class OverLimit(BadArtifacts):
    """Says that an archive is too large to pass through the leader."""


class Transfer:
    def __init__(
        self,
        connection: LeaderConnection,
        config: dict[str, Any],
        backend_config: dict[str, Any],
        env: dict[bytes, bytes],
        on_progress: Callable[[], None] | None = None,
    ) -> None:
        """Set up a transfer. It sends heartbeats, unless `on_progress` is called in their place."""
        self._on_progress = on_progress
        self._connection = connection
        self._config = config
        self._backend = backends.choose(connection, backend_config, env)
        self._limit: int | None = backend_config.get("limit")
        self._doing = ""
        self._next_beat = 0.0
        self._failing_since: float | None = None
        self._problem = ""

    def fetch(self, inputs: list[list[Any]], folder: str) -> None:
        self._begin(FETCHING)
        for place, name, size, digest in inputs:
            try:
                target = f"{folder}/{os.fsdecode(place.encode())}"
                archive.unpack(self._download(name, size), target, digest)
            except backends.Missing:
                raise BadArtifacts(f"the artifacts of {place} are gone from the storage") from None
            except BadArtifacts as error:
                raise BadArtifacts(f"the artifacts of {place} can't be used: {error}") from None

    def store(self, folder: str, entries: dict[str, str | None], name: str = "") -> dict[str, Any]:
        """Store an archive under a name, which is the container's by default."""
        self._begin(STORING)
        packer = archive.Packer(folder, entries)
        chunks, spool = packer.chunks(), f"{self._config['scratch']}/part"
        files.remove_tree(spool)  # the command may have left a named pipe there
        number, left = 0, next(chunks)
        while left:
            # The part is kept on disk, so that its upload can be repeated.
            with open(spool, "wb") as file:
                while left and (room := wire.PART_BYTES - file.tell()):
                    file.write(left[:room])
                    left = left[room:] or next(filter(None, chunks), b"")
                    self._check_limit(packer.size)
                    self._beat()
            self._upload(wire.part_name(name or self._config["container"], number), spool)
            os.unlink(spool)
            number += 1
        return {"size": packer.size, "digest": packer.digest.hexdigest(), "index": packer.index}

    def _check_limit(self, size: int) -> None:
        if self._limit is not None and size > self._limit:
            raise OverLimit(
                f"its artifacts are over the limit of {self._limit // 2**20} MiB that can pass through the "
                "leader: set `storage` to s3://BUCKET/PREFIX, and start a new job"
            )

    def _upload(self, part: str, path: str) -> None:
        while True:
            try:
                self._backend.put(part, path, self._beat)
            except OSError as error:
                self._wait_out(error)
            else:
                self._failing_since = None
                return

    def _download(self, name: str, size: int) -> Iterator[bytes]:
        for part, length in wire.parts(name, size):
            offset = 0
            while offset < length:
                try:
                    for chunk in self._backend.get(part, offset):
                        offset, self._failing_since = offset + len(chunk), None
                        self._beat()
                        yield chunk
                    break  # a part that is too short shows in the checksum
                except OSError as error:
                    self._wait_out(error)

    def _begin(self, doing: str) -> None:
        self._doing, self._next_beat = doing, time.monotonic() + FIRST_BEAT_SECONDS

    def _beat(self) -> None:
        if self._on_progress:
            self._on_progress()
        elif time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + BEAT_SECONDS
            with contextlib.suppress(OSError):
                doing = self._doing + (self._problem if self._failing_since else "")
                self._connection.send(wire.REPORTS, "heartbeat", doing=doing[: wire.MAX_PROBLEM])

    def _wait_out(self, error: OSError) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        failing = time.monotonic() - self._failing_since
        if failing > self._config["patience"]:
            raise ExecutorError(
                f"gave up {self._doing} after {self._config['patience']:g} s: {error}"
            )
        self._problem = f": waiting for the storage: {error}"
        self._beat()
        time.sleep(min(0.1 + failing, 2.0))
