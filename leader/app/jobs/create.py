"""Turns a request into a stored job. `leader run` does all of it at once, and a server in two steps."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from msgspec import Struct

from leader.app.jobs.identity import JobIdentity
from leader.app.jobs.preflight import check_job, size_job
from leader.app.jobs.rerun import check_until
from leader.app.jobs.session import JobSession, PlanValidator, job_context
from leader.bootstrap import backends, stores
from leader.bootstrap.providers import provider_for
from leader.config.paths import scratch_folder
from leader.config.settings import Settings
from leader.core.analysis.dry_run import as_workers, first_containers, planned_containers
from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.plan import Plan
from leader.core.model.state import Changes, ExecutionTarget, Job
from leader.core.model.steps import Steps
from leader.core.policies import filters
from leader.definition.compiler.job import LoadContext
from leader.definition.load import load
from leader.definition.request import RunRequest
from leader.errors import BadInput
from leader.ports.storage import Storage
from leader.ports.store import JobExists, Store, WorkQueue
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.owned_job import OwnedJob

LATE_KEYS = (
    "decides its `resources` or `pod` at run time: a part that needs an action's result is shown "
    "with its default, or left out"
)


class LoadedJob(Struct, frozen=True):
    """Holds a new job that is loaded, but is neither checked against a cluster nor stored."""

    identity: JobIdentity
    slot: float
    plan: Plan
    bundle: Path
    request: RunRequest


def load_context_for(settings: Settings, request: RunRequest, identity: JobIdentity) -> LoadContext:
    """Return what a new job's definition is loaded with."""
    return LoadContext(
        params=request.params,
        presets=(*settings.presets(), *request.presets()),
        id_for=identity.id_for,
        user=identity.user,
        slot=time.time(),
    )


def load_new(
    settings: Settings, request: RunRequest, identity: JobIdentity, scratch: Path
) -> LoadedJob:
    """Fetch and check a new job's definition. Its bundle is written in `scratch`."""
    context = load_context_for(settings, request, identity)
    plan, bundle = load(request, scratch, context, settings.restrictions)
    check_until(plan, request.until)
    return LoadedJob(identity, context.slot, plan, bundle, request)


def parallelism(settings: Settings) -> int:
    return settings.parallelism or provider_for(settings).default_parallelism


def new_job(
    settings: Settings,
    installation: str,
    target: ExecutionTarget,
    plan: Plan,
    identity: JobIdentity,
    slot: float,
) -> Job:
    """Return the record of a job that is not stored yet."""
    return Job(
        id=identity.id_for(plan.name),
        slug=identity.slug_for(plan.name),
        installation=installation,
        name=identity.name or plan.name,
        user=identity.user,
        team=identity.team,
        secret=os.urandom(32).hex(),
        source=plan.source,
        target=target,
        parallelism=parallelism(settings),
        created=time.time(),
        slot=slot,
        params=plan.params,
        concurrency=plan.concurrency,
        priority=plan.priority,
    )


def id_in_use(job_id: str) -> JobExists:
    return JobExists(f"the id {job_id!r} is in use: to go on with that job, use `leader resume`")


def store_bundle(settings: Settings, job: Job, plan: Plan, bundle: Path) -> Storage:
    """Put a job's files in its storage, and return that storage."""
    storage = stores.job_storage(settings, job, leading=True)
    with stores.using(storage.location):
        storage.put_bundle(bundle, plan.source.digest)
    return storage


def store_record(
    settings: Settings, store: Store, job: Job, plan: Plan, queue: WorkQueue
) -> OwnedJob:
    """Store a new job with this process as its owner, or raise `JobExists`."""
    me = ownership.this_process(settings.session_timeout)
    entry = journal.encode_changes(Changes(plan=plan))
    lease = store.create(job.id, entry, journal.encode_job(job), me, queue)
    return OwnedJob(store, lease, me, JobState(job, plan), len(entry))


def create(
    settings: Settings,
    stack: contextlib.ExitStack,
    store: Store,
    installation: str,
    loaded: LoadedJob,
) -> JobSession:
    """Check all that can be checked, and only then store the job. `stack` releases its lease."""
    plan = loaded.plan
    backend = backends.open_backend(settings, stack, installation)
    backend.transport.check()
    target = backend.target(settings.storage)
    job = new_job(settings, installation, target, plan, loaded.identity, loaded.slot)
    job_updates.set_filter(job, loaded.request.filter)
    job_updates.set_priority(job, loaded.request.priority)
    if loaded.request.wait_for_cleanup:
        job_updates.wait_for_cleanup(job)
    preflight = check_job(store, backend, job, plan, {spec.name for spec in plan.specs})
    containers = first_containers(job, plan, preflight.sizes)
    backend.check(job_context(job, plan, backend, loaded.bundle), containers)
    storage = store_bundle(settings, job, plan, loaded.bundle)
    try:
        queue = WorkQueue.QUEUED if job.concurrency else WorkQueue.ACTIVE
        owned = store_record(settings, store, job, plan, queue)
    except BadInput:
        storage.discard()
        raise
    stack.callback(owned.lease.release)
    context = job_context(job, plan, backend, storage.bundle(plan.source.digest))
    return JobSession(
        owned=owned, backend=backend, storage=storage, context=context, preflight=preflight
    )


def dry_run(
    settings: Settings,
    request: RunRequest,
    identity: JobIdentity,
    validate_plan: PlanValidator = lambda _: None,
) -> dict[str, Any]:
    """Return the `requests` that would be sent to the cluster, and the `warnings`. It needs no store."""
    with contextlib.ExitStack() as stack:
        loaded = load_new(settings, request, identity, stack.enter_context(scratch_folder()))
        validate_plan(plan := loaded.plan)
        backend = backends.open_backend(settings, stack, "dry-run")
        target = backend.target(settings.storage)
        job = new_job(settings, "dry-run", target, plan, identity, loaded.slot)
        job_updates.set_filter(job, request.filter)
        context = job_context(job, plan, backend, loaded.bundle)
        sizes, warnings = size_job(backend, plan)
        backend.check(context, first_containers(job, plan, sizes))
        warnings += [(s.name, f"would run in the unit {s.unit}") for s in plan.specs if s.unit]
        own = (each for each in planned_containers(job, plan, sizes) if not each.spec.unit)
        containers = list(as_workers(JobState(job, plan), sizes, own))
        warnings += [
            (each.name, LATE_KEYS)
            for each in plan.specs
            if each.late and (each.late.resources or each.late.patches)
        ]
        if limits := filters.describe(Steps(plan), job.filter):
            warnings.append(("the job", limits))
        return {
            "requests": [backend.cluster.describe(context, each) for each in containers],
            "warnings": [f"{action} {warning}" for action, warning in warnings],
        }
