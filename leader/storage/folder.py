"""A job's bytes in a folder, local or shared. Under INSTALLATION/:

SLUG/bundle.zip
SLUG/logs/ACTION/ATTEMPT.log          a log from its first byte
SLUG/logs/ACTION/ATTEMPT.OFFSET.log   a later part, where another machine took in the first
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from leader.core.names import label
from leader.ports.storage import LogChunk

READ_BYTES = 256 * 1024


class FolderStorage:
    def __init__(self, root: Path, installation: str, slug: str) -> None:
        self.root = root
        self.folder = root / installation / slug

    def write_logs(self, chunks: Iterable[LogChunk]) -> None:
        files: dict[Path, int] = {}
        try:
            for chunk in chunks:
                start, path = self._part_for(chunk)
                if path not in files:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    files[path] = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
                written = 0
                while written < len(chunk.data):
                    position = chunk.offset - start + written
                    written += os.pwrite(files[path], chunk.data[written:], position)
            for descriptor in files.values():
                os.fsync(descriptor)
        finally:
            for descriptor in files.values():
                os.close(descriptor)

    def read_log(self, action: str, attempt: int, offset: int) -> LogChunk | None:
        for start, end, path in self._parts(action, attempt):
            if end > max(offset, start):
                with path.open("rb") as file:
                    file.seek(max(offset - start, 0))
                    return LogChunk(action, attempt, max(offset, start), file.read(READ_BYTES))
        return None

    def log_length(self, action: str, attempt: int) -> int:
        return max((end for _, end, _ in self._parts(action, attempt)), default=0)

    def holds_log(self, action: str, attempt: int, length: int) -> bool:
        held = 0
        for start, end, _ in self._parts(action, attempt):
            held = max(held, end) if start <= held else held
        return held >= length

    def put_bundle(self, bundle: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"bundle.{os.getpid()}.partial"
        try:
            with bundle.open("rb") as source, partial.open("wb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
            partial.rename(self.folder / "bundle.zip")
        finally:
            partial.unlink(missing_ok=True)

    def bundle(self) -> Path | None:
        path = self.folder / "bundle.zip"
        return path if path.is_file() else None

    def read_bundle(self, offset: int) -> bytes:
        with (self.folder / "bundle.zip").open("rb") as file:
            file.seek(offset)
            return file.read(READ_BYTES)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _part_for(self, chunk: LogChunk) -> tuple[int, Path]:
        for start, end, path in self._parts(chunk.action, chunk.attempt):
            if start <= chunk.offset <= end:
                return start, path
        name = f"{chunk.attempt}.{chunk.offset}.log" if chunk.offset else f"{chunk.attempt}.log"
        return chunk.offset, self._logs(chunk.action) / name

    def _parts(self, action: str, attempt: int) -> list[tuple[int, int, Path]]:
        try:
            entries = list(os.scandir(self._logs(action)))
        except FileNotFoundError:
            return []
        parts = []
        for entry in entries:
            number, _, offset = entry.name.removesuffix(".log").partition(".")
            if number == str(attempt) and (offset.isdecimal() or not offset):
                start = int(offset or 0)
                parts.append((start, start + entry.stat().st_size, Path(entry.path)))
        return sorted(parts)

    def _logs(self, action: str) -> Path:
        return self.folder / "logs" / label(action)
