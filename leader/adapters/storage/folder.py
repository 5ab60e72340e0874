"""Implements `Storage` in a folder, local or shared. `layout` says where each file goes."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from leader.adapters.storage import layout
from leader.adapters.storage.layout import READ_BYTES, Segment
from leader.ports.storage import Artifacts, LogChunk
from leader_executor import wire
from leader_executor.files import remove_tree


class FolderStorage:
    def __init__(self, root: Path, installation: str, slug: str) -> None:
        self.location = str(root)
        self.folder = root / installation / slug
        self.artifacts: Artifacts = FolderArtifacts(self.folder)
        self._cache = root / installation / layout.CACHE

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

    def hold_logs(self, chunks: Iterable[LogChunk]) -> None:
        self.write_logs(chunks)

    def flush_logs(self, older_than: float) -> None:
        """Do nothing, as a folder holds nothing back."""

    def read_log(self, action: str, attempt: int, offset: int) -> LogChunk | None:
        if not (segment := layout.segment_from(self._segments(action, attempt), offset)):
            return None
        with (self.folder / layout.logs(action) / segment.name).open("rb") as file:
            file.seek(max(offset - segment.start, 0))
            return LogChunk(action, attempt, max(offset, segment.start), file.read(READ_BYTES))

    def log_length(self, action: str, attempt: int) -> int:
        return max((each.end for each in self._segments(action, attempt)), default=0)

    def holds_log(self, action: str, attempt: int, length: int) -> bool:
        return layout.length_without_gaps(self._segments(action, attempt)) >= length

    def put_bundle(self, bundle: Path, digest: str) -> None:
        with (
            bundle.open("rb") as source,
            whole_file(self.folder / wire.bundle_name(digest)) as file,
        ):
            shutil.copyfileobj(source, file)

    def bundle(self, digest: str) -> Path | None:
        path = self.folder / wire.bundle_name(digest)
        return path if path.is_file() else None

    def read_cache(self, key: str) -> bytes | None:
        try:
            return (self._cache / key).read_bytes()
        except FileNotFoundError:
            return None

    def write_cache(self, key: str, entry: bytes) -> None:
        with whole_file(self._cache / key) as file:
            file.write(entry)

    def read_environment(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / layout.ENVIRONMENTS / name).read_bytes()
        return None

    def write_environment(self, name: str, record: bytes) -> None:
        with whole_file(self.folder / layout.ENVIRONMENTS / name) as file:
            file.write(record)

    def discard_environments(self) -> None:
        remove_tree(self.folder / layout.ENVIRONMENTS)
        for part in (self.folder / layout.ARTIFACTS).glob(f"*{wire.ENVIRONMENT}*"):
            part.unlink(missing_ok=True)

    def discard(self) -> None:
        remove_tree(self.folder)

    def _part_for(self, chunk: LogChunk) -> tuple[int, Path]:
        folder = self.folder / layout.logs(chunk.action)
        for segment in self._segments(chunk.action, chunk.attempt):
            if segment.start <= chunk.offset <= segment.end:
                return segment.start, folder / segment.name
        return chunk.offset, folder / layout.segment_name(chunk.attempt, chunk.offset)

    def _segments(self, action: str, attempt: int) -> list[Segment]:
        return layout.segments(_sizes(self.folder / layout.logs(action), f"{attempt}."))


class FolderArtifacts:
    def __init__(self, job_folder: Path) -> None:
        self._parts = job_folder / layout.ARTIFACTS
        self.folder: Path | None = self._parts

    def signed_url(self, part: str, *, write: bool) -> str:
        raise OSError("the storage is a folder")

    def authorities(self) -> str | None:
        return None

    def write(self, part: str, offset: int, data: bytes, *, last: bool) -> int:
        self._parts.mkdir(parents=True, exist_ok=True)
        with open(os.open(self._parts / part, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            if offset <= file.seek(0, os.SEEK_END):
                file.seek(offset)
                file.write(data)
                file.flush()
                if last:
                    os.fsync(file.fileno())
            return file.seek(0, os.SEEK_END)

    def read(self, part: str, offset: int) -> Iterator[bytes]:
        with (self._parts / part).open("rb") as file:
            file.seek(offset)
            while chunk := file.read(READ_BYTES):
                yield chunk

    def sizes(self) -> dict[str, int]:
        return _sizes(self._parts)

    def copy_from(self, slug: str, part: str, size: int, *, as_part: str) -> bool:
        source = self._parts.parent.with_name(slug) / layout.ARTIFACTS / part
        target = self._parts / as_part
        with contextlib.suppress(FileNotFoundError):
            if source.stat().st_size != size:
                return False
            self._parts.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, target)
            except OSError:  # it is there already, or this file system has no links
                if not (target.exists() and target.samefile(source)):
                    with source.open("rb") as original, whole_file(target) as file:
                        shutil.copyfileobj(original, file)
            return True
        return False


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears durable and complete, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}~")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)


def _sizes(folder: Path, prefix: str = "") -> dict[str, int]:
    sizes = {}
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(prefix) and not entry.name.endswith("~"):
                sizes[entry.name] = entry.stat().st_size
    return sizes
