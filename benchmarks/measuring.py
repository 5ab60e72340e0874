"""Runs the `leader` command, with the settings in the environment."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    mebibytes: float
    """The peak resident memory of the command's own process."""
    errors: str


def measure(command: str, definition: str | Mapping[str, object], *, expect: int = 0) -> Measured:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        text = definition if isinstance(definition, str) else json.dumps(definition)
        Path(folder, "maki.yml").write_text(text)
        began = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "-m", "leader", command, "--repo", folder],
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        errors.seek(0)
        if os.waitstatus_to_exitcode(status) != expect:
            sys.exit(f"leader {command} did not exit {expect}: {errors.read()}")
        return Measured(seconds, usage.ru_maxrss / 1024, errors.read())
