"""Where a job's bytes are kept: its logs and its source bundle. Calls raise `OSError`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True, slots=True)
class LogChunk:
    action: str
    attempt: int
    offset: int
    data: bytes


class LogSource(Protocol):
    def read_log(self, action: str, attempt: int, offset: int) -> LogChunk | None:
        """The next bytes from `offset` on. They begin later where a part is kept elsewhere."""


class Storage(LogSource, Protocol):
    """One job's share of the storage."""

    def write_logs(self, chunks: Iterable[LogChunk]) -> None:
        """Durable on return. A chunk may be written twice."""

    def log_length(self, action: str, attempt: int) -> int: ...

    def holds_log(self, action: str, attempt: int, length: int) -> bool:
        """Whether that many bytes are there, from the first and with no gap."""

    def put_bundle(self, bundle: Path) -> None: ...

    def bundle(self) -> Path | None: ...

    def read_bundle(self, offset: int) -> bytes: ...
