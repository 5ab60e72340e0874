"""Puts the parts of the direct API together. The store is opened only if a call needs it."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from leader.bootstrap import stores
from leader.config.settings import Settings
from leader.errors import Warn

if TYPE_CHECKING:
    from leader.app.api import AdminApi, JobsApi, PipelinesApi, SchedulesApi, UnitsApi
    from leader.app.jobs.runner import JobRunner
    from leader.app.shell.request import Shell, ShellRequest


class DirectApi:
    def __init__(
        self,
        settings: Settings,
        stack: contextlib.ExitStack,
        new_runner: Callable[[], "JobRunner"],
        warn: Warn,
        note: Warn,
    ) -> None:
        self._settings = settings
        self._open_store = functools.cache(lambda: stores.open_store(settings, stack))
        self._new_runner = new_runner
        self._warn = warn
        self._note = note

    @functools.cached_property
    def jobs(self) -> "JobsApi":
        from leader.app.direct.jobs import DirectJobsApi

        return DirectJobsApi(self._settings, self._open_store, self._warn, self._new_runner)

    def shell(self, prefix: str, request: "ShellRequest") -> "Shell":
        from leader.app.shell.session import ShellSession

        job, _ = self.jobs.header(prefix)
        return ShellSession(self._settings, self._open_store(), job.id, request)

    @functools.cached_property
    def pipelines(self) -> "PipelinesApi":
        from leader.app.direct.pipelines import DirectPipelinesApi

        return DirectPipelinesApi(self._settings, self._open_store(), self._note)

    @functools.cached_property
    def schedules(self) -> "SchedulesApi":
        from leader.app.direct.schedules import DirectSchedulesApi

        return DirectSchedulesApi(self._settings, self._open_store(), self._note)

    @functools.cached_property
    def units(self) -> "UnitsApi":
        from leader.app.direct.units import DirectUnitsApi

        return DirectUnitsApi(self._settings, self._open_store(), self._warn)

    @functools.cached_property
    def admin(self) -> "AdminApi":
        from leader.app.direct.admin import DirectAdminApi

        return DirectAdminApi(self._settings, self._open_store)
