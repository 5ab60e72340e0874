"""Creates a job and leads it in this process, as `leader run` does without a server."""

import contextlib
from collections.abc import Callable

from leader.app.jobs import admit, create
from leader.app.jobs.identity import JobIdentity
from leader.app.jobs.runner import JobRunner
from leader.app.jobs.session import JobSession
from leader.app.views.started import Started
from leader.bootstrap import backends
from leader.bootstrap.providers import provider_for
from leader.config.paths import scratch_folder
from leader.config.settings import Settings
from leader.definition.request import RunRequest
from leader.ports.store import Store


def run(
    settings: Settings,
    open_store: Callable[[], Store],
    runner: JobRunner,
    request: RunRequest,
    identity: JobIdentity,
) -> Started:
    """Create a job, wait until its `concurrency` admits it, and lead it to its end."""
    with contextlib.ExitStack() as stack:
        session = _create(settings, stack, open_store, runner, request, identity)
        owned = session.owned
        started = Started(owned.state.job.id, state=owned.state)
        runner.accepted(owned.state.job)
        with (
            runner.confining_faults(owned.store, owned.lease, owned.owner, owned.state.job),
            contextlib.closing(session.backend.cluster),
        ):
            if admit.wait_for_admission(runner, owned):
                runner.control(session, started)
                runner.finalize(owned)
        return started


def _create(
    settings: Settings,
    stack: contextlib.ExitStack,
    open_store: Callable[[], Store],
    runner: JobRunner,
    request: RunRequest,
    identity: JobIdentity,
) -> JobSession:
    while True:
        with scratch_folder() as scratch:
            with provider_for(settings).warming_up():
                loaded = create.load_new(settings, request, identity, scratch)
            backends.check_broker_setting(settings, runner.warn)
            # A bad job is refused before the store is opened, or even made.
            store = open_store()
            if not store.headers([identity.id_for(loaded.plan.name)]):
                return create.create(settings, stack, store, store.installation(), loaded)
        if identity.job_id:
            raise create.id_in_use(identity.job_id)
        # The definition may have used the random id, so it is loaded again with another.
        identity = JobIdentity(user=identity.user, team=identity.team, name=identity.name)
