"""Loads a job that was submitted to a server, which pins its commit."""

import contextlib
import time
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import structs

from leader.app.access.policy import AdmissionPolicy
from leader.app.jobs import create, rerun
from leader.app.jobs.rerun import ResumeChanges
from leader.bootstrap import backends
from leader.config.paths import Home, scratch_folder
from leader.config.settings import Settings
from leader.core.engine import reloading
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import Changes, ExecutionTarget
from leader.definition.load import load
from leader.definition.parsing.deadline import ShouldStop
from leader.definition.request import RunRequest
from leader.errors import BadInput, LeaderError, Unavailable
from leader.runtime.events import timestamp
from leader.runtime.persistence.owned_job import OwnedJob
from leader_executor.files import remove_tree


def load_submitted(
    settings: Settings,
    target: ExecutionTarget,
    owned: OwnedJob,
    *,
    should_stop: ShouldStop,
    warnings_about: Callable[[Plan], Collection[str]],
    current: RunRequest | None = None,
) -> Changes:
    """Return the changes that load the job or fail it. Raise `Unavailable` to have it tried again.

    `current` is what the job's pipeline or schedule asks for by now.
    """
    state, job = owned.state, owned.state.job
    with contextlib.ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder())
            of_team = settings.for_team(job.team)
            plan, bundle = _fetch(of_team, state, current, scratch, should_stop)
            if of_team.namespace != settings.namespace:
                backend = backends.open_backend(of_team, stack, job.installation)
                target = backend.target(settings.storage)
        except BadInput as error:
            return refuse(state, error)
        except Unavailable as error:
            return _retry_or_refuse(owned, error, settings.load_retry)
        # A job that has run keeps its storage, which has its logs and artifacts.
        if not job.awaits_rerun:
            job_updates.place(job, target, create.parallelism(settings))
        create.store_bundle(settings, job, plan, bundle)
    # Another replica may lead the job, and would not remove this copy.
    remove_tree(Home(settings.home, job.installation).bundles / job.slug)
    if job.awaits_rerun:
        return reloading.load_again(state, plan, time.time())
    return job_updates.mark_loaded(state, plan, time.time(), warnings_about(plan))


def refuse(state: JobState, error: LeaderError) -> Changes:
    return job_updates.refuse(state, str(error), error.exit_status, time.time())


def _fetch(
    settings: Settings,
    state: JobState,
    current: RunRequest | None,
    scratch: Path,
    should_stop: ShouldStop,
) -> tuple[Plan, Path]:
    is_rerun = state.job.awaits_rerun
    # Until the job is first loaded, its plan holds only what was asked for.
    asked = (
        ResumeChanges()
        if is_rerun
        else ResumeChanges(commit=state.plan.source.commit, params=state.plan.params)
    )
    request = current or asked.request_for(state.plan.source, None)
    asked = structs.replace(asked, params={**request.params, **asked.params})
    context = rerun.load_context_of(state, asked)
    if not is_rerun:
        context = structs.replace(context, presets=(*settings.presets(), *context.presets))
    policy = AdmissionPolicy(settings)
    policy.check_repo(request.repo)
    plan, bundle = load(request, scratch, context, settings.restrictions, should_stop)
    policy.check_plan(plan)
    if not is_rerun:
        rerun.check_until(plan, state.job.filter.until)
    return plan, bundle


def _retry_or_refuse(owned: OwnedJob, error: Unavailable, seconds: float) -> Changes:
    now = time.time()
    if (since := job_updates.note_load_failure(owned.state.job, now)) == now:
        owned.save()
    if now >= since + seconds:
        return refuse(owned.state, error)
    raise Unavailable(f"{error} (its load is tried again until {timestamp(since + seconds)})")
