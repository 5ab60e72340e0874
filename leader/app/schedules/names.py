"""Keeps schedules and pipelines to one set of names, since their jobs' ids begin with the name."""

import contextlib
import itertools
from collections.abc import Callable

from leader.errors import Conflict, NotFound
from leader.ports.store import Store
from leader.runtime.persistence.stored_jobs import JOBS_PER_READ, read_jobs

SCHEDULES = "schedules"
PIPELINES = "pipelines"


def is_taken(store: Store, table: str, name: str) -> bool:
    return store.key_values.get(table, name) is not None


def refuse_if_taken(store: Store, table: str, name: str) -> None:
    if is_taken(store, table, name):
        raise _taken(table, name)


def refuse_if_another_teams(store: Store, name: str, team: str | None) -> None:
    """Refuse a name whose jobs are another team's, since they would join the new one's history."""
    ids = store.ids(f"{name}-")
    while some := list(itertools.islice(ids, JOBS_PER_READ)):
        for job, _ in read_jobs(store, some):
            sources = (job.pipeline, job.submission.schedule) if job.submission else ()
            if name in sources and job.team not in (None, team):
                raise Conflict(f"the name {name} is in use").about("name")


def confirm(store: Store, table: str, name: str, *, undo: Callable[[str], object]) -> None:
    """Take back a record that was just stored, if the other table has got its name meanwhile."""
    if is_taken(store, table, name):
        with contextlib.suppress(NotFound):
            undo(name)
        raise _taken(table, name)


def _taken(table: str, name: str) -> Conflict:
    other = table.removesuffix("s")
    return Conflict(
        f"{name} is a {other} already, and pipelines and schedules share their names"
    ).about("name", f"a {other} has this name already")
