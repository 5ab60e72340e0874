"""Records the end of a pipeline's job, and starts or redoes the jobs that follow it by `after`.

A completion is stored for each downstream pipeline before the job leaves its work queue, and is
deleted once it has had its effect. That effect is a job under a derived id, so it may be repeated.
"""

import hashlib
import time

from msgspec import Struct

from leader.app.jobs.submit import Origin
from leader.app.pipelines.catalog import Catalog, downstream_of
from leader.app.pipelines.history import SLOT_KEY, History, job_id, key_of, pipeline_of, run_of
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import circle_through, own_slot
from leader.app.pipelines.submitting import PipelineJobs, slot_origin
from leader.app.schedules.cursor import next_slot
from leader.core.model.state import Job, Trigger, TriggerKind
from leader.errors import LeaderError
from leader.ports.store import Store
from leader.runtime.persistence.tables import Table

RETRY_SECONDS = 2.0


class Completion(Struct, frozen=True, kw_only=True):
    """Tells one downstream pipeline that an upstream job is complete."""

    downstream: str
    upstream: str
    key: str
    slot: float
    previous: float | None
    timezone: str
    backfill: bool
    reopened: float | None


class Completions:
    def __init__(
        self, store: Store, catalog: Catalog, history: History, jobs: PipelineJobs
    ) -> None:
        self._table = Table(store.key_values, "pipeline-completions", Completion)
        self._catalog = catalog
        self._history = history
        self._jobs = jobs
        self._retry_at: dict[str, float] = {}

    def record_end(self, job: Job) -> None:
        """Store what follows from a job's end. This may safely be repeated."""
        if not (name := pipeline_of(job)) or name not in (pipelines := self._catalog.all()):
            return
        assert job.submission
        self._history.record(name, run_of(job, key_of(job)))
        if not job.is_finished:
            return
        reopened = job.submission.reopened
        for each in downstream_of(name, pipelines):
            if name not in self._catalog.seen_by(each.team):
                continue
            # A schedule has made the job already, which then waits for this one.
            if each.paused or (each.triggers.schedules and not reopened):
                continue
            completion = Completion(
                downstream=each.name,
                upstream=name,
                key=key_of(job),
                slot=job.slot,
                previous=job.previous_slot,
                timezone=job.timezone,
                backfill=job.is_backfill,
                reopened=reopened,
            )
            unique = hashlib.sha256(f"{each.name} {job.slug} {job.generation}".encode()).hexdigest()
            self._table.put(f"{int((job.ended or 0) * 1000):014d}-{unique[:24]}", completion, None)

    def fire(self) -> None:
        """Act on the completions. An error in one is raised after the others are done."""
        keys, now, problems = self._table.keys(), time.monotonic(), []
        self._retry_at = {key: self._retry_at[key] for key in keys if key in self._retry_at}
        due = [key for key in keys if self._retry_at.get(key, 0.0) <= now]
        for key, (completion, version) in self._table.rows(due).items():
            self._retry_at[key] = now + RETRY_SECONDS
            try:
                if self._act_on(completion):
                    self._table.delete(key, version)
            except Exception as error:
                problems.append(f"{completion.downstream}: {error}")
        if problems:
            raise LeaderError("; ".join(problems[:5]))

    def _act_on(self, done: Completion) -> bool:
        """Return False if the completion must wait for a downstream job to end."""
        pipeline = self._catalog.all().get(done.downstream)
        if not pipeline or pipeline.paused or done.upstream not in pipeline.triggers.upstream:
            return True
        pipelines = self._catalog.seen_by(pipeline.team)
        # Commits to two repositories at the same moment may each have passed the check for this.
        if circle_through(pipeline.name, pipeline.triggers.upstream, pipelines):
            return True
        if pipeline.triggers.schedules:
            return self._redo_covering_slots(pipeline, done)
        origin = Origin(
            slot=done.slot,
            previous=done.previous,
            timezone=done.timezone,
            trigger=Trigger(
                kind=TriggerKind.AFTER, pipeline=done.upstream, job=job_id(done.upstream, done.key)
            ),
            backfill=done.backfill,
        )
        if self._history.run(pipeline.name, done.key):
            return self._redo(pipeline, done.key, origin, done)
        is_forgotten = done.slot <= self._history.summary(pipeline.name).forgotten
        if (done.backfill or not is_forgotten) and self._others_are_complete(pipeline, done):
            self._jobs.room.check(1, pipeline.team, is_backfill=done.backfill)
            self._jobs.submit_once(pipeline, done.key, origin)
        return True

    def _others_are_complete(self, pipeline: Pipeline, done: Completion) -> bool:
        after = pipeline.triggers.after
        assert after
        others = (name for name in after.pipelines if after.needs_all and name != done.upstream)
        seen = self._catalog.seen_by(pipeline.team)
        runs = (name in seen and self._history.run(name, done.key) for name in others)
        return all(run and run.is_complete for run in runs)

    def _redo_covering_slots(self, pipeline: Pipeline, done: Completion) -> bool:
        """Redo the jobs whose periods include an upstream slot that has been redone."""
        results = []
        for entry, each in enumerate(pipeline.cursors if SLOT_KEY.fullmatch(done.key) else ()):
            if (covering := next_slot(each.cron, each.timezone, done.slot - 1)) is not None:
                slot = own_slot(pipeline, entry, covering)
                origin = slot_origin(pipeline, slot, backfill=True)
                results.append(self._redo(pipeline, slot.key, origin, done))
        return all(results)

    def _redo(self, pipeline: Pipeline, key: str, origin: Origin, done: Completion) -> bool:
        """Run a job again, if it has read the upstream from before a backfill reopened that."""
        if not done.reopened or not (run := self._history.run(pipeline.name, key)):
            return True
        job = self._jobs.find(pipeline, key)
        known = [run.created]
        if job and job.submission:
            if job.submission.held:
                return True
            known += filter(None, (job.submission.reopened, job.submission.upstream_ended))
        if max(known) >= done.reopened:
            return True
        if job and not job.state.ended:
            return False
        self._jobs.room.check(1, pipeline.team, is_backfill=True)
        return self._jobs.redo(pipeline, key, origin, "all") or not job
