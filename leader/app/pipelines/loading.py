"""Loads pipelines at a commit, and checks what only a pipeline can get wrong."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import structs

from leader.app.pipelines.record import Pipeline, Push
from leader.app.pipelines.slots import circle_through
from leader.config.paths import scratch_folder
from leader.config.settings import Settings
from leader.core.model.plan import Plan
from leader.definition.compiler.job import LoadContext
from leader.definition.load import load
from leader.definition.parsing import deadline, file_errors
from leader.definition.parsing.deadline import ShouldStop
from leader.definition.source import watched_paths
from leader.definition.source.checkout import Checkout
from leader.definition.source.git_fetch import Heads
from leader.definition.source.resolve import repository_of
from leader.errors import BadInput

MAX_RECORD_BYTES = 200 * 1024
# Only a full queue makes pushes wait. The latest are then kept.
MAX_PUSHES = 100


class Loaded(NamedTuple):
    plan: Plan
    commit: str
    paths_digest: str

    def applied_to(self, pipeline: Pipeline, now: float) -> Pipeline:
        return pipeline.with_plan(self.plan, self.commit, self.paths_digest, now)

    def pushed_to(self, old: Pipeline, now: float) -> Pipeline:
        """Return the pipeline with this commit in force, and with its push if that starts a job."""
        new, push = self.applied_to(old, now), self.plan.triggers.push
        if not push or old.paused or new.commit == old.commit:
            return new
        if push.paths and new.paths_digest == old.paths_digest:
            return new
        pushes = (*old.pushes, Push(commit=new.commit, before=old.commit, time=now))
        return structs.replace(new, pushes=pushes[-MAX_PUSHES:])


class Loader:
    def __init__(
        self,
        settings: Settings,
        validate_plan: Callable[[Plan, str | None], None],
        should_stop: ShouldStop | None = None,
    ) -> None:
        """Set up loading. `validate_plan` also gets the pipeline's team."""
        self._settings = settings
        self._validate_plan = validate_plan
        self._should_stop = should_stop

    def heads(self, repo: str, branches: Iterable[str | None]) -> Heads:
        with scratch_folder() as scratch, deadline.limited(self._should_stop):
            return Heads(repository_of(repo), branches, scratch)

    @contextlib.contextmanager
    def checked_out(self, repo: str, commit: str, team: str | None) -> Iterator[Checkout]:
        """Fetch a commit once, for all of a team's pipelines that are in it."""
        with scratch_folder() as scratch:
            top, allowed = scratch.resolve() / "checkout", self._settings_for(team).allowed_repos
            with deadline.limited(self._should_stop), file_errors.explained():
                checkout = Checkout(repository_of(repo), commit, top, allowed)
            yield checkout

    def load(self, pipeline: Pipeline, checkout: Checkout) -> Loaded:
        request, now = structs.replace(pipeline.request, commit=checkout.commit), time.time()
        context = LoadContext(
            params=request.params,
            to_run=False,
            presets=(*self._settings.presets(), *request.presets()),
            user=pipeline.owner,
            slot=now,
            # A slot's job has a previous slot, and its expressions may count on that.
            previous_slot=now,
        )
        restrictions = self._settings_for(pipeline.team).restrictions
        with scratch_folder() as scratch:
            plan, _ = load(request, scratch, context, restrictions, self._should_stop, checkout)
        self._validate_plan(plan, pipeline.team)
        _check_required(plan, request.params)
        if len(msgspec.json.encode((plan.triggers, plan.declared))) > MAX_RECORD_BYTES:
            raise BadInput(
                f"a pipeline's `on` and `params` can't pass {MAX_RECORD_BYTES // 1024} KiB together"
            )
        push = plan.triggers.push
        digest = watched_paths.digest(checkout, push.paths) if push and push.paths else ""
        return Loaded(plan, checkout.commit, digest)

    def _settings_for(self, team: str | None) -> Settings:
        # A command may lack the server's teams. A server's validation refuses a team that it lacks.
        return self._settings.for_team(team if team in self._settings.teams else None)


def refuse_circle(name: str, plan: Plan, pipelines: Mapping[str, Pipeline]) -> None:
    if circle := circle_through(name, plan.triggers.upstream, pipelines):
        raise BadInput(f"after: a circle: {' runs after '.join(circle)}")


def _check_required(plan: Plan, given: Mapping[str, str]) -> None:
    """Refuse a trigger all of whose jobs would fail for want of a parameter."""
    on = plan.triggers
    from_upstream = on.after.params if on.after else {}
    kinds = [("schedule", {**each.params, **from_upstream}) for each in on.schedules]
    if on.after and not on.schedules:
        kinds.append(("after", from_upstream))
    if on.push:
        kinds.append(("push", on.push.params))
    for kind, params in kinds:
        for param in plan.declared:
            if param.required and param.name not in params and param.name not in given:
                raise BadInput(
                    f"on.{kind} gives the required parameter {param.name} no value: add it to the "
                    "`params` there, or give it a default"
                )
