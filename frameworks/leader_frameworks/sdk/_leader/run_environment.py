"""Implements an action's launcher. `leader_executor.environments.launcher` lists its arguments."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from . import dependencies
from .action import FILES, say

NOT_RUNNABLE = 126
NOT_FOUND = 127


def main(arguments: list[str]) -> None:
    _run(arguments[1:])


def _run(argv: list[str]) -> NoReturn:
    working_folder = os.getcwd()
    os.chdir(FILES.parent)
    dependencies.install()
    os.chdir(working_folder)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        say(f"can't run {argv[0]!r}: {error.strerror}")
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE)
