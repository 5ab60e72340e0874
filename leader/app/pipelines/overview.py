"""Says how all pipelines and schedules stand, for the home page and the metrics.

All who ask share one reading, so the cost doesn't grow with the number of open pages.
"""

import functools
import math
import statistics
import threading
import time
from collections import Counter

from leader.app.access.rights import EVERYTHING
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import RECENT, job_id, key_of, run_key, run_of
from leader.app.pipelines.views import RUN_ID, PipelineViews, run_json
from leader.app.schedules.schedules import Schedule, Schedules, schedule_json
from leader.core.model.state import Job, State
from leader.definition.parsing.cron import Cron
from leader.ports.store import Store, WorkQueue
from leader.runtime.events import Json, seconds_of
from leader.runtime.persistence.stored_jobs import read_jobs

MIN_AGE_SECONDS, MAX_AGE_SECONDS = 0.5, 8.0
# Within those ages, readings take at most these shares of a core and of the time.
CPU_SHARE, TIME_SHARE = 0.03, 0.2
# A schedule's earlier jobs change only by a resume or a backfill.
EARLIER_JOBS_SECONDS = 5
KEPT_SCHEDULES = 256


class Overview:
    def __init__(
        self, store: Store, catalog: Catalog, views: PipelineViews, schedules: Schedules
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._views = views
        self._schedules = schedules
        self._lock = threading.Lock()
        self._entries: list[Json] = []
        self._expires = -math.inf
        self._outline: object = None
        self._earlier_runs = functools.lru_cache(KEPT_SCHEDULES)(self._read_earlier_runs)

    def entries(self) -> list[Json]:
        """Return the pipelines and schedules of all teams, by name. A schedule has only its last run."""
        # Whoever has added, removed or paused a pipeline expects to see that at once.
        outline = {name: (each.paused, each.team) for name, each in self._catalog.all().items()}
        with self._lock:
            if (began := time.monotonic()) >= self._expires or outline != self._outline:
                cpu = time.thread_time()
                self._entries, self._outline = self._read(), outline
                cpu, now = time.thread_time() - cpu, time.monotonic()
                age = max(MIN_AGE_SECONDS, cpu / CPU_SHARE, (now - began) / TIME_SHARE)
                self._expires = now + min(age, MAX_AGE_SECONDS)
            return self._entries

    def with_history(self, entry: Json) -> Json:
        """Give a schedule its earlier runs and its usual duration, which a pipeline has already."""
        if entry["kind"] != "schedule":
            return entry
        (timing,), last = entry["triggers"]["schedule"], entry["runs"]
        now = time.time()
        before = (last and seconds_of(last[0]["slot"])) or now - now % EARLIER_JOBS_SECONDS
        runs = last + self._earlier_runs(
            entry["name"],
            entry["team"],
            (timing["cron"], timing["timezone"], before),
            now // EARLIER_JOBS_SECONDS,
        )
        times = [run["seconds"] for run in runs if run["state"] is State.COMPLETE]
        times = list(filter(None, times))
        return {**entry, "runs": runs, "usual_seconds": statistics.median(times) if times else None}

    def _read(self) -> list[Json]:
        entries = [{**each, "kind": "pipeline"} for each in self._views.listed(EVERYTHING)]
        schedules = self._schedules.listed()
        ids = [each.last_job for each in schedules if each.last_job]
        last = {job.id: job for job, _ in read_jobs(self._store, ids)}
        entries += (_of_schedule(each, last.get(each.last_job or "")) for each in schedules)
        queued, running = self._count(WorkQueue.QUEUED), self._count(WorkQueue.ACTIVE)
        for entry in entries:
            entry.update(queued=queued[entry["name"]], running=running[entry["name"]])
        return sorted(entries, key=lambda each: each["name"].casefold())

    def _count(self, queue: WorkQueue) -> Counter[str]:
        """Count each pipeline's jobs in a work queue. Their ids tell, so no record is read."""
        matches = map(RUN_ID.fullmatch, self._store.ids_in(queue))
        return Counter(each[1] for each in matches if each)

    def _read_earlier_runs(
        self, name: str, team: str | None, timing: tuple[str, str, float], _period: float
    ) -> list[Json]:
        """Read the jobs of the slots before a time. A schedule keeps no history of its own."""
        ids = [job_id(name, key) for key in _keys_before(*timing)]
        jobs = (job for job, _ in read_jobs(self._store, ids))
        return [_run_of(name, job) for job in jobs if _is_of_schedule(job, name, team)]


@functools.lru_cache(KEPT_SCHEDULES)
def _keys_before(expression: str, zone: str, moment: float) -> list[str]:
    cron, keys = Cron(expression, zone), list[str]()
    while len(keys) < RECENT - 1 and (slot := cron.before(moment)) is not None:
        keys.append(run_key(slot))
        moment = slot
    return keys


def _is_of_schedule(job: Job, name: str, team: str | None) -> bool:
    return job.team == team and job.submission is not None and job.submission.schedule == name


def _run_of(name: str, job: Job) -> Json:
    return run_json(name, run_of(job, key_of(job)), job)


def _of_schedule(schedule: Schedule, last: Job | None) -> Json:
    """Describe a schedule with the fields of a pipeline that it has too."""
    if last and not _is_of_schedule(last, schedule.name, schedule.submitter.team):
        last = None
    runs, attention = [_run_of(schedule.name, last)] if last else [], []
    if last and last.state is State.FAILED:
        attention.append({"kind": "failed", "message": runs[0]["message"], "job": last.id})
    elif last and last.open_questions and not last.state.ended:
        message = f"{', '.join(last.open_questions.values())} waits for an approval"
        attention.append({"kind": "approval", "message": message, "job": last.id})
    timing = {"cron": schedule.cron, "timezone": schedule.timezone}
    return {
        **schedule_json(schedule),
        "kind": "schedule",
        "triggers": {"schedule": [timing], "push": None, "after": None},
        "runs": runs,
        "attention": attention,
        "usual_seconds": None,
        "last_completed": None,
        "expect_every": None,
    }
