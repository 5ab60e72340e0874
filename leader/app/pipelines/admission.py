"""Decides whether a submitted job may be loaded yet, and what its pipeline then asks for.

A job waits for other slots before it is loaded. It so gets the pipeline's latest good commit and
the upstream's latest outputs, and meanwhile takes no place under `concurrency` or `max-jobs`.
"""

import math
import time
from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

from msgspec import Struct, structs

from leader.app.pipelines import prerequisites
from leader.app.pipelines.arguments import trigger_params
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import History, job_id, key_of, pipeline_of, run_of
from leader.app.pipelines.prerequisites import Awaited
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import slot_within_run
from leader.app.schedules.schedules import Schedules
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.state import Changes, Job, State
from leader.definition.request import RunRequest
from leader.ports.store import Store

# The longer a job has waited, the less often the slot that it waits for is read.
MIN_CHECK_SECONDS = 0.25
MAX_CHECK_SECONDS = 5.0
# A pipeline further upstream may change a job's slots, which nothing else would notice.
DECIDE_AGAIN_SECONDS = 300.0


class Verdict(NamedTuple):
    may_load: bool
    request: RunRequest | None = None
    changes: Changes | None = None
    """Holds what to store of a job that may not be loaded."""
    warnings: tuple[str, ...] = ()


class Hold(Struct):
    awaited: list[Awaited]
    loads: dict[str, float | None]
    """Says when the job's pipeline, and each upstream, had last loaded."""
    since: float
    next_check: float = 0.0


class PipelineAdmission:
    def __init__(
        self, store: Store, catalog: Catalog, history: History, schedules: Schedules
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._history = history
        self._schedules = schedules
        self._holds: dict[str, Hold] = {}
        self._pipelines: dict[str | None, Mapping[str, Pipeline]] = {}
        """Holds the pipelines as each team sees them."""
        self._read_at = -math.inf

    def decide(self, state: JobState, now: float) -> Verdict:
        """Decide about a job whose lease this process has, or raise `BadInput` to fail it."""
        job = state.job
        self._holds.pop(job.id, None)
        if not (name := pipeline_of(job)):
            return Verdict(True)
        if not (pipeline := self._catalog.all().get(name)):
            if not job.pipeline:
                return self._of_schedule(job)
            cause = f"its pipeline {name} was removed before it started"
            return Verdict(
                False, changes=job_updates.end_unstarted(state, State.CANCELED, cause, now)
            )
        if job.team != pipeline.team:
            cause = "its pipeline was given to a team before it started"
            return Verdict(
                False, changes=job_updates.end_unstarted(state, State.CANCELED, cause, now)
            )
        pipelines = self._catalog.seen_by(job.team)
        # Whoever queued the job may have been killed before this, or may not know of pipelines.
        self._history.record(name, run_of(job, key_of(job)))
        if before := prerequisites.slot_before(job, pipeline, self._history):
            return self._hold(state, pipeline, pipelines, [before], "the schedule is in-order", now)
        upstream = prerequisites.upstream_of(job, pipeline, pipelines, self._history)
        if upstream.awaited:
            cause = f"{name} runs after {' or '.join(each.pipeline for each in upstream.awaited)}"
            return self._hold(state, pipeline, pipelines, upstream.awaited, cause, now)
        job_updates.note_upstream(job, upstream.ended)
        params = trigger_params(self._store, job, pipeline, upstream.runs)
        request = _source_for(job, pipeline)
        request = structs.replace(request, params={**pipeline.request.params, **params})
        return Verdict(True, request, warnings=_about_head(job, pipeline))

    def is_held(self, job: Job, queued: Container[str]) -> bool:
        """Tell cheaply whether `decide` would hold a job as it did before."""
        if not (hold := self._holds.get(job.id)):
            return False
        now = time.monotonic()
        if now - self._read_at > MIN_CHECK_SECONDS:
            self._pipelines, self._read_at = {}, now
        if job.team not in self._pipelines:
            self._pipelines[job.team] = self._catalog.seen_by(job.team)
        if hold.loads != _loads(hold.loads, pipelines := self._pipelines[job.team]):
            return False
        if all(not each.needs_person and each.job in queued for each in hold.awaited):
            return True
        if now < hold.next_check:
            return True
        waited = now - hold.since
        runs = [
            self._history.run(each.pipeline, each.key) if each.pipeline in pipelines else None
            for each in hold.awaited
        ]
        if waited > DECIDE_AGAIN_SECONDS or runs != [each.run for each in hold.awaited]:
            self._holds.pop(job.id, None)
            return False
        hold.next_check = now + min(max(waited / 10, MIN_CHECK_SECONDS), MAX_CHECK_SECONDS)
        return True

    def coming_slot(self, job: Job, now: float) -> str | None:
        """Name the job of the slot that a backfill's job would delay, if it were to start now."""
        if not job.is_backfill or not (pipeline := self._catalog.all().get(job.pipeline or "")):
            return None
        seconds = self._history.summary(pipeline.name).usual_seconds
        slot = slot_within_run(pipeline, seconds, now) if seconds is not None else None
        return job_id(pipeline.name, slot.key) if slot else None

    def note_end(self, ended: str) -> None:
        for hold in list(self._holds.values()):
            if any(each.job == ended for each in hold.awaited):
                hold.next_check = 0.0

    def forget_all_but(self, queued: Collection[str]) -> None:
        for gone in [each for each in list(self._holds) if each not in queued]:
            self._holds.pop(gone, None)

    def _of_schedule(self, job: Job) -> Verdict:
        if not (schedule := self._schedules.of_reopened(job)):
            return Verdict(True)
        job_updates.note_changed_by(job, schedule.replaced_by)
        return Verdict(True, schedule.request)

    def _hold(
        self,
        state: JobState,
        pipeline: Pipeline,
        pipelines: Mapping[str, Pipeline],
        awaited: list[Awaited],
        cause: str,
        now: float,
    ) -> Verdict:
        loads = _loads((pipeline.name, *pipeline.triggers.upstream), pipelines)
        self._holds[state.job.id] = Hold(awaited, loads, time.monotonic())
        # With `any`, a slot that is still under way may release the job with nobody's help.
        named = min(awaited, key=lambda each: each.needs_person)
        if (reason := f"waits for {named}: {cause}") == state.job.message:
            return Verdict(False)
        return Verdict(False, changes=job_updates.hold(state, reason, now))


def _loads(names: Collection[str], pipelines: Mapping[str, Pipeline]) -> dict[str, float | None]:
    return {name: pipelines[name].loaded if name in pipelines else None for name in names}


def _about_head(job: Job, pipeline: Pipeline) -> tuple[str, ...]:
    """Warn that a job runs an earlier commit. One that names its own commit needs no warning."""
    if not (error := pipeline.load_error) or job.source.commit:
        return ()
    return (f"{error.commit[:12]} doesn't load, so the job runs {pipeline.commit[:12]}",)


def _source_for(job: Job, pipeline: Pipeline) -> RunRequest:
    """Return the pipeline's last good commit, unless the job has been given another source."""
    source, request = job.source, pipeline.request
    is_elsewhere = (source.repo, source.ref) != (request.repo, request.branch)
    # Without a backfill, only a push, a call or a resume has named the job's own source.
    if not job.is_backfill and (source.commit or (is_elsewhere and job.generation > 1)):
        return RunRequest(
            repo=source.repo,
            branch=source.ref,
            commit=source.commit,
            path=source.path,
            env=source.env,
        )
    return structs.replace(request, commit=pipeline.commit)
