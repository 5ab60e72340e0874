"""Puts together what raises a server's alerts and what sends them."""

import time
from collections.abc import Callable

from leader.app import log
from leader.app.alert_rules.jobs import JobAlerts
from leader.app.alert_rules.pipelines import PipelineAlerts
from leader.app.alerts.channels import ANSWER_SECONDS, Channels
from leader.app.alerts.queue import AlertQueue
from leader.app.alerts.subjects import Subjects
from leader.app.pipelines.catalog import Catalog
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.errors import Damaged, Unavailable
from leader.ports.store import Store
from leader.server.background.alert_delivery import AlertSender
from leader.server.background.periodic import PeriodicTask
from leader.server.metrics import Metrics


class Alerting:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        catalog: Catalog,
        metrics: Metrics,
        is_primary: Callable[[], bool],
    ) -> None:
        self.channels = Channels(settings)
        self._store = store
        self._catalog = catalog
        self._is_primary = is_primary
        self._queue = AlertQueue(store, settings.teams)
        self._subjects = Subjects(store)
        self._jobs = JobAlerts(settings, store, catalog, self._subjects, self._queue)
        self._pipelines = PipelineAlerts(store, catalog, self._subjects, self._queue)
        self._sender = AlertSender(
            store,
            self._queue,
            self.channels,
            metrics,
            is_primary=is_primary,
            is_backfilling=self._jobs.is_backfilling,
        )

    def ended(self, state: JobState) -> None:
        """Queue a job's alerts. An outage has this called again, and no other error holds the job up."""
        try:
            self._jobs.ended(state)
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, Damaged):
                raise
            log.bug("a job's alert can't be raised", error, job=state.job.id)

    def tasks(self) -> list[PeriodicTask]:
        tasks = [
            PeriodicTask("sender of alerts", self._sender.send, 0.5, share=0.1),
            PeriodicTask("sweep of alerts", self._prune, 3600),
        ]
        if self.channels.services:
            tasks += [
                PeriodicTask("search for approvals", self._find_questions, 1, share=0.02),
                PeriodicTask("search for late pipelines", self._check_pipelines, 1, share=0.05),
            ]
        return tasks

    def stop(self) -> None:
        self._sender.stop(ANSWER_SECONDS)

    def _find_questions(self) -> None:
        if self._is_primary():
            self._jobs.find_questions()

    def _check_pipelines(self) -> None:
        if self._is_primary():
            self._pipelines.check(time.time())

    def _prune(self) -> None:
        if self._is_primary():
            self._queue.prune(time.time())
            in_use = {*self._catalog.all(), *self._store.key_values.keys("schedules")}
            self._subjects.prune(in_use, time.time())
