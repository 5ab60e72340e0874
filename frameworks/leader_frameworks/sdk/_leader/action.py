"""Reads the description that Leader gives an action, and sends notes back."""

from __future__ import annotations

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

# This file is .leader/lib/amaterasu/_leader/action.py.
FILES = Path(__file__).absolute().parents[3]
# This file says what `requirements` or a script's inline metadata ask for.
WANTED = "requirements.json"


class Failure(Exception):
    """Ends the action with a message and no traceback."""


@functools.cache
def description() -> dict[str, Any]:
    """Return the action's description. It is empty outside an action, so a script can run by hand."""
    path = FILES / "action.json"
    found: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
    return found


def tell(kind: str, text: str) -> None:
    if not (path := os.environ.get("LEADER_NOTES")):
        print(f"{kind}: {text}", file=sys.stderr)
        return
    with open(path, "ab", buffering=0) as notes:
        notes.write(json.dumps([kind, text]).encode() + b"\n")


def say(text: str) -> None:
    print(f"leader: {text}", file=sys.stderr, flush=True)


def cache_folder(kind: str) -> Path:
    """Return a cache folder, which outlives the action if the cluster provides one."""
    folder = Path(os.environ.get("LEADER_DEPS_CACHE") or FILES / "cache", kind).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def put_first(variable: str, folder: object) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))
