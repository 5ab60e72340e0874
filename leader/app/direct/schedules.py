"""Implements `SchedulesApi` on the store, where a server finds the schedules."""

from msgspec import structs

from leader.app.direct.pipelines import NEEDS_SERVER, DirectPipelinesApi, submitter_for
from leader.app.jobs.submit import Submissions
from leader.app.schedules import names
from leader.app.schedules.schedules import Schedules, ScheduleSpec, schedule_json
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.definition.parsing.readers import checked_label
from leader.definition.source.git_fetch import absolute_address
from leader.errors import Warn
from leader.ports.store import Store
from leader.runtime.events import Json


class DirectSchedulesApi:
    def __init__(self, settings: Settings, store: Store, note: Warn) -> None:
        self._schedules = Schedules(store, Submissions(settings, store))
        self._settings = settings
        self._store = store
        self._note = note

    def add(self, spec: ScheduleSpec, *, replace: bool) -> Json:
        # A server has another working directory.
        request = structs.replace(spec.request, repo=absolute_address(spec.request.repo))
        spec = structs.replace(spec, request=request)
        old = self._schedules.get(spec.name)
        submitter = submitter_for(self._settings, request, old.submitter if old else None)
        added = self._schedules.add(spec, submitter, user=user_name(), replace=replace)
        self._note(NEEDS_SERVER)
        return schedule_json(added)

    def listed(self) -> list[Json]:
        return self._schedules.shown(self._schedules.listed())

    def set_paused(self, name: str, paused: bool) -> Json:
        return schedule_json(self._schedules.set_paused(name, paused))

    def remove(self, name: str) -> Json:
        return schedule_json(self._schedules.remove(name))

    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        if names.is_taken(self._store, names.PIPELINES, checked_label(name)):
            pipelines = DirectPipelinesApi(self._settings, self._store, self._note)
            return pipelines.backfill(name, first, last, rerun)
        return self._schedules.backfill(self._schedules.find(name), first, last, rerun)
