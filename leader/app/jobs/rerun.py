"""Loads a job again for a resume with new code or parameters, and plans what runs again."""

import contextlib
import functools
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from leader.bootstrap import stores
from leader.config.paths import scratch_folder
from leader.config.settings import Settings
from leader.core.model.formatting import first_few
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan, Source
from leader.core.model.state import ActionFilter, Intervention, Job, Verb
from leader.core.model.steps import Steps
from leader.core.policies import interventions
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import Refusal, RerunOptions, RerunPlan
from leader.definition.parsing.diagnostics import suggest
from leader.definition.request import RunRequest
from leader.errors import BadInput, Conflict
from leader.ports.storage import Storage
from leader_executor import wire

if TYPE_CHECKING:
    from leader.definition.compiler.job import LoadContext

MAX_NAMED = 20


class ResumeChanges(Struct, frozen=True, kw_only=True):
    branch: str | None = None
    reload: bool = False
    commit: str | None = None
    """Names the commit that `branch` or `reload` stood for in the preview that a user confirmed."""
    params: dict[str, str] = {}
    start_from: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    until: tuple[str, ...] = ()
    keep_complete: bool = False
    no_cache: bool = False
    user: str = ""
    """Names who asks, which is stored with the job if they change what it runs."""
    action: str = ""
    intervention: Intervention | None = None
    """Holds what is done to `action`, in place of all the other changes."""

    def __bool__(self) -> bool:
        flags = (self.skip, self.until, self.keep_complete, self.no_cache)
        return self.reopens_complete_job or any(flags)

    @property
    def reopens_complete_job(self) -> bool:
        is_new_code = self.branch is not None or self.reload
        return bool(is_new_code or self.params or self.start_from or self.only or self.intervention)

    def as_flags(self) -> str:
        """Return the branch and the flags for the audit log, without the parameters' values."""
        named = {"from": self.start_from, "only": self.only, "skip": self.skip, "until": self.until}
        words = [f"--{flag} {name}" for flag, names in named.items() for name in names]
        words += [f"-p {name}" for name in self.params]
        switches = {
            "--reload": self.reload,
            "--keep-complete": self.keep_complete,
            "--no-cache": self.no_cache,
        }
        words += [flag for flag, is_set in switches.items() if is_set]
        return " ".join(filter(None, (self.branch, *words)))

    def rerun_options(self) -> RerunOptions:
        by = Intervention(verb=Verb.SKIP, user=self.user, time=time.time()) if self.skip else None
        wanted = ActionFilter(
            until=self.until, only=self.only, skip=self.skip, skipped_by=by, no_cache=self.no_cache
        )
        return RerunOptions(
            start_from=self.start_from,
            keep_complete=self.keep_complete,
            filter=wanted,
            user=self.user,
        )

    def request_for(self, source: Source, repo: str | None) -> RunRequest:
        """Return the request that loads a job's source again, with these changes."""
        branch = source.ref if self.branch is None else self.branch
        return RunRequest(
            repo=repo or source.repo,
            branch=branch,
            commit=self.commit,
            path=source.path,
            env=source.env,
        )


def prepare(
    settings: Settings,
    state: JobState,
    storage: Storage,
    changes: ResumeChanges,
    stack: contextlib.ExitStack,
    repo: str | None,
) -> tuple[RerunPlan | None, Path]:
    """Return what runs again and the job's bundle. The first is None if the job simply goes on."""
    plan, job = state.plan, state.job
    check_loaded(job)
    # The folder is made only on use, since a leader that is killed meanwhile leaves it to `gc`.
    scratch = functools.cache(lambda: stack.enter_context(scratch_folder()))
    if changes and job.canceling and not job.state.ended:
        raise BadInput(f"{job.id} is being canceled: let that finish with `leader cancel {job.id}`")
    if changes.branch is not None or changes.reload:
        from leader.definition.load import load

        plan, bundle = load(
            changes.request_for(plan.source, repo),
            scratch(),
            load_context_of(state, changes),
            settings.restrictions,
        )
    else:
        bundle = storage.bundle(plan.source.digest) or _fetch_again(
            settings, state, scratch(), repo
        )
        if changes.params:
            from leader.definition.load import load_stored

            plan = load_stored(plan, bundle, scratch(), load_context_of(state, changes))
    if changes.intervention:
        if not job.state.ended:
            raise Conflict(f"{job.id} was resumed meanwhile: ask again")
        return plan_intervention(state, changes.action, changes.intervention), bundle
    _check_names(state, plan, changes)
    if not changes and not job.state.ended:
        return None, bundle
    try:
        return plan_rerun(state, plan, changes.rerun_options()), bundle
    except Refusal as refusal:
        raise Conflict(str(refusal)) from None


def plan_intervention(state: JobState, name: str, intervention: Intervention) -> RerunPlan:
    try:
        return interventions.plan_intervention(state, name, intervention)
    except Refusal as refusal:
        raise Conflict(str(refusal)) from None


def check_loaded(job: Job) -> None:
    if not job.loaded:
        raise BadInput(f"{job.id} has not been loaded: only a server can go on with it")


def preview(
    settings: Settings, state: JobState, changes: ResumeChanges, repo: str | None
) -> RerunPlan:
    rerun_plan = None
    if changes.reopens_complete_job or not state.job.is_finished:
        storage = stores.job_storage(settings, state.job)
        with contextlib.ExitStack() as stack, stores.using(storage.location):
            rerun_plan, _ = prepare(settings, state, storage, changes, stack, repo)
    return rerun_plan or RerunPlan(state.plan, state.job.filter)


def to_run(state: JobState, rerun_plan: RerunPlan | None) -> set[str]:
    """Return the steps that may still ask for a container."""
    rerun_plan = rerun_plan or RerunPlan(state.plan)
    steps = Steps(rerun_plan.plan)
    return {
        each.name
        for spec in steps.members_of(None)
        if rerun_plan.reruns(spec.name) or not state.actions[spec.name].state.ended
        for each in (spec, *steps.below(spec))
    }


def check_artifacts(
    state: JobState, rerun_plan: RerunPlan | None, again: set[str], storage: Storage
) -> None:
    """Refuse a resume if an action that is to run needs artifacts that this storage doesn't have."""
    rerun_plan = rerun_plan or RerunPlan(state.plan)
    steps, needed = Steps(rerun_plan.plan), set()
    for spec in (each for each in steps.members_of(None) if each.name in again):
        needed.update(steps.artifact_sources.of(spec))
        if spec.group or spec.repeat:  # what is left of it may need what it has made so far
            needed.add(spec.name)
    dropped = {*rerun_plan.reset, *rerun_plan.removed}
    kept = [
        (action, action.result.archive)
        for spec in steps.members_of(None)
        if spec.name in needed and spec.name not in dropped
        for action in state.leaves(state.actions[spec.name])
        if action.result.archive
        and state.is_tolerated(action)
        and dropped.isdisjoint(each.name for each in state.path_up(action))
    ]
    held = storage.artifacts.sizes() if kept else {}
    missing = [
        action
        for action, archive in kept
        if any(held.get(part) != size for part, size in wire.parts(archive.name, archive.size))
    ]
    if missing:
        target, names = state.job.target, first_few([each.name for each in missing], MAX_NAMED)
        raise BadInput(
            f"the artifacts of {names} are not in {storage.location}. The job kept them in "
            f"{target.storage} on {target.host}: resume it there, or make them again with "
            f"--from {missing[0].step}"
        )


def load_context_of(state: JobState, changes: ResumeChanges) -> "LoadContext":
    from leader.definition.compiler.job import LoadContext
    from leader.definition.load import stored_presets

    plan, job = state.plan, state.job
    return LoadContext(
        params=changes.params,
        kept_params={name: plan.params[name] for name in plan.given},
        presets=stored_presets(plan),
        id_for=lambda _: job.id,
        user=job.user,
        slot=job.slot,
        previous_slot=job.previous_slot,
        timezone=job.timezone,
    )


def check_until(plan: Plan, names: tuple[str, ...]) -> None:
    steps = [spec.name for spec in plan.specs]
    for name in (each for each in names if each not in steps):
        hint = ": it takes a step, with no index" if "[" in name else suggest(name, steps)
        raise BadInput(f"--until: the job has no action {name[:200]!r}{hint}").about("until")


def _check_names(state: JobState, plan: Plan, changes: ResumeChanges) -> None:
    check_until(plan, changes.until)
    specs = {spec.name: spec for spec in plan.specs}
    flags = {"--from": changes.start_from, "--only": changes.only, "--skip": changes.skip}
    for flag, name in ((flag, name) for flag, names in flags.items() for name in names):
        if name not in specs and not (name in state.actions and state.actions[name].step in specs):
            raise BadInput(f"{flag}: {state.job.id} has no action {name!r}{suggest(name, specs)}")


def _fetch_again(settings: Settings, state: JobState, scratch: Path, repo: str | None) -> Path:
    from leader.definition.load import fetch_again

    job = state.job
    try:
        return fetch_again(job.source, scratch, repo, settings.restrictions, state.plan.libraries)
    except BadInput as error:
        raise BadInput(
            f"the files of {job.id} are in {job.target.storage} on {job.target.host}, and "
            f"can't be fetched again here: {error}. Resume it there, or give --repo"
        ) from None
