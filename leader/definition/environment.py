"""The folder env/NAME/ of a job."""

from pathlib import Path

from leader.definition import document
from leader.definition.node import Node
from leader.definition.problems import suggest
from leader.errors import BadInput

DEFAULT = "default"


class Environment:
    def __init__(self, job_folder: Path, name: str) -> None:
        root = job_folder / "env"
        known = (
            sorted(path.name for path in root.iterdir() if path.is_dir()) if root.is_dir() else []
        )
        if name != DEFAULT and name not in known:
            choices = f"there are: {', '.join(known)}" if known else "the job has none under env/"
            raise BadInput(f"unknown environment {name!r}{suggest(name, known)}; {choices}")
        self._folder = root / name
        self._name = name

    def framework_file(self, group: str) -> Node | None:
        for name in (f"{group}.yml", f"{group}.yaml"):
            if (self._folder / name).is_file():
                return document.read(self._folder / name, f"env/{self._name}/{name}")
        return None
