"""Defines the storage of logs, source bundles, artifacts and the cache. Calls raise `OSError`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class LogChunk(Struct, frozen=True):
    action: str
    attempt: int
    offset: int
    data: bytes


class LogSource(Protocol):
    def read_log(self, action: str, attempt: int, offset: int) -> LogChunk | None:
        """Return the next bytes from `offset` on. They begin later if a part is kept elsewhere."""


class Storage(LogSource, Protocol):
    """Keeps one job's files."""

    location: str
    """Holds the value of the `storage` setting."""
    artifacts: "Artifacts"

    def write_logs(self, chunks: Iterable[LogChunk]) -> None:
        """Store output durably before returning. A chunk may be written twice."""

    def hold_logs(self, chunks: Iterable[LogChunk]) -> None:
        """Make output readable here at once. Its executor will send it again for `write_logs`."""

    def flush_logs(self, older_than: float) -> None:
        """Write the output that has been held for that many seconds, as its executor may be dead."""

    def log_length(self, action: str, attempt: int) -> int: ...

    def holds_log(self, action: str, attempt: int, length: int) -> bool:
        """Tell whether the first `length` bytes of a log are stored, with no gap."""

    def put_bundle(self, bundle: Path, digest: str) -> None: ...

    def bundle(self, digest: str) -> Path | None:
        """Return the bundle as a file on this machine, or None if it isn't stored."""

    def read_cache(self, key: str) -> bytes | None:
        """Return an entry of the cache, which all jobs of the installation share."""

    def write_cache(self, key: str, entry: bytes) -> None: ...

    def read_environment(self, name: str) -> bytes | None:
        """Return the record of an environment that the job's containers share."""

    def write_environment(self, name: str, record: bytes) -> None: ...

    def discard_environments(self) -> None:
        """Remove those records, and then the environments' archives from among the artifacts."""

    def discard(self) -> None:
        """Remove all of the job's files."""


class Artifacts(Protocol):
    """Keeps the parts of a job's archives. Executors write them in a folder or through signed URLs."""

    folder: Path | None

    def signed_url(self, part: str, *, write: bool) -> str:
        """Return a URL that gives access to this one object. Only a storage with no folder has them."""

    def authorities(self) -> str | None:
        """Return the certificates, in PEM, that a signed URL needs beyond the system's."""

    def write(self, part: str, offset: int, data: bytes, *, last: bool) -> int:
        """Write to a part in the folder without leaving a gap, and return the part's length.

        The part is durable once the `last` piece is written.
        """

    def read(self, part: str, offset: int) -> Iterator[bytes]:
        """Yield a part's bytes, or raise `FileNotFoundError`."""

    def sizes(self) -> dict[str, int]: ...

    def copy_from(self, slug: str, part: str, size: int, *, as_part: str) -> bool:
        """Copy another job's part into this job. Return False if it is gone or has another size."""
