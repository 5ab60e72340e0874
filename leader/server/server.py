"""Puts the parts of one replica together."""

import contextlib
import gc
import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from leader.app import log
from leader.app.access.audit import Audit
from leader.app.access.credentials import Credentials
from leader.app.access.policy import AdmissionPolicy
from leader.app.access.rights import is_private
from leader.app.access.sessions import BrowserSessions
from leader.app.access.tokens import Tokens
from leader.app.jobs.submit import Submissions
from leader.app.oidc.records import SessionRecords
from leader.app.pipelines.overview import Overview
from leader.app.queries.grid import Grids
from leader.app.queries.jobs import JobQueries
from leader.app.queries.listing import Listing
from leader.app.queries.state_cache import JobStateCache
from leader.app.schedules.schedules import Schedule, Schedules
from leader.app.views.http_protocol import PREFIX
from leader.bootstrap import backends
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.core.model.state import Event, Job
from leader.errors import BadInput
from leader.ports.store import Store
from leader.server.background.alerting import Alerting
from leader.server.background.gc import PeriodicGc
from leader.server.background.periodic import PeriodicTask
from leader.server.background.primary_election import PrimaryElection
from leader.server.background.webhooks import Webhooks
from leader.server.metrics import Metrics
from leader.server.pipeline_metrics import PipelineMetrics
from leader.server.pipelines import ServerPipelines
from leader.server.scheduler.dispatcher import Dispatcher
from leader.server.scheduler.job_threads import TaskKind
from leader.server.scheduler.runner import ServerRunner

if TYPE_CHECKING:
    from leader.app.oidc.sessions import PeopleSessions

LEAVING_SECONDS = 5.0


class SingleUser(NamedTuple):
    """Names the only user of `leader ui`. Such a replica leads only their jobs, and is never primary."""

    name: str
    token: str


class Server:
    def __init__(
        self, settings: Settings, store: Store, single_user: SingleUser | None = None
    ) -> None:
        """Check the cluster and the broker, and start nothing."""
        self.single_user = single_user
        # Browsers share cookies between the ports of a host.
        self.cookie_name = f"leader-{store.installation()}" + ("-own" if single_user else "")
        self.settings = settings
        self.store = store
        with contextlib.ExitStack() as stack:
            backend = backends.open_backend(settings, stack, store.installation())
            backend.transport.check()
            target, timeout = backend.target(settings.storage), settings.session_timeout
        self.jobs = JobQueries(settings, lambda: store, log.warn)
        self.tokens = (
            Tokens(store, single_user.token, single_user.name)
            if single_user
            else Tokens(store, settings.token)
        )
        self.sessions = BrowserSessions(store)
        self.public_url = (settings.public_url or "").rstrip("/")
        self.people = None if single_user else self._people()
        self.people_sessions = SessionRecords(store)
        self.credentials = Credentials(self.tokens, self.sessions, self.people)
        self.audit = Audit(store)
        self.metrics = Metrics()
        self.listing = Listing(store)
        self.states = JobStateCache(store)
        self.submissions = Submissions(settings, store)
        self.schedules = Schedules(store, self.submissions)
        self._election = PrimaryElection(store, timeout)
        self.pipelines = ServerPipelines(
            settings,
            store,
            self.submissions,
            self.schedules,
            is_primary=lambda: self._election.is_mine,
            on_submitted=self._triggered,
        )
        self.catalog = self.pipelines.catalog
        self.overview = Overview(store, self.catalog, self.pipelines.views, self.schedules)
        self.grids = Grids(store, self.states)
        self.pipeline_metrics = PipelineMetrics(
            self.overview, settings.teams, lambda: self._election.is_mine
        )
        self._webhooks = Webhooks(
            store,
            settings.webhook,
            settings.webhook_secret,
            lambda result: self.metrics.webhooks.labels(result).inc(),
        )
        self.alerting = Alerting(
            settings, store, self.catalog, self.metrics, lambda: self._election.is_mine
        )
        self.runner = ServerRunner(
            settings,
            store,
            target,
            on_stored=self._stored,
            on_ended=self._ended,
            admission=self.pipelines.admission,
        )
        self._threads = self.runner.threads
        only_of = single_user.name if single_user else None
        self._dispatcher = Dispatcher(settings, store, target, self.runner, only_of=only_of)
        self._queue = PeriodicTask("queue", self._dispatcher.serve_queue, 0.25, share=0.25)
        self._periodic_tasks = [self._queue, *self._other_tasks()]
        self._threads.on_done = self.note_change
        self._measure()

    @property
    def problem(self) -> str | None:
        """Return why this replica should be sent no requests, if there is a reason."""
        return (
            "it is stopping"
            if self.is_stopping
            else self._queue.problem and "it can't use its store"
        )

    @property
    def is_stopping(self) -> bool:
        return self._threads.leaving

    def has_room(self, team: str | None) -> bool:
        if self._dispatcher.depth < self.settings.max_queue:
            return True
        return bool(self.settings.teams) and self.submissions.room.left_for(team) > 0

    def policy_for(self, team: str | None) -> AdmissionPolicy:
        return AdmissionPolicy(self.settings.for_team(team))

    def note_submitted(self, job_id: str) -> None:
        self._dispatcher.depth += 1
        self.note_change(job_id)

    def note_change(self, job_id: str) -> None:
        self._dispatcher.note_change(job_id)
        self._queue.wake()

    def start(self) -> None:
        if self.single_user:
            self._election.resign()
        else:
            self._election.renew()
        for task in self._periodic_tasks:
            task.start()

    def hand_over(self) -> None:
        for task in self._periodic_tasks:
            task.stop()
        self._threads.leave(LEAVING_SECONDS)
        self._election.resign()
        self.pipelines.stop()
        self.alerting.stop()

    def _people(self) -> "PeopleSessions | None":
        if not (oidc := self.settings.oidc):
            return None
        from leader.app.oidc.provider import Provider
        from leader.app.oidc.sessions import PeopleSessions

        if not self.public_url:
            raise BadInput("oidc needs public-url, to which the provider sends people back")
        if not self.public_url.endswith(prefix := self.settings.path_prefix or ""):
            raise BadInput(f"public-url must end in the path-prefix {prefix}")
        if oidc.ca and not oidc.ca.is_file():
            raise BadInput(f"oidc: ca: there is no file {oidc.ca}")
        provider = Provider(oidc, f"{self.public_url}{PREFIX}/oidc/callback")
        return PeopleSessions(self.store, oidc, self.settings.teams, provider)

    def _other_tasks(self) -> list[PeriodicTask]:
        settings, election = self.settings, self._election
        collector = PeriodicGc(settings, self.store, election, self.audit, self.metrics)
        return [
            PeriodicTask("search for jobs with no leader", self._dispatcher.adopt, 0.5, share=0.1),
            PeriodicTask("election", election.renew, min(settings.session_timeout / 8, 0.5)),
            PeriodicTask("scheduler", self._fire, 0.5, share=0.1),
            PeriodicTask("webhook", lambda: self._webhooks.send(lambda: election.is_mine), 0.5),
            *self.pipelines.tasks,
            self.pipeline_metrics.task,
            *self.alerting.tasks(),
            PeriodicTask("sweep of units", collector.collect_units, settings.sweep_interval),
            PeriodicTask(
                "sweep of jobs", collector.collect_jobs, settings.sweep_interval, share=0.02
            ),
            PeriodicTask("sweep of sessions", self._prune_sessions, settings.sweep_interval),
            PeriodicTask("record of token use", self.tokens.use.write, 1),
            PeriodicTask("index of jobs", self.listing.catch_up, 10),
            # A job's controller and adapters refer to each other, so only Python's collector frees
            # them.
            PeriodicTask("collector", gc.collect, 10, share=0.02),
        ]

    def _prune_sessions(self) -> None:
        if self._election.is_mine:
            self.sessions.prune()
            self.people_sessions.prune()

    def _fire(self) -> None:
        def submitted(schedule: Schedule, job_id: str) -> None:
            self.metrics.slots.inc()
            self.audit.record("(scheduler)", "job.submit", job_id, owner=schedule.submitter.owner)
            self.note_submitted(job_id)

        if self._election.is_mine:
            self.schedules.fire(time.time(), submitted)

    def _triggered(self, job: Job) -> None:
        """Take note of a job that a pipeline's trigger or backfill has queued."""
        if job.submission and job.submission.schedule and not job.is_backfill:
            self.metrics.slots.inc()
        verb = "job.submit" if job.generation == 1 else "job.rerun"
        self.audit.record("(scheduler)", verb, job.id, owner=job.user)
        self.note_submitted(job.id)

    def _ended(self, state: JobState) -> None:
        self.pipelines.record_end(state.job)
        self.alerting.ended(state)
        if not is_private(state.job.team, self.settings.teams):
            self._webhooks.post(state)

    def _stored(self, state: JobState, events: list[Event]) -> None:
        self.metrics.observe(state, events)
        self.pipeline_metrics.observe(state.job, events)
        for event in events:
            if event.kind == "job":
                log.info(event.message, job=state.job.id, state=event.state, owner=state.job.user)
            elif event.kind == "warning":
                log.warn(event.message, job=state.job.id, action=event.action)

    def _measure(self) -> None:
        metrics = self.metrics
        metrics.running.set_function(lambda: len(self._threads.running(TaskKind.LEAD)))
        metrics.queue_depth.set_function(lambda: self._dispatcher.depth)
        metrics.is_primary.set_function(lambda: self._election.is_mine)
        metrics.threads.set_function(threading.active_count)
