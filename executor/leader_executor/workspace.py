"""Makes an attempt's private copy of the job's folder."""

from __future__ import annotations

import os
import stat

from leader_executor import wire
from leader_executor.line import GaveUp, Line

# Where the files that a framework adds are put, inside the copy.
FRAMEWORK_FILES = ".leader"


def download(line: Line, path: str, digest: str, size: int) -> None:
    """Fetches the job's bundle from the leader, a chunk at a time."""
    with open(path, "wb") as file:
        while (offset := file.tell()) < size:
            answer = {"kind": "bytes", "offset": offset}
            _, chunk = line.ask(wire.BULK, "read-bundle", answer, digest=digest, offset=offset)
            if not chunk:
                raise GaveUp("the leader can't read the job's files")
            file.write(chunk)


def unpack(bundle: str, folder: str) -> None:
    import zipfile

    os.makedirs(folder, exist_ok=True)
    links = []
    try:
        with zipfile.ZipFile(bundle) as archive:
            for member in archive.infolist():
                mode = member.external_attr >> 16
                path = _place(folder, member.filename)
                if stat.S_ISLNK(mode):
                    links.append((archive.read(member), path))
                    continue
                with archive.open(member) as source, open(path, "wb") as target:
                    while chunk := source.read(wire.CHUNK_BYTES):
                        target.write(chunk)
                os.chmod(path, 0o755 if mode & 0o100 else 0o644)
    except zipfile.BadZipFile as error:
        raise GaveUp(f"the job's files are damaged: {error}") from None
    # Links come last, so that no member is written through one.
    for destination, path in links:
        os.symlink(destination, path)


def add_files(folder: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        with open(_place(f"{folder}/{FRAMEWORK_FILES}", name), "wb") as file:
            file.write(text.encode())


def _place(folder: str, name: str) -> bytes:
    """Makes the parents of `name`. Bytes, because an image's locale may not be UTF-8."""
    if name.startswith("/") or ".." in name.split("/"):
        raise GaveUp(f"the path {name!r} leads out of the job's folder")
    path = os.fsencode(folder) + b"/" + name.encode()
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path
