"""Implements `PipelinesApi` on the store, where a server finds the pipelines."""

from msgspec import structs

from leader.app.access.rights import EVERYTHING
from leader.app.jobs.submit import Submissions, Submitter
from leader.app.pipelines.branches import Branches
from leader.app.pipelines.loading import Loader
from leader.app.pipelines.pipelines import Pipelines, PipelineSpec
from leader.app.views.jobs import job_json
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.config.teams import find_team, named_team
from leader.definition.request import RunRequest
from leader.definition.source.git_fetch import absolute_address
from leader.errors import Warn
from leader.ports.store import Store
from leader.runtime.events import Json

NEEDS_SERVER = "It runs while a `leader serve` does, on the same store."


def submitter_for(settings: Settings, request: RunRequest, old: Submitter | None) -> Submitter:
    """Return who owns a schedule or a pipeline. Without `--team`, a replaced one keeps its team."""
    team = old.team if old and request.team is None else named_team(request.team)
    if team:
        find_team(settings.teams, team)
    return Submitter(user_name(), any_unit=True, team=team)


class DirectPipelinesApi:
    def __init__(self, settings: Settings, store: Store, note: Warn) -> None:
        self._settings = settings
        self._pipelines = Pipelines(settings, store, Submissions(settings, store))
        self._views = self._pipelines.views
        self._note = note

    def add(self, spec: PipelineSpec, *, replace: bool) -> Json:
        # A server has another working directory.
        request = structs.replace(spec.request, repo=absolute_address(spec.request.repo))
        spec = structs.replace(spec, request=request)
        old = self._pipelines.catalog.get(spec.name)
        submitter = submitter_for(self._settings, request, old.submitter if old else None)
        added = self._pipelines.add(spec, submitter, replace=replace)
        self._note(NEEDS_SERVER)
        return self._views.one(added, EVERYTHING)

    def listed(self) -> list[Json]:
        return self._views.listed(EVERYTHING)

    def get(self, name: str) -> Json:
        return self._views.one(self._pipelines.catalog.find(name), EVERYTHING)

    def set_paused(self, name: str, paused: bool) -> Json:
        return self._views.one(self._pipelines.set_paused(name, paused), EVERYTHING)

    def remove(self, name: str) -> Json:
        return self._views.one(self._pipelines.remove(name), EVERYTHING)

    def run(self, name: str, asked: RunRequest, *, key: str | None) -> Json:
        self._follow(name)
        has_room = self._pipelines.jobs.room.left_for(self._pipelines.catalog.find(name).team) > 0
        job, new = self._pipelines.run(name, asked, user=user_name(), key=key, has_room=has_room)
        self._note(NEEDS_SERVER)
        return {**job_json(job, None), "new": new}

    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        self._follow(name)
        return self._pipelines.backfill(name, first, last, rerun)

    def _follow(self, name: str) -> None:
        catalog = self._pipelines.catalog
        # A server applies its own rules when it loads each job.
        Branches(catalog, Loader(self._settings, lambda *_: None)).follow(
            catalog.find(name).request.repo
        )
