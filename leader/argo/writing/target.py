"""Writes files into the folder that everything is imported to."""

import os
from collections.abc import Mapping
from pathlib import Path

from leader.core.model.formatting import first_few
from leader.errors import BadInput, Conflict


def write(folder: Path, files: Mapping[str, str], *, force: bool) -> None:
    """Write all the files or, if that would replace one that differs, none."""
    contents = {folder / name: text.encode(errors="replace") for name, text in files.items()}
    try:
        changed = {path: data for path, data in contents.items() if not _holds(path, data)}
        if not force and (taken := [str(path) for path in changed if os.path.lexists(path)]):
            raise Conflict(
                f"nothing was written, since that would replace {first_few(taken, 3)}: "
                "add --force, or choose another --to"
            )
        for path, data in changed.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # it may be a link to a file elsewhere
            path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"can't write {error.filename or folder}: {error.strerror}") from None


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data
