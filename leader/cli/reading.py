"""`attach`, `status` and `list`."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable

from leader.cli import keeping, summary, terminal
from leader.cli.log_source import open_logs
from leader.cli.presenting import Presentation
from leader.cli.settings import Settings
from leader.core.records import Action, JobState
from leader.definition.problems import suggest
from leader.errors import BadInput
from leader.ports.store import Store
from leader.runtime import journal, ownership
from leader.runtime.barrier import wait_at_barrier
from leader.runtime.follower import Follower
from leader.runtime.views import job_json, status_json


def attach(settings: Settings, prefix: str, presentation: Presentation) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        job_id = journal.resolve_id(store, prefix)
        follower = open_follower(settings, stack, store, job_id, presentation.wants_output)
        while True:
            presentation.show(job_id, follower.follow())
            state, _ = journal.load(store, job_id)
            if state.job.state.ended:  # or it was resumed this very moment
                return presentation.conclude(state, keeping.job_storage(settings, state.job))


def status(settings: Settings, prefix: str, *, as_json: bool) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        state, head = journal.load(store, journal.resolve_id(store, prefix))
    owner = ownership.live_owner(head.owner)
    if as_json:
        terminal.out().json(status_json(state, owner))
    else:
        summary.print_status(terminal.out(), state, owner, keeping.job_storage(settings, state.job))
    return 0


def list_jobs(settings: Settings, *, as_json: bool) -> int:
    with contextlib.ExitStack() as stack:
        heads = keeping.open_store(settings, stack).heads()
    jobs = [(journal.decode_job(head), ownership.live_owner(head.owner)) for head in heads]
    jobs.sort(key=lambda pair: pair[0].created, reverse=True)
    if as_json:
        terminal.out().json([job_json(*pair) for pair in jobs])
    elif jobs:
        summary.print_list(terminal.out(), jobs)
    else:
        terminal.note("No jobs yet. Start one with `leader run`.")
    return 0


def find_action(state: JobState, name: str) -> Action:
    if name not in state.actions:
        raise BadInput(f"{state.job.id} has no action {name!r}{suggest(name, state.actions)}")
    return state.actions[name]


def open_follower(
    settings: Settings,
    stack: contextlib.ExitStack,
    store: Store,
    job_id: str,
    wants_output: Callable[[str, int], bool],
) -> Follower:
    job, wake = wait_at_barrier(store, job_id), threading.Event()
    owner = ownership.live_owner(store.head(job_id).owner)
    source, retry_logs = open_logs(settings, job, owner, stack, wake=wake)

    def on_turn() -> None:
        if not terminal.out().has_reader():
            sys.exit(128 + signal.SIGPIPE)
        retry_logs()

    return Follower(store, job_id, source, wants_output=wants_output, wake=wake, on_turn=on_turn)
