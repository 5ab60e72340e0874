"""Fetches a Python action's script if it is a URL, and then replaces this process with it."""

from __future__ import annotations

import os
import sys

from . import downloads
from .action import description


def main(arguments: list[str]) -> None:
    script = downloads.as_file(description()["file"])
    os.execv(sys.executable, [sys.executable, script, *arguments])
