"""Implements an action's launcher. `leader_executor.environments.launcher` lists its arguments."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import dependencies
from .action import FILES, Failure, say

NOT_RUNNABLE = 126
NOT_FOUND = 127


def main(arguments: list[str]) -> None:
    verb, *words = arguments
    working_folder = os.getcwd()
    # Requirements name paths in the job's folder, and an entry point runs elsewhere.
    os.chdir(FILES.parent)
    if verb == "run":
        dependencies.install()
        os.chdir(working_folder)
        _become(words)
    environment, file = dependencies.Environment(), Path(words[0])
    if verb == "find":
        file.write_text("" if environment.folder.is_dir() else environment.key)
    elif verb == "pack":
        environment.install()
        _pack(environment.folder, file)
    else:
        environment.fill(lambda folder: _unpack(file, folder))


def _become(argv: list[str]) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        say(f"can't run {argv[0]!r}: {error.strerror}")
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE)


def _pack(folder: Path, file: Path) -> None:
    """Write the archive. If that fails there is no file, and the action still has its install."""
    import tarfile

    try:
        with tarfile.open(file, "w:gz", compresslevel=1) as archive:
            archive.add(folder, ".")
    except OSError as error:
        file.unlink(missing_ok=True)
        say(f"warning: the dependencies can't be packed for the job's other containers: {error}")


def _unpack(file: Path, folder: Path) -> None:
    import tarfile

    try:
        with tarfile.open(file, "r|gz") as archive:
            # Python has filters from 3.9.17 on.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    except (tarfile.TarError, OSError) as error:
        raise Failure(f"the shared dependencies can't be unpacked: {error}") from None
