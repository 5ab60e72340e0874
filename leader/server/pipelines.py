"""Puts together the parts of a replica that follow pipelines and start their jobs."""

import time
from collections.abc import Callable

from leader.app import log
from leader.app.access.policy import AdmissionPolicy
from leader.app.jobs.submit import Submissions
from leader.app.pipelines.admission import PipelineAdmission
from leader.app.pipelines.branches import Branches, OnChange
from leader.app.pipelines.completions import Completions
from leader.app.pipelines.firing import Firing
from leader.app.pipelines.loading import Loader
from leader.app.pipelines.pipelines import Pipelines
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.submitting import OnSubmitted
from leader.app.schedules.schedules import Schedules
from leader.config.settings import Settings
from leader.core.model.plan import Plan
from leader.core.model.state import Job
from leader.errors import Unavailable
from leader.ports.store import Store
from leader.server.background.branch_poller import DEFAULT_INTERVAL, BranchPoller
from leader.server.background.periodic import PeriodicTask

# A call waits this long for the branch's head, and then takes the last good commit.
FOLLOW_SECONDS = 15.0
STOP_SECONDS = 2.0
# A commit that has failed to load is tried again after this many polls.
POLLS_BEFORE_RETRY = 5
PRUNE_SECONDS = 3600.0


class ServerPipelines(Pipelines):
    def __init__(
        self,
        settings: Settings,
        store: Store,
        submissions: Submissions,
        schedules: Schedules,
        *,
        is_primary: Callable[[], bool],
        on_submitted: OnSubmitted,
    ) -> None:
        super().__init__(settings, store, submissions, on_submitted)
        self.on_change: list[OnChange] = [_log_change]
        """Lists who hears that a commit has loaded or failed to, once that is stored."""
        self._is_primary = is_primary
        self._stopping = False
        catalog, history = self.catalog, self.history
        self.admission = PipelineAdmission(store, catalog, history, schedules)
        self._firing = Firing(catalog, self.jobs)
        self._completions = Completions(store, catalog, history, self.jobs)
        self._fire = self._task(
            "scheduler of pipelines", lambda: self._firing.fire(time.time()), 0.5
        )
        self._fire_after = self._task("start of downstream jobs", self._completions.fire, 0.5)
        interval = settings.poll_interval or DEFAULT_INTERVAL
        branches = Branches(
            catalog,
            Loader(settings, self._check_plan, lambda: self._stopping),
            retry_seconds=POLLS_BEFORE_RETRY * interval,
            on_change=self._changed,
        )
        self.poller = BranchPoller(catalog, branches, settings.poll_interval, self._fire.wake)
        self.tasks = [
            self._fire,
            self._fire_after,
            self._task("poll of branches", self.poller.poll, min(interval, 1.0)),
            self._task("sweep of pipelines' runs", self._prune, PRUNE_SECONDS),
        ]

    def record_end(self, job: Job) -> None:
        """Record a job's end. This must be done before the job leaves its work queue."""
        self._completions.record_end(job)
        if job.pipeline:
            self.admission.note_end(job.id)
            self._fire_after.wake()

    def await_head(self, pipeline: Pipeline) -> None:
        """Bring a pipeline up to date, unless its repository is slow or was down at the last try."""
        self.poller.request(pipeline.request.repo).wait(
            0 if pipeline.fetch_error else FOLLOW_SECONDS
        )
        # The reading may have been cut short, and another replica will see the head.
        if self._stopping:
            raise Unavailable("the server is stopping")

    def stop(self) -> None:
        self._stopping = True
        self.poller.stop(STOP_SECONDS)

    def _task(self, name: str, work: Callable[[], None], seconds: float) -> PeriodicTask:
        def on_primary() -> None:
            if self._is_primary():
                work()

        return PeriodicTask(name, on_primary, seconds, share=0.25)

    def _check_plan(self, plan: Plan, team: str | None) -> None:
        policy = AdmissionPolicy(self._settings.for_team(team))
        policy.check_repo(plan.source.repo)
        policy.check_plan(plan)

    def _changed(self, before: Pipeline, after: Pipeline) -> None:
        for listener in self.on_change:
            listener(before, after)

    def _prune(self) -> None:
        for name in self.catalog.all():
            self.history.prune(name)


def _log_change(before: Pipeline, after: Pipeline) -> None:
    if after.load_error and after.load_error != before.load_error:
        failure = after.load_error
        log.warn(f"{failure.commit[:12]} doesn't load: {failure.message}", pipeline=after.name)
    elif after.loaded != before.loaded:
        log.info(f"{after.commit[:12]} is in force", pipeline=after.name)
    if after.fetch_error and not before.fetch_error:
        log.warn(after.fetch_error.message, pipeline=after.name)
