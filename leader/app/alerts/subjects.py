"""Remembers what has been said about each pipeline, schedule or job, and whom its `notify` tells.

An alert is queued before it is remembered here. After a crash it is raised again, with the same
cause, and the queue drops it.
"""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import quote

from msgspec import Struct, structs

from leader.app.alerts.alert import AlertEvent, Subject
from leader.core.model.plan import Notification
from leader.core.model.state import Job
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table

# What is known of a job, or of a pipeline that was removed, is kept for this long.
KEPT_SECONDS = 30 * 86400.0


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes the failures and the lateness since the last recovery."""

    cause: str
    """Is that of the first alert."""
    slot: float = 0.0
    """Gives the latest slot that has failed or is late."""
    job: str | None = None
    """Names the job of that slot."""
    has_failed: bool = False

    def is_ended_by(self, job: Job) -> bool:
        """Tell whether a complete job is a recovery. One for an earlier slot is none."""
        return self.job in (None, job.id) or (job.slot >= self.slot and not job.is_backfill)

    def added_to(self, old: "Problem | None") -> "Problem":
        if not old:
            return self
        latest = self if self.slot >= old.slot else old
        has_failed = old.has_failed or self.has_failed
        return structs.replace(latest, cause=old.cause, has_failed=has_failed)


class Memory(Struct, frozen=True, kw_only=True, omit_defaults=True):
    created: float = 0.0
    """Tells a pipeline from an earlier one of the same name."""
    updated: float = 0.0
    problem: Problem | None = None
    notify: tuple[Notification, ...] = ()
    """Holds the `notify` of a schedule's last job that has loaded."""
    broken_since: float | None = None
    checked: float | None = None
    """Gives the time up to which slots have been held to `due`."""
    silent_since: float | None = None
    """Gives the start of the period that `expect-every` has last alerted for."""


class Pipeline(Protocol):
    """Names one pipeline. Its record can't be imported, since the views of pipelines read this module."""

    @property
    def name(self) -> str: ...
    @property
    def created(self) -> float: ...


class Watched(NamedTuple):
    subject: Subject
    key: str
    created: float = 0.0


class Subjects:
    def __init__(self, store: Store) -> None:
        self._table = Table(store.key_values, "alert-subjects", Memory)
        self._installation = store.installation()

    def of_pipeline(self, pipeline: Pipeline) -> Watched:
        subject = Subject(pipeline.name, f"/pipelines/{pipeline.name}", self._installation)
        return Watched(subject, pipeline.name, pipeline.created)

    def of_schedule(self, name: str) -> Watched:
        return Watched(Subject(name, "/schedules", self._installation), name)

    def of_job(self, job: Job) -> Watched:
        # No pipeline's name begins with this sign.
        subject = Subject(job.id, f"/jobs/{quote(job.id)}", self._installation)
        return Watched(subject, f"~{job.slug}")

    def recall(self, watched: Watched) -> Memory:
        row = self._table.get(watched.key)
        return _own(row.record if row else None, watched)

    def problems(self, pipelines: Sequence[Pipeline]) -> dict[str, Problem]:
        """Return the problem of each pipeline that has one, in one read."""
        rows = self._table.rows([each.name for each in pipelines])
        own = (each for each in pipelines if each.name in rows)
        found = {e.name: _own(rows[e.name].record, self.of_pipeline(e)).problem for e in own}
        return {name: problem for name, problem in found.items() if problem}

    def remember(self, watched: Watched, change: Callable[[Memory], Memory]) -> None:
        def changed(stored: Memory | None) -> Memory | None:
            after = change(before := _own(stored, watched))
            return None if after == before else structs.replace(after, updated=time.time())

        self._table.update(watched.key, changed)

    def note_problem(self, watched: Watched, problem: Problem) -> None:
        self.remember(
            watched, lambda old: structs.replace(old, problem=problem.added_to(old.problem))
        )

    def prune(self, in_use: Collection[str], now: float) -> None:
        unused = [key for key in self._table.each_key() if key not in in_use]
        for key, row in self._table.rows(unused).items():
            if now - row.record.updated > KEPT_SECONDS:
                self._table.delete(key, row.version)


def channels_for(notify: Sequence[Notification], event: AlertEvent) -> set[str]:
    return {name for each in notify if event in each.events for name in each.channels}


def _own(stored: Memory | None, watched: Watched) -> Memory:
    if stored and stored.created == watched.created:
        return stored
    return Memory(created=watched.created)
