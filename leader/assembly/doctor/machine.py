"""Checks of this machine: its folders and git."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from leader.assembly.doctor.findings import Finding, Result
from leader.definition import git_source
from leader.errors import Unavailable

GIBIBYTE = 2**30


def check_folder(name: str, folder: Path) -> Iterator[Finding]:
    """One that is missing is not made: its nearest parent stands in."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"doctor")
    except OSError as error:
        raise Unavailable(f"can't write in {nearest}: {error.strerror}") from None
    free = shutil.disk_usage(nearest).free / GIBIBYTE
    message = f"{folder} is writable, with {free:.1f} GiB free"
    if free < 1:
        yield Finding(name, Result.WARNING, message, "Make room, or set `retention` for `gc`.")
    else:
        yield Finding(name, Result.OK, message)


def check_git() -> Iterator[Finding]:
    if git_source.is_installed():
        yield Finding("git", Result.OK, "it is installed")
    else:
        yield Finding("git", Result.WARNING, "without it, only folders can be run", "Install git.")
