"""Leads a server's jobs, and reports on them in the log."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from leader.app import log
from leader.app.alerts.channels import unknown_channels
from leader.app.jobs import faults, load
from leader.app.jobs.cancel import cancel_if_queued
from leader.app.jobs.controller import (
    controller_for,
    open_controller,
    run_controller,
    step_controller,
)
from leader.app.jobs.runner import JobRunner, Work
from leader.app.jobs.session import JobSession, ResumeOptions
from leader.app.pipelines.admission import PipelineAdmission
from leader.app.views.started import Started
from leader.bootstrap import backends
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.core.model.state import Event, ExecutionTarget, Job
from leader.definition.parsing.deadline import LoadStopped
from leader.errors import BadInput, Forbidden, NotOwner, Unavailable
from leader.ports.store import Lease, Owner, Store
from leader.runtime.controller.controller import JobController, Observer
from leader.runtime.persistence.owned_job import OwnedJob
from leader.server.scheduler.job_threads import JobThreads, RunningTask, ServerStopping, TaskKind

# A replica that loads a job, or updates a queued or ended one, lets go of it within this time.
PATIENCE_SECONDS = 3.0
MAX_MESSAGE = 2000


class ServerRunner(JobRunner):
    has_queue = True

    def __init__(
        self,
        settings: Settings,
        store: Store,
        target: ExecutionTarget,
        *,
        on_stored: Callable[[JobState, list[Event]], None],
        on_ended: Callable[[JobState], None],
        admission: PipelineAdmission,
    ) -> None:
        super().__init__(settings)
        self.threads = JobThreads(store, settings.session_timeout, self.holding)
        self._target = target
        self.admission = admission
        self._on_stored = on_stored
        self._on_ended = on_ended
        self._for_jobs = settings.without(*backends.PINNED_SETTINGS, "parallelism")

    # The dispatcher starts these in a job's thread.

    def load(self, owned: OwnedJob) -> None:
        """Load a submitted job, unless it is canceled first or must wait for another slot."""

        def should_stop() -> bool:
            return self.threads.leaving or owned.cancel_is_requested

        if cancel_if_queued(self, owned):
            return
        with self._recording_errors(owned):
            verdict = self.admission.decide(owned.state, time.time())
            if not verdict.may_load:
                if verdict.changes:
                    self.save(owned, verdict.changes)
                return
            try:
                changes = load.load_submitted(
                    self.settings,
                    self._target,
                    owned,
                    should_stop=should_stop,
                    warnings_about=lambda plan: [
                        *verdict.warnings,
                        *unknown_channels(self.settings, plan.notify, owned.state.job.team),
                    ],
                    current=verdict.request,
                )
            except LoadStopped:
                cancel_if_queued(self, owned)
            else:
                self.save(owned, changes)

    def start_or_adopt(self, owned: OwnedJob) -> None:
        """Lead a job that has been admitted, or whose leader has gone."""
        if cancel_if_queued(self, owned):
            return
        adopted = not owned.state.job.is_queued
        self._task_of(owned).stack.enter_context(self._recording_errors(owned))
        self.lead(owned, ResumeOptions(canceling=owned.cancel_is_requested, adopted=adopted))

    def raise_for(self, error: Exception, owned: OwnedJob) -> None:
        """Raise an error that the dispatcher has met on this job's behalf."""
        if not cancel_if_queued(self, owned):
            with self._recording_errors(owned):
                raise error

    # The use cases call these.

    def own(
        self, store: Store, job: Job, owner: Owner | None, work: Work, *, to_cancel: bool = False
    ) -> bool:
        """Start `work` in the job's thread, and return once the job runs or `work` is done."""
        if to_cancel and job.is_queued:
            # This takes no time, and the job's thread may be busy with a slow clone.
            return super().own(store, job, owner, work, to_cancel=True)
        if job.loaded and job.target.cluster != self.settings.cluster:
            raise Forbidden(
                f"the cluster of {job.id} is {job.target.cluster}, and this server's is "
                f"{self.settings.cluster}: run the command with --server ''"
            )
        if task := self.threads.begin(job, TaskKind.LEAD, work, requested=True):
            with contextlib.suppress(NotOwner):
                task.begun.result()
                return True
        return False

    def lead(self, owned: OwnedJob, options: ResumeOptions, started: Started | None = None) -> None:
        """Open the job's controller, and leave it to the job's task to step it and close it."""
        if options.precedes_resume:
            super().lead(owned, options, started)
            return
        task = self._task_of(owned)
        session = task.stack.enter_context(self.leading(owned, options, started))
        controller = task.stack.enter_context(self._controller_for(session))
        open_controller(controller, session)
        task.step = functools.partial(step_controller, controller, task.note_begun)

    def control(self, session: JobSession, started: Started | None) -> None:
        with self._controller_for(session) as controller:
            run_controller(controller, session, lambda: None)

    def stored(self, state: JobState, events: list[Event]) -> None:
        self._on_stored(state, events)

    def finalize(self, owned: OwnedJob) -> None:
        self._on_ended(owned.state)
        owned.lease.move_to(None)

    def on_fault(self, store: Store, lease: Lease, me: Owner, job: Job, error: Exception) -> None:
        """Store a fault. A job that has not ended by this is adopted again, and led to its end."""
        log.bug("a job met an error", error, job=job.id)
        state, events = faults.record_fault(self.settings, store, lease, me, job.id, error)
        if state:
            # The fault may be in either of these, and the job must leave its work queue all the same.
            with contextlib.suppress(Exception):
                self._on_stored(state, events)
            if not state.job.state.ended:
                return
            with contextlib.suppress(Exception):
                self._on_ended(state)
        lease.move_to(None)

    def warn(self, message: str, job_id: str | None = None) -> None:
        log.warn(message, job=job_id)

    def takeover_timeout(self, owner: Owner | None) -> float:
        return PATIENCE_SECONDS

    def has_leader(self, job: Job, owner: Owner | None) -> bool:
        return self.threads.has(job.id) or self.threads.is_owned_by_other(owner)

    def settings_for(self, job: Job) -> Settings:
        """Return the server's settings, less those that the job has pinned.

        The server's broker address stays if the job uses that broker, since it has the login.
        """
        settings = self._for_jobs
        # The job of a team that was removed can still be led to its end, where it is.
        if job.team in settings.teams:
            settings = settings.for_team(job.team)
        if backends.brokers_of(job.target) & backends.brokers_of(self._target):
            return settings
        return settings.without("broker", "pod-broker")

    def _task_of(self, owned: OwnedJob) -> RunningTask:
        return self.threads.task_of(owned.state.job.id)

    @contextlib.contextmanager
    def _controller_for(self, session: JobSession) -> Iterator[JobController]:
        """Yield a job's controller, and raise `ServerStopping` unless the job has then ended."""
        task = self._task_of(session.owned)
        observer = Observer(notify=functools.partial(self.warn, job_id=task.job.id))
        with controller_for(session, observer, self._on_stored, task.wake) as controller:
            task.controller = controller
            if self.threads.leaving:
                raise ServerStopping
            yield controller
        if not controller.finished:
            raise ServerStopping

    @contextlib.contextmanager
    def _recording_errors(self, owned: OwnedJob) -> Iterator[None]:
        """Fail a queued job that can never start. For any other error, store what the job waits for."""
        try:
            yield
        except ServerStopping:
            raise
        except (BadInput, Unavailable, OSError, ImportError) as error:
            stored = owned.reload()
            job, message = stored.state.job, f"waits: {error}"[:MAX_MESSAGE]
            if job.is_queued and isinstance(error, BadInput):
                self.save(stored, load.refuse(stored.state, error))
                return
            if message != job.message and not job.state.ended and not self.threads.leaving:
                stored.record_start_error(message)
            raise
