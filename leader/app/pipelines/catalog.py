"""Reads and writes the pipelines' records, and keeps them all in memory for those who ask often.

Each write is noted in one small record, so a process learns of all changes with a single read.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from leader.app.access.rights import is_hidden_from
from leader.app.pipelines.record import Pipeline
from leader.app.schedules.names import PIPELINES
from leader.config.teams import Teams
from leader.definition.parsing.readers import checked_label
from leader.errors import NotFound
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table

LOG_KEY = "latest"
MAX_LOGGED = 100
# A process may be killed between a write and its note, so all records are read this often.
REREAD_SECONDS = 120.0


class ChangeLog(Struct, frozen=True):
    count: int = 0
    names: tuple[str, ...] = ()
    """Names the pipelines of the latest changes, oldest first."""


class Catalog:
    def __init__(self, store: Store, teams: Teams | None = None) -> None:
        self.teams = teams or {}
        self._seen: dict[str | None, tuple[object, Mapping[str, Pipeline]]] = {}
        self._table = Table(store.key_values, PIPELINES, Pipeline)
        self._log = Table(store.key_values, "pipeline-changes", ChangeLog)
        self._lock = threading.Lock()
        self._known: dict[str, Pipeline] = {}
        self._count = 0
        self._read_at = -math.inf

    def all(self) -> Mapping[str, Pipeline]:
        """Return all pipelines. It is the same object until one changes. Cursors may be behind."""
        with self._lock:
            row, now = self._log.get(LOG_KEY), time.monotonic()
            log = row.record if row else ChangeLog()
            missed = log.count - self._count
            if now - self._read_at > REREAD_SECONDS or not 0 <= missed <= len(log.names):
                self._known = {name: row.record for name, row in self._table.rows().items()}
                self._read_at = now
            elif missed:
                self._reread(sorted(set(log.names[-missed:])))
            self._count = log.count
            return self._known

    def seen_by(self, team: str | None) -> Mapping[str, Pipeline]:
        """Return the pipelines that a team's `after` can name. To it, the others don't exist."""
        pipelines = self.all()
        source, seen = self._seen.get(team, (None, {}))
        if source is not pipelines:
            seen = {
                name: each
                for name, each in pipelines.items()
                if not is_hidden_from(team, each.team, self.teams)
            }
            self._seen[team] = pipelines, seen
        return seen

    def get(self, name: str) -> Pipeline | None:
        """Read one pipeline from the store."""
        row = self._table.get(name)
        return row.record if row else None

    def find(self, name: str) -> Pipeline:
        if not (found := self.get(checked_label(name))):
            raise unknown(name)
        return found

    def update(
        self,
        name: str,
        change: Callable[[Pipeline | None], Pipeline | None],
        *,
        quiet: bool = False,
    ) -> Pipeline | None:
        """Change a record as `Table.update` does. Other processes don't hear of a `quiet` change."""
        stored = self._table.update(name, change)
        if quiet:
            with self._lock:
                self._reread([name])
        else:
            self._note(name)
        return stored

    def delete(self, name: str) -> Pipeline:
        while row := self._table.get(checked_label(name)):
            if self._table.delete(name, row.version):
                self._note(name)
                return row.record
        raise unknown(name)

    def _reread(self, names: list[str]) -> None:
        others = {name: each for name, each in self._known.items() if name not in names}
        self._known = others | {name: row.record for name, row in self._table.rows(names).items()}

    def _note(self, name: str) -> None:
        def append(log: ChangeLog | None) -> ChangeLog:
            log = log or ChangeLog()
            return ChangeLog(log.count + 1, (*log.names, name)[-MAX_LOGGED:])

        self._log.update(LOG_KEY, append)


def downstream_of(name: str, pipelines: Mapping[str, Pipeline]) -> Iterator[Pipeline]:
    return (each for each in pipelines.values() if name in each.triggers.upstream)


def unknown(name: str) -> NotFound:
    return NotFound(f"there is no pipeline {name}: see `leader pipeline list`")
