"""Lists jobs in pages, newest first. It reads the store's index, and only the records it shows."""

import contextlib
import itertools
import math

from leader.app import log
from leader.app.queries.indexed_jobs import entries_in, read_entries
from leader.app.queries.job_filter import Filter as Filter
from leader.app.views.jobs import job_json
from leader.core.model.state import Job
from leader.errors import BadInput
from leader.ports.job_index import Position
from leader.ports.store import Store
from leader.runtime.events import Json
from leader.runtime.persistence import ownership
from leader.runtime.persistence.pending_signals import read_pending_signals
from leader.runtime.persistence.stored_jobs import Unreadable, read_jobs

# A page ends after this many jobs have been read, even if it is short.
MAX_READ = 2000
MAX_UNREADABLE = 100


class Listing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logged: set[Unreadable] = set()

    def catch_up(self) -> list[Unreadable]:
        """Index what an earlier release has stored, and return the jobs that can't be read."""
        found: list[Unreadable] = []
        read_jobs(self._store, self._store.index.catch_up()[:MAX_READ], found.append)
        for each in set(found) - self._logged:
            log.warn(str(each), job=each.id)
        self._logged = set(found)
        return found

    def page(self, wanted: Filter, limit: int, cursor: str | None) -> Json:
        before, unreadable = _position(cursor) if cursor else None, self.catch_up()
        if cursor:
            unreadable = []
        entries = entries_in(self._store, wanted.period, before, unended=wanted.only_unended)
        summaries, found, read = filter(wanted.may_match, entries), list[Json](), 0
        while read < MAX_READ and (batch := list(itertools.islice(summaries, limit - len(found)))):
            read, cursor = read + len(batch), f"{batch[-1].created!r}_{batch[-1].id}"
            for job, header in read_entries(self._store, batch, unreadable.append):
                if wanted.matches(job) and wanted.matches(shown := self._shown(job)):
                    found.append(dict(job_json(shown, ownership.live_owner(header.owner))))
        return {
            "jobs": found,
            "unreadable": [each.as_json() for each in unreadable[:MAX_UNREADABLE]],
            "next": cursor if next(summaries, None) else None,
        }

    def pipelines(self, most: int, runs: int) -> list[Json]:
        """Return the names that ran last, each with its latest jobs."""
        latest: dict[str, list[str]] = {}
        for summary in itertools.islice(self._store.index.newest_first(), MAX_READ):
            has_room = summary.name in latest or len(latest) < most
            if summary.name and has_room and len(ids := latest.setdefault(summary.name, [])) < runs:
                ids.append(summary.id)
        stored = read_jobs(self._store, [job_id for ids in latest.values() for job_id in ids])
        jobs = {job.id: dict(job_json(self._shown(job), None)) for job, _ in stored}
        return [
            {"name": name, "jobs": [jobs[i] for i in ids if i in jobs]}
            for name, ids in latest.items()
        ]

    def _shown(self, job: Job) -> Job:
        return read_pending_signals(self._store, job).shown_in_job(job)


def _position(cursor: str) -> Position | None:
    created, _, job_id = cursor.partition("_")
    with contextlib.suppress(ValueError):
        return None if math.isnan(float(created)) else (float(created), job_id)
    raise BadInput("the cursor is not the `next` of an earlier page")
