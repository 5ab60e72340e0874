"""Launches the actions that have `http` or `s3`."""

from collections.abc import Sequence
from pathlib import Path

from leader_frameworks.contract import FILES_FOLDER, Launch

# This names the program among a plan's shared files. No framework's name holds a slash.
NAME = "leader/transfers"
SCRIPT = f"./{FILES_FOLDER}/transfer.py"


def launch(kind: str, words: Sequence[str]) -> Launch:
    return Launch(command=["python3", SCRIPT, kind, *words])


def shared_files() -> dict[str, str]:
    """Return the program. As an action's own file, each new release of it would count as changed code."""
    return {"transfer.py": Path(__file__).with_name("program.py").read_text()}
