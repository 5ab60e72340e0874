"""Defines what a user asks to run. The same request goes from a flag or a form to the loader."""

from msgspec import Struct

from leader.core.model.state import ActionFilter
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import SourceLocation
from leader.definition.parsing.node import Node


class RunRequest(Struct, frozen=True, kw_only=True):
    """Names a job's source and its values. A schedule stores one, so its field names are fixed."""

    repo: str = "."
    branch: str | None = None
    """Names a branch, a tag or a commit. None means the default branch, or a folder as it is."""
    commit: str | None = None
    """Names the commit to load, wherever `branch` points by now. The job still records `branch`."""
    path: str = "."
    env: str = "default"
    params: dict[str, str] = {}
    unit: str | None = None
    name: str | None = None
    """Names the job, in place of its `job-name`."""
    wait_for_cleanup: bool = False
    until: tuple[str, ...] = ()
    no_cache: bool = False
    team: str | None = None
    """Holds `--team` as it was given. Who asks decides which team that leaves."""
    priority: int | None = None
    """Overrules the `priority` of the definition."""

    @property
    def filter(self) -> ActionFilter:
        return ActionFilter(until=self.until, no_cache=self.no_cache)

    def presets(self) -> tuple[Node, ...]:
        """Return the action keys that the request sets for all of the job's actions."""
        if self.unit is None:
            return ()
        unit = Node(SourceLocation("--unit"), self.unit)
        readers.label(unit)
        return (Node(unit.place, {"unit": unit}),)
