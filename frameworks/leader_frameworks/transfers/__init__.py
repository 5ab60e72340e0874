"""Launches the actions that have `http`, `s3` or `kubectl`."""

from collections.abc import Sequence
from pathlib import Path

from leader_frameworks.contract import FILES_FOLDER, Launch

SCRIPT = f"./{FILES_FOLDER}/transfer.py"
# These name the programs among a plan's shared files. No framework's name holds a slash.
PROGRAMS = {"http": "leader/transfers", "s3": "leader/transfers", "kubectl": "leader/kubectl"}
_SOURCES = {"leader/transfers": "program.py", "leader/kubectl": "kubectl.py"}


def launch(kind: str, words: Sequence[str]) -> Launch:
    return Launch(command=["python3", SCRIPT, kind, *words])


def shared_files(program: str) -> dict[str, str]:
    """Return a program. As an action's own file, each new release of it would count as changed code."""
    return {"transfer.py": Path(__file__).with_name(_SOURCES[program]).read_text()}
