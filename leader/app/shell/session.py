"""Opens a shell for a job's action, and removes it afterwards.

To its cluster and its transport, a shell is a job with one container, under a slug and a secret
of its own. It only reads the real job, and takes no lease, permit or lock.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from leader.app.jobs.preflight import size_job
from leader.app.jobs.session import PlanValidator, job_context
from leader.app.shell import removal, target, watchdog
from leader.app.shell.controller import ShellController, ShellLaunch
from leader.app.shell.records import ShellRecords
from leader.app.shell.request import OnFrame, ShellRequest
from leader.bootstrap import backends, stores
from leader.bootstrap.backends import Backend
from leader.config.paths import scratch_folder
from leader.config.settings import Settings, is_bucket
from leader.core.model import names
from leader.core.model.effects import CreateContainer
from leader.core.model.state import Job
from leader.core.templating.renderer import ActionRenderer
from leader.definition.load import fetch_again
from leader.errors import BadInput, LeaderError, Unavailable
from leader.ports import threads
from leader.ports.cluster import JobContext, ShellContext
from leader.ports.storage import Storage
from leader.ports.store import Store
from leader.runtime.persistence import journal
from leader.runtime.protocol.environments import Environments
from leader_executor.files import remove_tree
from leader_executor.terminal import frames

# A shell's executor and its leader give up once the other has been silent for this long.
PATIENCE_SECONDS = 30.0
GRACE_SECONDS = 2.0


class ShellSession:
    """Implements `Shell`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        job_id: str,
        request: ShellRequest,
        validate_plan: PlanValidator = lambda _: None,
        on_admitted: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Set up a shell. `on_admitted` hears what it is like, just before anything is created."""
        self._settings = settings
        self._store = store
        self._job_id = job_id
        self._request = request
        self._validate_plan = validate_plan
        self._on_admitted = on_admitted
        self._inbox = removal.Inbox()

    def send(self, frame: bytes) -> None:
        self._inbox.put(frame)

    def stop(self, reason: str) -> None:
        """Make `run` remove the container and raise this reason. Any thread may call it."""
        self._inbox.put(Unavailable(reason))

    def run(self, on_frame: OnFrame) -> int:
        with contextlib.ExitStack() as stack:
            stack.enter_context(threads.reporting_to(self._inbox.put))
            scratch = stack.enter_context(scratch_folder())
            state, _ = journal.load(self._store, self._job_id)
            found = target.find(self._settings, self._store, state, self._request, scratch)
            self._validate_plan(found.state.plan)
            backend = _open_backend(self._settings, stack, state.job)
            launch = self._prepare(found, backend, scratch)
            self._on_admitted(found.describe())
            if not self._request.command:
                on_frame(frames.NOTE + f"starting a container {found.describe()}".encode())
            context, container = launch.context, launch.effect.container
            # A function can't be pickled by its value, and a removal signs nothing.
            bare = structs.replace(context, bundle=None, key_for=str)
            clean_up = functools.partial(
                _remove_abandoned, self._settings, state.job, bare, container, scratch
            )
            call_off = stack.enter_context(watchdog.standing_by(clean_up))
            return self._lead(launch, backend, on_frame, call_off)

    def _prepare(self, found: target.Target, backend: Backend, scratch: Path) -> ShellLaunch:
        job, plan, settings = found.state.job, found.state.plan, backend.settings
        start, size = target.start_of(settings, self._store, found, size_job(backend, plan)[0])
        storage = _open_storage(self._settings, job, scratch)
        with stores.using(storage.location):
            bundle = found.bundle or storage.bundle(plan.source.digest)
        if not bundle:
            bundle = fetch_again(plan.source, scratch, None, settings.restrictions, plan.libraries)
        slug = f"shell-{names.job_slug(job.id, os.urandom(4).hex())}"
        own = structs.replace(job, slug=slug, secret=os.urandom(32).hex(), generation=1)
        has_workspace = plan.workspace is not None and not start.spec.cache
        context = structs.replace(
            job_context(own, plan, backend, bundle),
            starts_pods=start.spec.starts_pods,
            uses_artifacts=bool(start.inputs or start.spec.launcher),
            workspace=None,
            has_started=False,
            grace=GRACE_SECONDS,
            orphan_timeout=min(settings.orphan_timeout, PATIENCE_SECONDS),
            shell=ShellContext(job.slug, plan.workspace if has_workspace else None),
        )
        container = names.container_name(slug, found.name, start.attempt)
        effect = CreateContainer(container, start.spec, start.attempt, size)
        backend.transport.check()
        backend.check(context, [effect])
        start = structs.replace(start, container=container)
        environments, grant = Environments(own.secret, storage), None
        if start.spec.launcher and not backend.on_this_machine:
            grant = environments.grant(container, ActionRenderer(found.state).spec(found.name))
        return ShellLaunch(self._request, context, effect, start, storage, environments, grant)

    def _lead(
        self,
        launch: ShellLaunch,
        backend: Backend,
        on_frame: OnFrame,
        on_removed: Callable[[], None],
    ) -> int:
        records, slug = ShellRecords(self._store), launch.context.slug
        lifetime = 2 * launch.context.orphan_timeout
        renew = functools.partial(records.renew, slug, backend.transport.address, lifetime)
        renewal = _Renewal(renew, lifetime / 6)
        controller = ShellController(launch, backend, self._inbox, on_frame)
        try:
            renew()
            return controller.run()
        finally:
            problems = [controller.close(), removal.discard_queues(backend, slug)]
            renewal.close()
            if problem := "; ".join(filter(None, problems)):
                on_frame(frames.NOTE + f"`leader gc` will remove what is left: {problem}".encode())
            else:
                with contextlib.suppress(Unavailable):  # it expires
                    records.delete(slug)
            on_removed()


class _Renewal:
    """Renews a record in a thread, so that a slow store holds up no keystroke."""

    def __init__(self, renew: Callable[[], None], seconds: float) -> None:
        self._closed = threading.Event()
        self._thread = threads.JobThread("leader-shell-record", lambda: self._run(renew, seconds))
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(removal.REMOVAL_SECONDS)

    def _run(self, renew: Callable[[], None], seconds: float) -> None:
        while not self._closed.wait(seconds):
            with contextlib.suppress(Unavailable):
                renew()


def _open_backend(settings: Settings, stack: contextlib.ExitStack, job: Job) -> Backend:
    backend = backends.reopen_backend(
        settings, stack, job, canceling=False, assume_lost=False, warn=lambda _: None
    )
    there, here = job.target.cluster_id, backend.cluster_id
    if there and here and there != here and not backend.on_this_machine:
        raise BadInput(
            f"{job.id} ran on another cluster, which was used from {job.target.host}: "
            "open the shell with that cluster's settings"
        )
    return backend


def _open_storage(settings: Settings, job: Job, scratch: Path) -> Storage:
    if is_bucket(job.target.storage):
        # The home's copy of a bundle belongs to the job's leader, which removes it.
        settings = settings.with_pinned({"home": str(scratch / "home")}, fixed=("home",))
    return stores.job_storage(settings, job)


def _remove_abandoned(
    settings: Settings, job: Job, context: JobContext, container: str, scratch: Path
) -> None:
    remove_tree(scratch)
    with contextlib.ExitStack() as stack, contextlib.suppress(LeaderError):
        backend, inbox = _open_backend(settings, stack, job), removal.Inbox()
        backend.cluster.open(structs.replace(context, has_started=True), {}, inbox.put)
        problem = removal.remove_container(backend.cluster, inbox, container, None)
        if not (removal.discard_queues(backend, context.slug) or problem):
            ShellRecords(stores.open_store(settings, stack)).delete(context.slug)
