"""An attempt's artifacts as one stream of bytes.

It is a tar of files and folders, with no times or owners, so that the same files give the same
bytes. After the tar's end comes an index: a line of JSON for each file, [path, size, sha256].
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import stat
import tarfile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MAX_FILES = 200_000
CHUNK_BYTES = 2**20


class BadArtifacts(Exception):
    pass


class PastLimit(BadArtifacts):
    """Another attempt would end the same way."""


def find(folder: str, patterns: list[str]) -> tuple[list[str], list[str]]:
    """The files and folders to keep, and the plain paths that don't exist. Links are followed."""
    found: set[str] = set()
    missing = []
    for pattern in patterns:
        if os.path.exists(f"{folder}/{_as_path(pattern)}"):
            matches = [f"{folder}/{_as_path(pattern)}"]
        elif any(sign in pattern for sign in "*?["):
            matches = glob.glob(f"{glob.escape(folder)}/{_as_path(pattern)}", recursive=True)
        else:
            matches = []
            missing.append(pattern)
        for match in matches:
            _collect(folder, os.path.relpath(match, folder), found, ())
    return sorted(found - {"."}, key=os.fsencode), missing


def _collect(folder: str, name: str, found: set[str], above: tuple[str, ...]) -> None:
    path = f"{folder}/{name}"
    if name in found or not (os.path.isfile(path) or os.path.isdir(path)):
        return
    found.add(name)
    if len(found) > MAX_FILES:
        raise PastLimit(f"its artifacts are over the limit of {MAX_FILES} files: pack them")
    if os.path.isdir(path):
        if (real := os.path.realpath(path)) in above:
            raise BadArtifacts(f"the link {name!r} among its artifacts leads in a circle")
        for entry in os.listdir(path):
            _collect(folder, os.path.normpath(f"{name}/{entry}"), found, (*above, real))


class Packer:
    """Once `chunks` has ended, `size`, `index` and `digest` describe what it gave."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self.size = 0
        self.index = 0
        self.digest = hashlib.sha256()
        self._folder = folder
        self._names = names

    def chunks(self) -> Iterator[bytes]:
        for chunk in self._stream():
            self.size += len(chunk)
            self.digest.update(chunk)
            yield chunk

    def _stream(self) -> Iterator[bytes]:
        index = []
        for name in self._names:
            path = f"{self._folder}/{name}"
            found, member = os.stat(path), tarfile.TarInfo(_as_name(name))
            member.mode = 0o755 if found.st_mode & 0o100 else 0o644
            if stat.S_ISDIR(found.st_mode):
                member.type = tarfile.DIRTYPE
            else:
                member.size = found.st_size
            yield member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
            if member.isfile():
                digest = hashlib.sha256()
                for chunk in _content(path, member):
                    digest.update(chunk)
                    yield chunk
                yield bytes(-member.size % tarfile.BLOCKSIZE)
                index.append(json.dumps([member.name, member.size, digest.hexdigest()]))
        yield bytes(2 * tarfile.BLOCKSIZE)
        self.index = self.size
        for line in index:
            yield f"{line}\n".encode()


def _content(path: str, member: tarfile.TarInfo) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while left := member.size - file.tell():
            if not (chunk := file.read(min(left, CHUNK_BYTES))):
                raise BadArtifacts(f"{member.name!r} shrank while it was being kept")
            yield chunk


def unpack(chunks: Iterator[bytes], folder: str, digest: str) -> None:
    """Writes only plain files and folders, and only below `folder`, which must be new or empty."""
    stream: Any = Stream(chunks)
    os.makedirs(folder, exist_ok=True)
    try:
        with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8", bufsize=65536) as tar:
            for member in tar:
                _extract(tar, member, folder)
    except (tarfile.TarError, NotADirectoryError, IsADirectoryError, FileExistsError, ValueError):
        raise BadArtifacts("they are damaged") from None
    while stream.read(CHUNK_BYTES):
        pass
    if stream.digest.hexdigest() != digest:
        raise BadArtifacts("they are damaged: the checksum is wrong")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: str) -> None:
    if member.name.startswith("/") or ".." in member.name.split("/"):
        raise BadArtifacts(f"the path {member.name!r} leads out of their folder")
    path = f"{folder}/{_as_path(member.name)}"
    if member.isdir():
        os.makedirs(path, exist_ok=True)
        return
    if member.type != tarfile.REGTYPE or not (source := tar.extractfile(member)):
        raise BadArtifacts(f"{member.name!r} is neither a file nor a folder")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as target:
        while chunk := source.read(CHUNK_BYTES):
            target.write(chunk)
    os.chmod(path, 0o755 if member.mode & 0o100 else 0o644)


def read_index(data: bytes) -> Iterator[tuple[str, int, str]]:
    try:
        for path, size, digest in map(json.loads, data.splitlines()):
            yield str(path), int(size), str(digest)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise BadArtifacts("they are damaged") from None


class Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.digest = hashlib.sha256()
        self._chunks = filter(None, chunks)
        self._left = memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._left:
            self._left = memoryview(next(self._chunks, b""))
            self.digest.update(self._left)
        data, self._left = self._left[:size], self._left[size:]
        return bytes(data)


# An image's locale may not be UTF-8, and names are.
def _as_path(name: str) -> str:
    return os.fsdecode(name.encode(errors="surrogateescape"))


def _as_name(path: str) -> str:
    return os.fsencode(path).decode(errors="surrogateescape")
