"""Finds the slots that a pipeline's job must wait for, by `in-order` and by `after`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leader.app.pipelines.history import SLOT_KEY, History, Run, job_id, key_of, run_key
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import has_slots, is_of_entry, slots_between
from leader.core.model.plan import ScheduleTrigger
from leader.core.model.state import Job, State, TriggerKind

RUNS_PER_READ = 20
# A held job's message has this only if the slot that it waits for has failed or has no job.
BLOCKED = ", which "


class Awaited(NamedTuple):
    """Names a slot that is not complete. It has no `run` if it has no job."""

    pipeline: str
    key: str
    run: Run | None

    @property
    def job(self) -> str:
        return job_id(self.pipeline, self.key)

    @property
    def needs_person(self) -> bool:
        return not self.run or self.run.state.ended

    def __str__(self) -> str:
        if not self.run:
            return f"{self.job}{BLOCKED}has no job yet"
        if not self.run.state.ended:
            return f"{self.job} to complete"
        how = {State.FAILED: "has failed", State.CANCELED: "was canceled"}
        return f"{self.job}{BLOCKED}{how.get(self.run.state, 'has run only in part')}"


class Upstream(NamedTuple):
    awaited: list[Awaited]
    """Lists the slots of which one must change before the job can start. It is empty if it can."""
    runs: dict[str, Run]
    """Holds the run that gives each upstream pipeline's outputs."""
    ended: float | None


def is_blocked(job: Job) -> bool:
    """Tell whether a job waits for a slot that only a person can complete."""
    return bool(job.submission and job.submission.held) and BLOCKED in job.message


def kind_of(job: Job) -> TriggerKind:
    trigger = job.submission.trigger if job.submission else None
    return trigger.kind if trigger else TriggerKind.SCHEDULE


def schedule_of(job: Job, pipeline: Pipeline) -> ScheduleTrigger | None:
    """Return the entry of `on.schedule` that a job is from, although the list may have changed."""
    if kind_of(job) is not TriggerKind.SCHEDULE:
        return None
    trigger = job.submission.trigger if job.submission else None
    entry, cron = (trigger.entry, trigger.cron) if trigger else (0, None)
    schedules = pipeline.triggers.schedules
    in_place = schedules[entry : entry + 1]
    same_cron = (each for each in (*in_place, *schedules) if each.cron == cron)
    return next(same_cron, in_place[0] if in_place else None)


def slot_before(job: Job, pipeline: Pipeline, history: History) -> Awaited | None:
    """Return its schedule's latest earlier slot that has had a job, if `in-order` must wait for it."""
    if not (schedule := schedule_of(job, pipeline)) or not schedule.in_order:
        return None
    entry = next(n for n, each in enumerate(pipeline.triggers.schedules) if each is schedule)
    own_time = run_key(job.slot)
    earlier = [
        key for key in history.keys(pipeline.name) if key < own_time and SLOT_KEY.fullmatch(key)
    ]
    for run in _newest_first(history, pipeline.name, earlier):
        if not is_of_entry(pipeline, entry, run.slot, run.key):
            continue
        # The pipeline's own slots don't wait for what only a backfill has added or redoes.
        if run.skipped or (run.filled_in and not job.is_backfill):
            continue
        is_done = run.is_complete if job.is_backfill else run.has_completed
        return None if is_done else Awaited(pipeline.name, run.key, run)
    return None


def upstream_of(
    job: Job, pipeline: Pipeline, pipelines: Mapping[str, Pipeline], history: History
) -> Upstream:
    after, kind = pipeline.triggers.after, kind_of(job)
    if not after or kind not in (TriggerKind.SCHEDULE, TriggerKind.AFTER):
        return Upstream([], {}, None)
    awaited, runs, ends = [], {}, list[float]()
    for name in after.pipelines:
        if name not in pipelines:
            # It may be a private team's, so its history is not read.
            awaited.append(Awaited(name, key_of(job), None))
            continue
        if kind is TriggerKind.AFTER:
            keys = [key_of(job)] if job.slot > history.summary(name).forgotten else []
            found = history.runs(name, [key_of(job)])
            latest = found.get(key_of(job))
        else:
            keys, found, latest = _in_period(job, pipelines[name], pipelines, history)
        unmet = [key for key in (*keys, *found) if key not in found or not found[key].is_complete]
        if unmet:
            awaited.append(Awaited(name, unmet[0], found.get(unmet[0])))
        elif latest:
            runs[name] = latest
            ends += (run.ended for run in (latest, *found.values()) if run.ended)
    if not after.needs_all and len(awaited) < len(after.pipelines):
        awaited = []
    return Upstream(awaited[:1] if after.needs_all else awaited, runs, max(ends, default=None))


def _in_period(
    job: Job, upstream: Pipeline, pipelines: Mapping[str, Pipeline], history: History
) -> tuple[list[str], dict[str, Run], Run | None]:
    """Return the upstream's keys since the job's previous slot, their runs, and its latest result."""
    start = max(job.previous_slot or job.slot - 1, history.summary(upstream.name).forgotten)
    is_scheduled = has_slots(upstream, pipelines)
    stored = [
        key
        for key in history.keys(upstream.name)
        if key < run_key(job.slot + 1) and (SLOT_KEY.fullmatch(key) or not is_scheduled)
    ]
    # Runs count too, since the upstream may have had other slots when they began.
    keys = {key for key in stored if key >= run_key(start + 1)}
    if not is_scheduled and keys:
        keys = {max(keys)}
    for slot in slots_between(upstream, pipelines, start, job.slot):
        if slot.key not in keys and (job.is_backfill or slot.time > slot.since):
            keys.add(slot.key)
            break
    complete = (run for run in _newest_first(history, upstream.name, stored) if run.is_complete)
    return sorted(keys), history.runs(upstream.name, sorted(keys)), next(complete, None)


def _newest_first(history: History, pipeline: str, keys: list[str]) -> Iterator[Run]:
    for end in range(len(keys), 0, -RUNS_PER_READ):
        yield from history.runs(pipeline, keys[max(end - RUNS_PER_READ, 0) : end][::-1]).values()
