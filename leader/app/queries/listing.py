"""Lists jobs in pages, newest first. It reads the store's index, and only the records it shows."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from leader.app import log
from leader.app.access.approvers import waits_for
from leader.app.access.rights import EVERYTHING, Visibility
from leader.app.queries.indexed_jobs import entries_in, read_entries
from leader.app.queries.job_filter import Filter as Filter
from leader.app.views.jobs import job_json
from leader.core.model.state import Job
from leader.errors import BadInput
from leader.ports.job_index import JobSummary, Position
from leader.ports.store import Store
from leader.runtime.events import Json
from leader.runtime.persistence import ownership
from leader.runtime.persistence.pending_signals import read_pending_signals
from leader.runtime.persistence.stored_jobs import JOBS_PER_READ, Unreadable, read_jobs

# A page ends after this many jobs have been read, even if it is short.
MAX_READ = 2000
MAX_UNREADABLE = 100
MAX_TEAMS_KEPT = 5 * MAX_READ


class Listing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logged: set[Unreadable] = set()
        self._teams: dict[Position, str | None] = {}
        """Caches each job's team, which never changes, since the pages ask again and again."""

    def catch_up(self) -> list[Unreadable]:
        """Index what an earlier release has stored, and return the jobs that can't be read."""
        found: list[Unreadable] = []
        read_jobs(self._store, self._store.index.catch_up()[:MAX_READ], found.append)
        for each in set(found) - self._logged:
            log.warn(str(each), job=each.id)
        self._logged = set(found)
        return found

    def page(
        self, wanted: Filter, limit: int, cursor: str | None, visibility: Visibility = EVERYTHING
    ) -> Json:
        before, unreadable = _position(cursor) if cursor else None, self.catch_up()
        if cursor:
            unreadable = []
        entries = entries_in(self._store, wanted.period, before, unended=wanted.only_unended)
        summaries, found, read = filter(wanted.may_match, entries), list[Json](), 0
        while read < MAX_READ and (batch := list(itertools.islice(summaries, limit - len(found)))):
            stored = read_entries(self._store, batch, unreadable.append)
            visible = [each for each in stored if visibility.includes(each.job.team)]
            read, cursor = read + len(batch), _cursor(batch[-1], [job for job, _ in visible])
            for job, header in visible:
                if not (wanted.matches(job) and wanted.matches(shown := self._shown(job))):
                    continue
                if not wanted.waiting or waits_for(visibility, shown, wanted.waiting_for):
                    found.append(dict(job_json(shown, ownership.live_owner(header.owner))))
        if not visibility.includes_all_teams:
            unreadable = []
        return {
            "jobs": found,
            "unreadable": [each.as_json() for each in unreadable[:MAX_UNREADABLE]],
            "next": cursor if self._has_more(summaries, visibility) else None,
        }

    def pipelines(self, most: int, runs: int, visibility: Visibility = EVERYTHING) -> list[Json]:
        """Return the names that ran last, each with its latest jobs."""
        latest: dict[str, list[str]] = {}
        summaries = itertools.islice(self._store.index.newest_first(), MAX_READ)
        for summary in self._visible(summaries, visibility):
            has_room = summary.name in latest or len(latest) < most
            if summary.name and has_room and len(ids := latest.setdefault(summary.name, [])) < runs:
                ids.append(summary.id)
        stored = read_jobs(self._store, [job_id for ids in latest.values() for job_id in ids])
        jobs = {
            job.id: dict(job_json(self._shown(job), None))
            for job, _ in stored
            if visibility.includes(job.team)
        }
        return [
            {"name": name, "jobs": [jobs[i] for i in ids if i in jobs]}
            for name, ids in latest.items()
        ]

    def _has_more(self, summaries: Iterator[JobSummary], visibility: Visibility) -> bool:
        """Tell whether a page has a next one. A search must not show that a hidden job matches it."""
        near = itertools.islice(summaries, MAX_READ)
        return any(self._visible(near, visibility)) or any(summaries)

    def _visible(
        self, summaries: Iterator[JobSummary], visibility: Visibility
    ) -> Iterator[JobSummary]:
        """Leave out the hidden jobs. An entry doesn't name its team, so that takes their records."""
        if visibility.includes_all_teams:
            yield from summaries
        while some := list(itertools.islice(summaries, JOBS_PER_READ)):
            teams = self._teams_of(some)
            for each in some:
                if each.position in teams and visibility.includes(teams[each.position]):
                    yield each

    def _teams_of(self, summaries: list[JobSummary]) -> dict[Position, str | None]:
        if len(self._teams) > MAX_TEAMS_KEPT:
            self._teams = {}
        teams = self._teams
        unread = [each.id for each in summaries if each.position not in teams]
        teams.update({(job.created, job.id): job.team for job, _ in read_jobs(self._store, unread)})
        return teams

    def _shown(self, job: Job) -> Job:
        return read_pending_signals(self._store, job).shown_in_job(job)


def _cursor(last: JobSummary, visible: list[Job]) -> str:
    """Return the position of the last entry that was read, without the id of a hidden job."""
    at_that_time = [job.id for job in visible if job.created == last.created]
    # A tilde sorts after every id.
    return f"{last.created!r}_{min(at_that_time, default='~')}"


def _position(cursor: str) -> Position | None:
    created, _, job_id = cursor.partition("_")
    with contextlib.suppress(ValueError):
        return None if math.isnan(float(created)) else (float(created), job_id)
    raise BadInput("the cursor is not the `next` of an earlier page")
