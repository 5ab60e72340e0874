"""Launches the actions that have `http` or `s3`."""

from collections.abc import Sequence
from pathlib import Path

from leader_frameworks.contract import FILES_FOLDER, Launch

SCRIPT = f"./{FILES_FOLDER}/transfer.py"


def launch(kind: str, words: Sequence[str]) -> Launch:
    program = Path(__file__).with_name("program.py").read_text()
    return Launch(command=["python3", SCRIPT, kind, *words], files={"transfer.py": program})
