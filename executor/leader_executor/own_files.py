"""Writes the texts of an action's `files` into its folder."""

from __future__ import annotations

import os

from leader_executor.errors import FinalFailure
from leader_executor.fast_stdlib import suppress
from leader_executor.files import make_folders, write_file


def write(folder: str, files: dict[str, str]) -> None:
    """Write each text at its path, or raise `FinalFailure`."""
    for name, text in files.items():
        try:
            path = _cleared_place(folder, name)
            data = text.encode(errors="surrogateescape")  # `expand` may have put any bytes in it
            write_file(path, [data], 0o755 if text.startswith("#!") else 0o644)
        except FileExistsError as error:
            in_the_way = os.path.basename(os.fsdecode(error.filename))
            raise _refusal(name, f"{in_the_way!r} is not a folder") from None
        except OSError as error:
            raise _refusal(name, error.strerror or str(error)) from None


def _cleared_place(folder: str, name: str) -> bytes:
    """Make the parents of `name`, remove the file or link that is there, and return the path."""
    # Paths are bytes, since the locale may not be UTF-8.
    root = os.path.realpath(os.fsencode(folder))
    parent, last = os.path.split(os.path.join(root, name.encode()))
    parent = os.path.realpath(parent)
    if not (parent + b"/").startswith(root + b"/"):
        raise _refusal(name, "its path leads out of the action's folder")
    make_folders(parent)
    path = os.path.join(parent, last)
    if os.path.isdir(path) and not os.path.islink(path):
        raise _refusal(name, "the job has a folder there")
    with suppress(FileNotFoundError):
        os.unlink(path)
    return path


def _refusal(name: str, cause: str) -> FinalFailure:
    return FinalFailure(f"files: can't write {name[:200]!r}: {cause}")
