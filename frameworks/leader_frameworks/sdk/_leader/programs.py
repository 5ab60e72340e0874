"""Writes the programs that an installer doesn't: `python`, and the scripts of the job's project."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path


def add_python(folder: Path) -> None:
    """Add `python`, which many images lack. A link would leave a virtual environment."""
    _write(folder / "python", [])


def add_scripts(folder: Path, scripts: dict[str, str]) -> None:
    """Add a program for each entry point, which is written as `module:function`."""
    for name, target in scripts.items():
        module, _, function = target.partition(":")
        code = (
            f"import sys; sys.argv[0] = {name!r}; del sys.path[0]; "
            f"from {module} import {function.partition('.')[0]}; sys.exit({function}())"
        )
        _write(folder / name, ["-c", code])


def _write(path: Path, arguments: list[str]) -> None:
    # An install that began before the action was ready may have written it already.
    if path.exists():
        return
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *arguments])} "$@"\n', "utf-8")
    path.chmod(0o755)
