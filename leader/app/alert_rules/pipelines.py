"""Raises the alerts that no job's end can: a pipeline is late, or its branch doesn't load.

It works out when each pipeline next needs a look, so one that is idle costs almost nothing.
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from leader.app.alert_rules import messages
from leader.app.alerts.alert import AlertEvent
from leader.app.alerts.queue import RECEIPT_SECONDS, AlertQueue
from leader.app.alerts.subjects import Memory, Problem, Subjects, channels_for
from leader.app.pipelines import history
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import slots_between
from leader.core.model.state import Job
from leader.errors import BadInput, Damaged, LeaderError
from leader.ports.store import Store, WorkQueue
from leader.runtime.persistence.stored_jobs import read_jobs

# A pipeline's slots may change with another's schedule, so none is left alone for longer.
RECHECK_SECONDS = 300.0
MAX_SLOTS_PER_PASS = 200
# A git server that is down for less than this is not worth an alert.
FETCH_PATIENCE_SECONDS = 900.0


class NextCheck(NamedTuple):
    pipeline: Pipeline
    time: float


class PipelineAlerts:
    def __init__(
        self, store: Store, catalog: Catalog, subjects: Subjects, queue: AlertQueue
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._subjects = subjects
        self._queue = queue
        self._history = history.History(store)
        self._next: dict[str, NextCheck] = {}
        self._unslotted: dict[str, tuple[str, float] | None] = {}
        """Gives the pipeline and the slot of each unfinished job that is still to be held to `due`."""

    def check(self, now: float) -> None:
        """Raise what is due. An error in one pipeline is raised after the others are done."""
        pipelines, problems = self._catalog.all(), []
        for gone in self._next.keys() - pipelines.keys():
            del self._next[gone]
        for name, pipeline in pipelines.items():
            known = self._next.get(name)
            if known and now < known.time and _is_same(known.pipeline, pipeline):
                continue
            try:
                self._next[name] = NextCheck(
                    pipeline, self._check(pipeline, self._catalog.seen_by(pipeline.team), now)
                )
            except (BadInput, Damaged) as error:
                problems.append(f"{name}: {error}")
        if any(each.due for each in pipelines.values()):
            self._check_unslotted(pipelines, now)
        if problems:
            raise LeaderError("; ".join(problems[:5]))

    def _check(self, pipeline: Pipeline, pipelines: Mapping[str, Pipeline], now: float) -> float:
        """Check one pipeline, and return when to do that again."""
        memory = self._subjects.recall(self._subjects.of_pipeline(pipeline))
        return min(
            self._check_definition(pipeline, memory, now),
            self._check_slots(pipeline, pipelines, memory, now),
            self._check_silence(pipeline, memory, now),
        )

    def _check_definition(self, pipeline: Pipeline, memory: Memory, now: float) -> float:
        watched = self._subjects.of_pipeline(pipeline)
        load, fetch = pipeline.load_error, pipeline.fetch_error
        if fetch and not load and now < fetch.since + FETCH_PATIENCE_SECONDS:
            return fetch.since + FETCH_PATIENCE_SECONDS
        error = load or fetch
        if error and memory.broken_since is None:
            commit = load.commit if load else None
            alert = messages.definition_failed(
                watched.subject, commit, error.message, pipeline.commit
            )
            since: float | None = error.since
        elif not error and memory.broken_since is not None:
            alert, since = messages.definition_recovered(watched.subject, pipeline.commit), None
        else:
            return math.inf
        cause = f"{pipeline.name} definition {since or memory.broken_since}"
        self._queue.add(cause, alert, channels_for(pipeline.notify, alert.event), pipeline.team)
        self._subjects.remember(watched, lambda old: structs.replace(old, broken_since=since))
        return math.inf

    def _check_slots(
        self, pipeline: Pipeline, pipelines: Mapping[str, Pipeline], memory: Memory, now: float
    ) -> float:
        """Hold each slot to `due`, whether it has a job or not."""
        due = pipeline.due if channels_for(pipeline.notify, AlertEvent.LATE) else None
        if not due or pipeline.paused:
            if memory.checked is not None:
                self._set_checked(pipeline, None)
            return math.inf
        # `due` holds from the commit that brought it, and not for the slots of a pause.
        start = max(memory.checked or pipeline.loaded, pipeline.resumed or 0.0)
        end = now - due + RECHECK_SECONDS
        checked, upcoming = start, end
        slots = slots_between(pipeline, pipelines, start, end) if start < end else iter(())
        for count, (time, group) in enumerate(itertools.groupby(slots, lambda slot: slot.time)):
            if time + due > now or count == MAX_SLOTS_PER_PASS:
                upcoming = time
                break
            for slot in group:
                if time > slot.since:
                    self._hold_to_due(pipeline, slot.key, time, slot.timezone)
            checked = time
        if checked != memory.checked:
            self._set_checked(pipeline, checked)
        return upcoming + due

    def _set_checked(self, pipeline: Pipeline, checked: float | None) -> None:
        watched = self._subjects.of_pipeline(pipeline)
        self._subjects.remember(watched, lambda old: structs.replace(old, checked=checked))

    def _check_unslotted(self, pipelines: Mapping[str, Pipeline], now: float) -> None:
        """Hold the jobs that no schedule has foreseen to `due`, such as those of a push or a call."""
        ids = [job_id for each in WorkQueue for job_id in self._store.ids_in(each)]
        known = {job_id: self._unslotted[job_id] for job_id in ids if job_id in self._unslotted}
        for job, _ in read_jobs(self._store, [each for each in ids if each not in known]):
            known[job.id] = (
                (job.pipeline, job.slot) if job.pipeline and _is_unslotted(job) else None
            )
        self._unslotted = known
        for job_id, (name, slot) in [(key, each) for key, each in known.items() if each]:
            pipeline = pipelines.get(name)
            if pipeline and pipeline.due and not pipeline.paused and slot + pipeline.due <= now:
                # The receipt for an older alert may be gone.
                if now - slot - pipeline.due < RECEIPT_SECONDS:
                    self._hold_to_due(pipeline, job_id.removeprefix(f"{name}-"), slot, "UTC")
                known[job_id] = None

    def _hold_to_due(self, pipeline: Pipeline, key: str, slot: float, zone: str) -> None:
        channels = channels_for(pipeline.notify, AlertEvent.LATE)
        run = self._history.run(pipeline.name, key)
        if not channels or (run and run.has_completed):
            return
        job_id = history.job_id(pipeline.name, key)
        job = next((each.job for each in read_jobs(self._store, [job_id])), None)
        if job and job.is_finished:
            return
        watched, cause = self._subjects.of_pipeline(pipeline), f"{job_id} {pipeline.created}"
        alert = messages.slot_late(watched.subject, slot, zone, pipeline.due or 0.0, job)
        self._queue.add(cause, alert, channels, pipeline.team)
        self._subjects.note_problem(watched, Problem(cause=cause, slot=slot, job=job_id))

    def _check_silence(self, pipeline: Pipeline, memory: Memory, now: float) -> float:
        """Raise `late` once for each period in which no job has completed for `expect-every`."""
        channels, expected = channels_for(pipeline.notify, AlertEvent.LATE), pipeline.expect_every
        if not channels or not expected or pipeline.paused:
            return math.inf
        last = self._history.summary(pipeline.name).last_completed
        since = max(last or 0.0, pipeline.created, pipeline.resumed or 0.0)
        if now < since + expected:
            return since + expected
        if memory.silent_since != since:
            watched, cause = self._subjects.of_pipeline(pipeline), f"{pipeline.name} silent {since}"
            alert = messages.nothing_completed(watched.subject, _zone_of(pipeline), expected, last)
            self._queue.add(cause, alert, channels, pipeline.team)
            self._subjects.note_problem(watched, Problem(cause=cause))
            self._subjects.remember(watched, lambda old: structs.replace(old, silent_since=since))
        # A job that completes before then can't be overdue any earlier.
        return now + expected


def _is_same(one: Pipeline, other: Pipeline) -> bool:
    """Tell whether a pipeline is unchanged but for its cursors, which move with every slot."""
    return one is other or structs.replace(one, cursors=other.cursors) == other


def _is_unslotted(job: Job) -> bool:
    has_slot = history.SLOT_KEY.fullmatch(history.key_of(job))
    return not has_slot and job.generation == 1 and not job.is_backfill


def _zone_of(pipeline: Pipeline) -> str:
    schedules = pipeline.triggers.schedules
    return schedules[0].timezone if schedules else "UTC"
