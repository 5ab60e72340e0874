"""Loads a job that was submitted to a server, which pins its commit."""

import contextlib
import time
from pathlib import Path

from msgspec import structs

from leader.app.access.policy import AdmissionPolicy
from leader.app.alerts.channels import unknown_channels
from leader.app.jobs import create, rerun
from leader.app.jobs.rerun import ResumeChanges
from leader.config.paths import Home, scratch_folder
from leader.config.settings import Settings
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import Changes, ExecutionTarget
from leader.definition.load import load
from leader.definition.parsing.deadline import ShouldStop
from leader.errors import BadInput, LeaderError, Unavailable
from leader.runtime.events import timestamp
from leader.runtime.persistence.owned_job import OwnedJob
from leader_executor.files import remove_tree


def load_submitted(
    settings: Settings,
    policy: AdmissionPolicy,
    target: ExecutionTarget,
    owned: OwnedJob,
    *,
    should_stop: ShouldStop,
) -> Changes:
    """Return the changes that load the job or fail it. Raise `Unavailable` to have it tried again."""
    state, job = owned.state, owned.state.job
    with contextlib.ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder())
            plan, bundle = _fetch(settings, policy, state, scratch, should_stop)
        except BadInput as error:
            return refuse(state, error)
        except Unavailable as error:
            return _retry_or_refuse(owned, error, settings.load_retry)
        job_updates.place(job, target, create.parallelism(settings))
        create.store_bundle(settings, job, plan, bundle)
    # Another replica may lead the job, and would not remove this copy.
    remove_tree(Home(settings.home, job.installation).bundles / job.slug)
    return job_updates.mark_loaded(
        state, plan, time.time(), unknown_channels(settings, plan.notify)
    )


def refuse(state: JobState, error: LeaderError) -> Changes:
    return job_updates.refuse(state, str(error), error.exit_status, time.time())


def _fetch(
    settings: Settings,
    policy: AdmissionPolicy,
    state: JobState,
    scratch: Path,
    should_stop: ShouldStop,
) -> tuple[Plan, Path]:
    # Until the job is loaded, its plan holds only what was asked for.
    asked = ResumeChanges(commit=state.plan.source.commit, params=state.plan.params)
    request, context = (
        asked.request_for(state.plan.source, None),
        rerun.load_context_of(state, asked),
    )
    presets = (*settings.presets(), *context.presets)
    context = structs.replace(context, presets=presets, timezone=state.job.timezone)
    policy.check_repo(request.repo)
    plan, bundle = load(request, scratch, context, settings.restrictions, should_stop)
    policy.check_plan(plan)
    rerun.check_until(plan, state.job.filter.until)
    return plan, bundle


def _retry_or_refuse(owned: OwnedJob, error: Unavailable, seconds: float) -> Changes:
    now = time.time()
    if (since := job_updates.note_load_failure(owned.state.job, now)) == now:
        owned.save()
    if now >= since + seconds:
        return refuse(owned.state, error)
    raise Unavailable(f"{error} (its load is tried again until {timestamp(since + seconds)})")
