"""Defines what a framework receives and what it returns.

A framework is a subclass of `Framework`, registered under the entry point group
`leader.frameworks`. The entry's name is the runner's `group`. The framework is called once for each
action, when the job is loaded, and what it returns is stored with the job.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leader_frameworks.quantities import parse_cpu, parse_memory

ENTRY_POINT_GROUP = "leader.frameworks"
# `Launch.files` are written to this folder of the action's working directory.
FILES_FOLDER = ".leader"


class FrameworkError(Exception):
    """Reports a mistake in the user's job. Leader adds the file and line, and exits 2."""

    def __init__(self, message: str, *, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, kw_only=True)
class Size:
    millicores: int
    memory: int


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    type: str
    folder: Path
    """Points to the job's folder, which can be read during the call. Actions run in a copy."""
    script: str | None = None
    """Holds the text of `run`."""
    file: str | None = None
    """Holds the path of `file` in the job's folder, or a URL if the framework takes URLs."""
    args: Sequence[str] = ()
    """Holds `args`, whose ${{ }} are filled in later. Pass each as an argument, never as code."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Holds the environment's framework file, with every scalar as text."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Holds the values that the action gives for `Framework.keys`."""
    others: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Holds the same for every action that gives any, by the action's name."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """Holds the environment's job.yml. Here and below, `5` and `true` are typed, and `0.30` is text."""
    has_requirements: bool = False
    """Is true if Leader installs the action's `requirements`, in place of the framework's own."""
    has: Callable[[str], bool] = lambda _: False
    """Says whether the job has a file at a path."""
    read: Callable[[str], Mapping[str, Any]] = lambda _: {}
    """Reads a YAML or JSON file of the job by its path without the ending, or gives `{}`."""
    read_environment: Callable[[str], Mapping[str, Any]] = lambda _: {}
    """Reads a file of the environment in the same way, with the action's own file merged over it."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    command: Sequence[str]
    """Runs, with no shell, in a private copy of the job's folder."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Sets variables for the command. The action's own `env` overrides them."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Maps names to texts, which are written under `FILES_FOLDER` before the command starts."""
    paths: Mapping[str, str] = field(default_factory=dict)
    """Maps a variable such as PYTHONPATH to a folder of the action, which is appended to it."""
    prepare: Sequence[str] = ()
    """May run before the action is ready, and may still be running when `command` starts."""
    reads: Sequence[str] = ()
    """Lists files of the job that count as its `file` does, for the cache and for a resume."""
    artifacts: Sequence[str] = ()
    notices: Sequence[str] = ()
    """Lists warnings for the user. Each is shown once."""
    starts_pods: bool = False
    """Gives the action the right to create pods, and a template for them in $LEADER_HELPER_POD."""
    spark_submit: Mapping[str, str] | None = None
    """Has spark-submit create the action's pod on Kubernetes, with these settings."""


class Framework(ABC):
    types: Sequence[str]
    """Lists the runner types. The first is the default."""
    endings: Mapping[str, str] = {}
    """Maps a file's ending to a type, for an action that names no runner."""
    keys: Sequence[str] = ()
    """Lists which of `exports`, `class`, `artifact`, `repo` and `deploy-mode` the framework takes."""
    takes_urls = False
    """Says whether `file` may be a URL."""
    default_size = Size(millicores=100, memory=256 * 2**20)

    def size(self, settings: Mapping[str, Any]) -> Size:
        """Return the size of an action that sets none, given the environment's framework file."""
        for key in settings:
            if key not in ("cpu", "memory"):
                known = "cpu, memory, gpu, grow-to, image and env"
                raise FrameworkError(f"is unknown: this file takes {known}", key=key)
        return Size(
            millicores=_read(settings, "cpu", parse_cpu, self.default_size.millicores),
            memory=_read(settings, "memory", parse_memory, self.default_size.memory),
        )

    def shared_files(self) -> Mapping[str, str]:
        """Return files like `Launch.files` that are the same for all actions, and so are stored once."""
        return {}

    def lack(self, env: Mapping[str, str]) -> str | None:
        """Say what must be installed before its actions can run on this machine with `env`."""
        return None

    @abstractmethod
    def launch(self, action: Action) -> Launch: ...


def _read(given: Mapping[str, Any], key: str, parse: Callable[[str], int], default: int) -> int:
    try:
        return parse(str(given[key])) if key in given else default
    except ValueError as error:
        raise FrameworkError(str(error), key=key) from None
