"""Submits and reopens a pipeline's jobs, and records each in its history.

A job is stored before its run is, and both may be repeated. A key that has a run gets no second
job, even if `gc` has removed the first.
"""

import os
import time
from collections.abc import Callable

from msgspec import structs

from leader.app.jobs.submit import Origin, Submissions, is_meant_by
from leader.app.pipelines.history import History, job_id, key_of, run_key, run_of
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import Slot
from leader.core.model.state import Job, Trigger, TriggerKind
from leader.definition.parsing.cron import Cron
from leader.definition.request import RunRequest

OnSubmitted = Callable[[Job], None]


def slot_origin(pipeline: Pipeline, slot: Slot, *, backfill: bool) -> Origin:
    """Return the origin of a slot's job. The slot is the pipeline's own, or else one from upstream."""
    is_own = bool(pipeline.triggers.schedules)
    trigger = Trigger(kind=TriggerKind.AFTER)
    if is_own:
        trigger = Trigger(kind=TriggerKind.SCHEDULE, cron=slot.cron, entry=slot.entry)
    return Origin(
        slot=slot.time,
        previous=Cron(slot.cron, slot.timezone).before(slot.time),
        timezone=slot.timezone,
        schedule=pipeline.name if is_own else None,
        trigger=trigger,
        backfill=backfill,
    )


class PipelineJobs:
    def __init__(
        self, submissions: Submissions, history: History, on_submitted: OnSubmitted = lambda _: None
    ) -> None:
        self._submissions = submissions
        self.room = submissions.room
        self._history = history
        self._on_submitted = on_submitted

    def find(self, pipeline: Pipeline, key: str) -> Job | None:
        return self._submissions.find(job_id(pipeline.name, key))

    def submit_once(self, pipeline: Pipeline, key: str, origin: Origin) -> bool:
        """Submit the job of a key that has had none, and return whether it did."""
        if run := self._history.run(pipeline.name, key):
            # An earlier call may have been cut short before the summary was written.
            self._history.record(pipeline.name, run)
            return False
        return self._submit(pipeline, key, origin)

    def redo(self, pipeline: Pipeline, key: str, origin: Origin, rerun: str | None) -> bool:
        """Reopen a key's job if `rerun` means it, or submit it anew if `gc` has removed it."""
        if not self.find(pipeline, key):
            run = self._history.run(pipeline.name, key)
            # A job that was removed before it ended would otherwise hold up its followers for ever.
            is_wanted = run is not None and (not run.state.ended or is_meant_by(rerun, run.state))
            again = structs.replace(origin, reopened=time.time())
            return is_wanted and self._submit(pipeline, key, again)
        if job := self._submissions.reopen(job_id(pipeline.name, key), rerun, pipeline.team):
            self._note(pipeline, job, new=True)
        return job is not None

    def call(
        self, pipeline: Pipeline, asked: RunRequest, *, user: str, key: str | None, has_room: bool
    ) -> tuple[Job, bool]:
        """Submit a job with the `params` and the `priority` that a user asks for."""
        origin = Origin(slot=time.time(), trigger=Trigger(kind=TriggerKind.CALL, user=user))
        request = structs.replace(
            pipeline.request, commit=pipeline.commit, params=asked.params, priority=asked.priority
        )
        job, new = self._submissions.submit(
            request,
            pipeline.submitter,
            job_id=job_id(pipeline.name, run_key(origin.slot, os.urandom(3).hex()[:5])),
            key=key,
            has_room=has_room,
            origin=_within(pipeline, origin),
        )
        self._history.record(pipeline.name, run_of(job, key_of(job)))
        return job, new

    def _submit(self, pipeline: Pipeline, key: str, origin: Origin) -> bool:
        # The parameters, and the commit of any job but a push's, are settled when it is loaded.
        commit = origin.trigger.commit if origin.trigger else None
        request = structs.replace(pipeline.request, commit=commit, params={})
        job, new = self._submissions.submit_once(
            job_id(pipeline.name, key), request, pipeline.submitter, _within(pipeline, origin)
        )
        self._note(pipeline, job, new=new)
        return new

    def _note(self, pipeline: Pipeline, job: Job, *, new: bool) -> None:
        self._history.record(pipeline.name, run_of(job, job.id.removeprefix(f"{pipeline.name}-")))
        if new:
            self._on_submitted(job)


def _within(pipeline: Pipeline, origin: Origin) -> Origin:
    return structs.replace(origin, pipeline=pipeline.name, priority=pipeline.priority)
