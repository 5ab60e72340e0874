"""Raises the alerts for a job that has ended, or that waits for an approval."""

import contextlib
import functools
import time

from msgspec import structs

from leader.app.alert_rules import messages
from leader.app.alerts.alert import AlertEvent
from leader.app.alerts.queue import RECEIPT_SECONDS, AlertQueue
from leader.app.alerts.subjects import Memory, Problem, Subjects, Watched, channels_for
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import pipeline_of
from leader.app.queries import logs
from leader.bootstrap import stores
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.core.model.plan import Notification
from leader.core.model.state import Job, State
from leader.errors import Damaged, NotFound
from leader.ports.store import JobHeader, Store, WorkQueue
from leader.runtime.persistence.job_reader import JobReader
from leader.runtime.persistence.stored_jobs import JOBS_PER_READ, read_jobs

BACKFILL_RECHECK_SECONDS = 2.0

Notify = tuple[Notification, ...]


class JobAlerts:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        catalog: Catalog,
        subjects: Subjects,
        queue: AlertQueue,
    ) -> None:
        self._settings = settings
        self._store = store
        self._catalog = catalog
        self._subjects = subjects
        self._queue = queue
        self._backfilling_until: dict[str, float] = {}
        self._seen_questions: set[tuple[str, str]] = set()
        self._readers: dict[str, JobReader] = {}
        """Holds a reader for each job that waits, which may ask again and again."""

    def ended(self, state: JobState) -> None:
        """Raise `failed` or `recovered`. This is repeated until the job has left its work queue."""
        job = state.job
        if not job.submission:
            return
        watched, notify = self._rules(state)
        if job.submission.schedule and not watched.created and job.loaded:
            self._subjects.remember(watched, lambda old: structs.replace(old, notify=notify))
        if notify and job.state is State.FAILED:
            self._failed(state, watched, notify)
        elif notify and job.is_finished:
            self._completed(job, watched, notify)

    def find_questions(self) -> None:
        """Raise `approval` for each open request. They are stored, so no crash can lose one."""
        running = read_jobs(self._store, self._store.ids_in(WorkQueue.ACTIVE))
        asking = [(job, header) for job, header in running if job.submission and job.open_questions]
        slugs = {job.slug for job, _ in asking}
        self._readers = {slug: each for slug, each in self._readers.items() if slug in slugs}
        self._seen_questions = {each for each in self._seen_questions if each[0] in slugs}
        for job, header in asking:
            questions = {(job.slug, key) for key in job.open_questions}
            if not questions <= self._seen_questions:
                with contextlib.suppress(Damaged, NotFound):
                    self._ask(job, header)
                self._seen_questions |= questions

    def is_backfilling(self, name: str) -> bool:
        """Tell whether a backfill has work left for this pipeline or schedule, or for one upstream."""
        if time.monotonic() < self._backfilling_until.get(name, 0.0):
            return True
        pipelines, names = self._catalog.all(), [name]
        for each in names:
            if pipeline := pipelines.get(each):
                seen, upstream = self._catalog.seen_by(pipeline.team), pipeline.triggers.upstream
                names += [other for other in upstream if other in seen and other not in names]
        if any(map(self._has_backfill_job, names)):
            self._backfilling_until[name] = time.monotonic() + BACKFILL_RECHECK_SECONDS
            return True
        self._backfilling_until.pop(name, None)
        return False

    def _has_backfill_job(self, name: str) -> bool:
        """Look for one that is not held, since `in-order` holds all jobs behind a failure for good."""
        for work_queue in (WorkQueue.QUEUED, WorkQueue.ACTIVE):
            ids = [each for each in self._store.ids_in(work_queue) if each.startswith(f"{name}-")]
            for start in range(0, len(ids), JOBS_PER_READ):
                for job, _ in read_jobs(self._store, ids[start : start + JOBS_PER_READ]):
                    if not job.submission or job.submission.held or not job.is_backfill:
                        continue
                    if pipeline_of(job) == name:
                        return True
        return False

    def _rules(self, state: JobState) -> tuple[Watched, Notify]:
        """Return whose job this is, and the last good `notify`, since the job may not have loaded."""
        job = state.job
        if (name := pipeline_of(job)) and (pipeline := self._catalog.get(name)):
            return self._subjects.of_pipeline(pipeline), pipeline.notify
        if not job.pipeline and job.submission and job.submission.schedule:
            watched = self._subjects.of_schedule(job.submission.schedule)
            if not job.loaded:
                return watched, self._subjects.recall(watched).notify
            return watched, state.plan.notify
        return self._subjects.of_job(job), state.plan.notify

    def _failed(self, state: JobState, watched: Watched, notify: Notify) -> None:
        job = state.job
        cause = f"{job.slug} {job.generation}"
        if channels := channels_for(notify, AlertEvent.FAILED):
            storage = functools.cache(lambda: stores.job_storage(self._settings, job))
            alert = messages.job_failed(
                watched.subject, state, lambda attempt: logs.tail(storage(), attempt)
            )
            self._queue.add(cause, alert, channels, job.team)
        if not job.is_backfill:
            problem = Problem(cause=cause, slot=job.slot, job=job.id, has_failed=True)
            self._subjects.note_problem(watched, problem)

    def _completed(self, job: Job, watched: Watched, notify: Notify) -> None:
        problem = self._subjects.recall(watched).problem
        if not problem or not problem.is_ended_by(job):
            return
        channels = channels_for(notify, AlertEvent.RECOVERED)
        if not problem.has_failed:
            channels &= channels_for(notify, AlertEvent.LATE)
        self._queue.add(
            problem.cause, messages.job_recovered(watched.subject, job), channels, job.team
        )

        def without_problem(old: Memory) -> Memory:
            if old.problem in (None, problem):
                return structs.replace(old, problem=None)
            # Another job has failed meanwhile, and its recovery needs a cause of its own.
            assert old.problem
            return structs.replace(old, problem=structs.replace(old.problem, cause=job.slug))

        self._subjects.remember(watched, without_problem)

    def _ask(self, job: Job, header: JobHeader) -> None:
        state = self._readers.setdefault(job.slug, JobReader(self._store, job.id)).read(header)
        watched, notify = self._rules(state)
        for key, name in job.open_questions.items():
            node = state.actions.get(name)
            if not node or (job.slug, key) in self._seen_questions:
                continue
            # The receipt for an older request may be gone.
            if time.time() - (node.asked or 0) < RECEIPT_SECONDS:
                alert = messages.approval_needed(watched.subject, state, node)
                channels = channels_for(notify, AlertEvent.APPROVAL)
                self._queue.add(f"{job.slug} {key}", alert, channels, job.team)
