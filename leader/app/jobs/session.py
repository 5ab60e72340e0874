"""Opens all that a leader needs for a stored job: its cluster, transport, storage and files."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from leader.app.jobs import rerun
from leader.app.jobs.preflight import PreflightResult, check_job
from leader.app.jobs.rerun import ResumeChanges
from leader.bootstrap import backends, stores
from leader.bootstrap.backends import Backend
from leader.config.settings import Settings
from leader.core.analysis.dry_run import first_containers
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import Job
from leader.core.policies.rerun_plan import RerunPlan
from leader.core.scheduling.sizing import ActionSizes
from leader.errors import BadInput, Conflict, Refused, Unavailable, Warn
from leader.ports.cluster import JobContext
from leader.ports.storage import Storage
from leader.ports.store import WorkQueue
from leader.ports.transport import JobAddress
from leader.runtime.limits import concurrency
from leader.runtime.persistence import signals
from leader.runtime.persistence.owned_job import OwnedJob
from leader_executor import wire

PlanValidator = Callable[[Plan], None]
"""Raises `Forbidden` for a plan that may not run."""


class JobSession(Struct, frozen=True, kw_only=True):
    owned: OwnedJob
    backend: Backend
    storage: Storage
    context: JobContext
    preflight: PreflightResult
    rerun_plan: RerunPlan | None = None
    precedes_resume: bool = False


class ResumeOptions(Struct, frozen=True, kw_only=True):
    assume_lost: bool = False
    repo: str | None = None
    """Says where to fetch the pinned commit from, if not from where the job did."""
    changes: ResumeChanges = ResumeChanges()
    wait_for_cleanup: bool = False
    canceling: bool = False
    precedes_resume: bool = False
    """Is true if the job is only led to its end, so that a resume with changes can follow."""
    adopted: bool = False
    """Is true if no user has asked for this resume. A unit that has ended then fails only its actions."""
    validate_plan: PlanValidator = lambda _: None

    def to_end_first(self) -> "ResumeOptions":
        return ResumeOptions(
            assume_lost=self.assume_lost, repo=self.repo, canceling=True, precedes_resume=True
        )


def job_context(job: Job, plan: Plan, backend: Backend, bundle: Path | None) -> JobContext:
    return JobContext(
        id=job.id,
        slug=job.slug,
        generation=job.generation,
        installation=job.installation,
        bundle=bundle,
        digest=plan.source.digest,
        secrets=frozenset(name for spec in plan.specs for name in spec.secrets),
        starts_pods=any(spec.starts_pods for spec in plan.specs),
        workspace=plan.workspace,
        has_started=job.started is not None,
        uses_artifacts=any(spec.artifacts or spec.launcher for spec in plan.specs),
        route=backend.transport.route(JobAddress(job.slug, job.generation)),
        key_for=functools.partial(wire.derive_key, job.secret),
        grace=backend.settings.grace_period,
        orphan_timeout=backend.settings.orphan_timeout,
        on_this_machine=backend.on_this_machine,
    )


def open_session(
    settings: Settings,
    stack: contextlib.ExitStack,
    owned: OwnedJob,
    options: ResumeOptions,
    warn: Warn,
) -> JobSession:
    """Open a session for a stored job. A job that has ended begins its next generation."""
    state, job, canceling = owned.state, owned.state.job, options.canceling
    job_updates.begin_generation(job)
    if options.wait_for_cleanup:
        job_updates.wait_for_cleanup(job)
    backend = backends.reopen_backend(
        settings, stack, job, canceling=canceling, assume_lost=options.assume_lost, warn=warn
    )
    if not options.assume_lost:
        _check_same_cluster(state, backend)
    launching = not canceling or _has_finally_to_run(owned)
    if launching:
        _check_transport(backend, canceling=canceling)
    storage = stores.job_storage(settings, job, leading=launching)
    if settings.text("storage") and settings.storage != storage.location and not canceling:
        warn(f"{job.id} keeps its storage, {storage.location}: only a new job uses another")
    rerun_plan, bundle, preflight = None, None, PreflightResult(ActionSizes({}))
    if launching:
        rerun_plan, bundle, preflight = _prepare(settings, owned, backend, storage, options)
    if rerun_plan and not canceling:
        _acquire_permit(owned, rerun_plan.plan)
    job_updates.place(
        job, backend.target(storage.location), settings.parallelism or job.parallelism
    )
    context = job_context(job, rerun_plan.plan if rerun_plan else state.plan, backend, bundle)
    owned.lease.move_to(WorkQueue.ACTIVE)
    return JobSession(
        owned=owned,
        backend=backend,
        storage=storage,
        context=context,
        preflight=preflight,
        rerun_plan=rerun_plan,
        precedes_resume=options.precedes_resume,
    )


def _check_transport(backend: Backend, *, canceling: bool) -> None:
    """Refuse a login that would keep actions from starting. A cancel waits for a broker that is down."""
    try:
        backend.transport.check()
    except Unavailable as error:
        if not canceling or isinstance(error, Refused):
            raise


def _acquire_permit(owned: OwnedJob, plan: Plan) -> None:
    """Take a concurrency permit under the new plan's limit, which a resume may have changed."""
    job = structs.replace(owned.state.job, concurrency=plan.concurrency)
    if job.concurrency and (ahead := concurrency.acquire_permit(owned.store, job, after=[])):
        raise Conflict(
            f"the concurrency of {job.id} is {job.concurrency.limit}: resume it once {ahead[0].id} has ended"
        )


def _prepare(
    settings: Settings, owned: OwnedJob, backend: Backend, storage: Storage, options: ResumeOptions
) -> tuple[RerunPlan | None, Path | None, PreflightResult]:
    state, job = owned.state, owned.state.job
    with contextlib.ExitStack() as stack, stores.using(storage.location):
        rerun_plan, bundle = rerun.prepare(
            settings, state, storage, options.changes, stack, options.repo
        )
        plan = rerun_plan.plan if rerun_plan else state.plan
        options.validate_plan(plan)
        again = rerun.to_run(state, rerun_plan)
        lenient = options.canceling or options.adopted
        preflight = check_job(owned.store, backend, job, plan, again, lenient=lenient)
        if not options.canceling:
            rerun.check_artifacts(state, rerun_plan, again, storage)
            effects = [
                e for e in first_containers(job, plan, preflight.sizes) if e.spec.name in again
            ]
            backend.check(job_context(job, plan, backend, bundle), effects)
        if not storage.bundle(plan.source.digest):
            storage.put_bundle(bundle, plan.source.digest)
        return rerun_plan, storage.bundle(plan.source.digest), preflight


def _check_same_cluster(state: JobState, backend: Backend) -> None:
    """Refuse to go on in another cluster, where running containers would look lost and run twice."""
    target = state.job.target
    started = [attempt.action for attempt in state.live_attempts() if attempt.nonce]
    known = target.cluster_id and backend.cluster_id
    if not started or not known or target.cluster_id == backend.cluster_id:
        return
    where = f"as processes on {target.host}"
    if not backend.on_this_machine:
        where = f"on another cluster, which was used from {target.host}"
    if context := target.settings.get("context"):
        where = f"on another cluster (its context on {target.host} was {context!r})"
    raise BadInput(
        f"{', '.join(started[:5])} may still run {where}. Go on there, or, if that is gone, "
        "add --assume-lost"
    )


def _has_finally_to_run(owned: OwnedJob) -> bool:
    state = owned.state
    left = any(not n.state.ended and state.spec_of(n).in_finally for n in state.actions.values())
    return left and not signals.is_forced(owned.lease, state.job)
