"""Implements `Storage` for one job in a bucket."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from leader.adapters.storage import layout
from leader.adapters.storage.folder import whole_file
from leader.adapters.storage.s3.bucket import Bucket
from leader.adapters.storage.s3.held_logs import HeldLogs
from leader.adapters.storage.s3.logs import ObjectLogs
from leader.ports.storage import Artifacts, LogChunk
from leader_executor import wire
from leader_executor.files import remove_tree


class S3Storage:
    def __init__(
        self, bucket: Bucket, installation: str, slug: str, *, copies: Path, leading: bool = False
    ) -> None:
        """Set up a job's storage. Bundles are needed as files, and are kept in the folder `copies`."""
        self.location = bucket.location
        self.artifacts: Artifacts = S3Artifacts(bucket, installation, slug)
        self._bucket = bucket
        self._folder = f"{installation}/{slug}"
        self._cache = f"{installation}/{layout.CACHE}"
        self._copies = copies
        self._logs = ObjectLogs(bucket, self._folder, leading=leading)
        self._held = HeldLogs()

    def write_logs(self, chunks: Iterable[LogChunk]) -> None:
        self._logs.write(written := list(chunks))
        self._held.forget(written)

    def hold_logs(self, chunks: Iterable[LogChunk]) -> None:
        self._held.add(chunks)

    def flush_logs(self, older_than: float) -> None:
        if overdue := self._held.older_than(older_than):
            self.write_logs(overdue)

    def read_log(self, action: str, attempt: int, offset: int) -> LogChunk | None:
        log = (action, attempt)
        return self._held.read(log, offset) or self._logs.read(log, offset)

    def log_length(self, action: str, attempt: int) -> int:
        log = (action, attempt)
        return max([self._held.end(log), *(each.end for each in self._logs.segments(log))])

    def holds_log(self, action: str, attempt: int, length: int) -> bool:
        return layout.length_without_gaps(self._logs.segments((action, attempt))) >= length

    def put_bundle(self, bundle: Path, digest: str) -> None:
        self._bucket.put(f"{self._folder}/{wire.bundle_name(digest)}", bundle)
        with (
            bundle.open("rb") as source,
            whole_file(self._copies / wire.bundle_name(digest)) as file,
        ):
            shutil.copyfileobj(source, file)

    def bundle(self, digest: str) -> Path | None:
        path = self._copies / wire.bundle_name(digest)
        if not path.is_file():
            try:
                with whole_file(path) as file:
                    file.writelines(self._bucket.get(f"{self._folder}/{path.name}"))
            except FileNotFoundError:
                return None
        return path

    def read_cache(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return b"".join(self._bucket.get(f"{self._cache}/{key}"))
        return None

    def write_cache(self, key: str, entry: bytes) -> None:
        self._bucket.put(f"{self._cache}/{key}", entry)

    def read_environment(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return b"".join(self._bucket.get(f"{self._folder}/{layout.ENVIRONMENTS}/{name}"))
        return None

    def write_environment(self, name: str, record: bytes) -> None:
        self._bucket.put(f"{self._folder}/{layout.ENVIRONMENTS}/{name}", record)

    def discard_environments(self) -> None:
        self._bucket.delete_folder(f"{self._folder}/{layout.ENVIRONMENTS}")
        for part in self.artifacts.sizes():
            if wire.ENVIRONMENT in part:
                self._bucket.delete(f"{self._folder}/{layout.ARTIFACTS}/{part}")

    def discard(self) -> None:
        remove_tree(self._copies)
        self._bucket.delete_folder(self._folder)


class S3Artifacts:
    folder: Path | None = None

    def __init__(self, bucket: Bucket, installation: str, slug: str) -> None:
        self._bucket = bucket
        self._installation = installation
        self._parts = f"{installation}/{slug}/{layout.ARTIFACTS}"

    def signed_url(self, part: str, *, write: bool) -> str:
        return self._bucket.signed_url(f"{self._parts}/{part}", write=write)

    def authorities(self) -> str | None:
        return self._bucket.authorities()

    def write(self, part: str, offset: int, data: bytes, *, last: bool) -> int:
        raise OSError("the storage is no longer a folder")

    def read(self, part: str, offset: int) -> Iterator[bytes]:
        return self._bucket.get(f"{self._parts}/{part}", offset)

    def sizes(self) -> dict[str, int]:
        return {each.name: each.size for each in self._bucket.list(self._parts)}

    def copy_from(self, slug: str, part: str, size: int, *, as_part: str) -> bool:
        source = f"{self._installation}/{slug}/{layout.ARTIFACTS}/{part}"
        with contextlib.suppress(FileNotFoundError):
            if self._bucket.size(source) != size:
                return False
            if source != (target := f"{self._parts}/{as_part}"):
                self._bucket.copy(source, target)
            return True
        return False
