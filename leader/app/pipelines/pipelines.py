"""Adds, pauses, removes, runs and backfills pipelines, for the command line and the server alike."""

import time
from collections.abc import Callable

from msgspec import Struct, structs

from leader.app.jobs.session import PlanValidator
from leader.app.jobs.submit import Submissions, Submitter, check_request
from leader.app.pipelines.arguments import check_call
from leader.app.pipelines.catalog import Catalog, unknown
from leader.app.pipelines.history import History, job_id
from leader.app.pipelines.loading import Loader, refuse_circle
from leader.app.pipelines.record import Pipeline
from leader.app.pipelines.slots import first_schedule, slots_between
from leader.app.pipelines.submitting import OnSubmitted, PipelineJobs, slot_origin
from leader.app.pipelines.views import PipelineViews
from leader.app.schedules import backfill, names
from leader.config.settings import Settings
from leader.core.model.state import Job, State
from leader.definition.parsing.cron import Cron
from leader.definition.parsing.readers import checked_label
from leader.definition.request import RunRequest
from leader.errors import BadInput, Conflict
from leader.ports.store import Store
from leader.runtime.events import Json


class PipelineSpec(Struct, frozen=True, kw_only=True):
    """Holds what a user says about a pipeline. The rest is in git."""

    name: str
    request: RunRequest


class Pipelines:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        submissions: Submissions,
        on_submitted: OnSubmitted = lambda _: None,
    ) -> None:
        self._settings = settings
        self._store = store
        self.catalog = Catalog(store, settings.teams)
        self.history = History(store)
        self.jobs = PipelineJobs(submissions, self.history, on_submitted)
        self.views = PipelineViews(store, self.catalog, self.history)

    def add(
        self,
        spec: PipelineSpec,
        submitter: Submitter,
        *,
        replace: bool,
        check_replaced: Callable[[Pipeline], None] = lambda _: None,
        validate_plan: PlanValidator = lambda _: None,
    ) -> Pipeline:
        """Load a pipeline and store it. One that is replaced keeps its owner, pause and history."""
        name, request = checked_label(spec.name), spec.request
        check_request(request)

        def unloaded(old: Pipeline | None) -> Pipeline:
            if not old:
                return Pipeline(
                    name=name,
                    request=request,
                    submitter=submitter,
                    created=time.time(),
                )
            if not replace:
                raise Conflict(
                    f"the pipeline {name} exists already: to change it, add --replace"
                ).about("name", "a pipeline has this name already")
            check_replaced(old)
            return structs.replace(
                old, request=request, submitter=old.submitter.given_to(submitter.team, name)
            )

        # These refuse before anything is fetched.
        names.refuse_if_taken(self._store, names.SCHEDULES, name)
        wanted = unloaded(replaced := self.catalog.get(name))
        if not replaced:
            names.refuse_if_another_teams(self._store, name, wanted.team)
        loader = Loader(self._settings, lambda plan, _: validate_plan(plan))
        commit = loader.heads(request.repo, [request.branch]).commit_of(request.branch)
        with loader.checked_out(request.repo, commit, wanted.team) as checkout:
            loaded = loader.load(wanted, checkout)
        refuse_circle(name, loaded.plan, self.catalog.seen_by(wanted.team))

        def change(old: Pipeline | None) -> Pipeline:
            new = unloaded(old)
            if not old or _branch_of(old.request) != _branch_of(request):
                return loaded.applied_to(new, time.time())
            # Going back to an earlier commit would have the later one's push seen twice.
            if old.commit not in (wanted.commit, commit):
                raise Conflict(f"the branch of {name} has moved meanwhile: ask again")
            return loaded.pushed_to(new, time.time())

        stored = self.catalog.update(name, change)
        names.confirm(self._store, names.SCHEDULES, name, undo=self.catalog.delete)
        assert stored
        return stored

    def set_paused(self, name: str, paused: bool) -> Pipeline:
        """Pause or resume a pipeline. What would have started in a pause is not caught up."""

        def change(old: Pipeline | None) -> Pipeline | None:
            if not old or old.paused == paused:
                return None
            now = time.time()
            cursors = tuple(each.restarted(now) for each in old.cursors)
            return structs.replace(
                old, paused=paused, cursors=cursors, resumed=old.resumed if paused else now
            )

        if not (stored := self.catalog.update(checked_label(name), change)):
            raise unknown(name)
        return stored

    def remove(self, name: str) -> Pipeline:
        """Remove a pipeline and its history. Its jobs stay."""
        removed = self.catalog.delete(name)
        self.history.delete(name)
        return removed

    def run(
        self, name: str, asked: RunRequest, *, user: str, key: str | None, has_room: bool
    ) -> tuple[Job, bool]:
        """Submit a job, and return it and whether it is new. The same key gives the same job."""
        pipeline = self.catalog.find(name)
        check_call(pipeline, asked.params)
        return self.jobs.call(pipeline, asked, user=user, key=key, has_room=has_room)

    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        """Queue a job for each past slot that has had none, and redo those that `rerun` means."""
        pipeline = self.catalog.find(name)
        pipelines = self.catalog.seen_by(pipeline.team)
        if not (schedule := first_schedule(pipeline, pipelines)):
            raise BadInput(f"{name} has no slots, as neither it nor an upstream has a `schedule`")
        if rerun and (failure := pipeline.load_error):
            raise Conflict(
                f"the head of {name}, {failure.commit[:12]}, doesn't load:\n{failure.message}"
            )
        period = backfill.period(Cron(schedule.cron, schedule.timezone), first, last)
        slots = backfill.limited(slots_between(pipeline, pipelines, *period))
        self.jobs.room.check(len(slots), pipeline.team, is_backfill=True)
        found = []
        for slot in slots:
            origin = slot_origin(pipeline, slot, backfill=True)
            new = self.jobs.submit_once(pipeline, slot.key, origin)
            redone = not new and self.jobs.redo(pipeline, slot.key, origin, rerun)
            state = State.QUEUED
            if not (new or redone):
                known = self.jobs.find(pipeline, slot.key) or self.history.run(name, slot.key)
                state = known.state if known else state
            found.append(
                backfill.slot_json(job_id(name, slot.key), slot.time, state, new=new, rerun=redone)
            )
        return found


def _branch_of(request: RunRequest) -> tuple[str, str | None]:
    return request.repo, request.branch
