"""Answers questions about jobs and stores approvals, none of which needs a job's lease."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from leader.app.access.approvers import waits_for, without_server
from leader.app.queries import logs
from leader.app.queries.indexed_jobs import entries_in, read_entries
from leader.app.queries.job_filter import Filter
from leader.app.views.jobs import job_json
from leader.bootstrap import stores
from leader.bootstrap.log_source import open_logs
from leader.config.paths import user_name
from leader.config.settings import Settings
from leader.core.model.job_state import JobState
from leader.core.model.state import Attempt, Event, Job, State
from leader.errors import Warn
from leader.ports.store import Owner, Store
from leader.runtime.events import Json
from leader.runtime.persistence import journal, ownership
from leader.runtime.persistence.job_reader import JobReader
from leader.runtime.persistence.pending_signals import PendingSignals, read_pending_signals
from leader.runtime.persistence.startup_barrier import wait_at_barrier
from leader.runtime.persistence.stored_jobs import JOBS_PER_READ, Unreadable, read_jobs
from leader.runtime.watch.follower import Follower, Item

if TYPE_CHECKING:
    from leader.app.queries.artifacts import ArtifactRef

POLL_SECONDS = 0.1

OnPoll = Callable[[], None]
"""Is called often while a job is followed, and may raise an error to end that."""


def once_loaded(
    load: Callable[[str], tuple[JobState, Owner | None]], state: JobState, on_poll: OnPoll
) -> JobState:
    """Wait until a submitted job has its actions, or has ended without them."""
    while not (state.job.loaded or state.job.state.ended):
        on_poll()
        time.sleep(POLL_SECONDS)
        state, _ = load(state.job.id)
    return state


def until_ended(
    header: Callable[[str], tuple[Job, Owner | None]], job: Job
) -> Iterator[tuple[Job, Owner | None]]:
    """Yield a job's record and its leader at intervals, until this generation has ended."""
    while True:
        current, owner = header(job.id)
        if current.state.ended or current.generation != job.generation:
            return
        yield current, owner
        time.sleep(POLL_SECONDS)


class JobQueries:
    """Implements the methods of `JobsApi` that need no leader, for the commands and the routes."""

    def __init__(self, settings: Settings, open_store: Callable[[], Store], warn: Warn) -> None:
        self._settings = settings
        self._open_store = open_store
        self._warn = warn

    @functools.cached_property
    def _store(self) -> Store:
        return self._open_store()

    def header(self, prefix: str) -> tuple[Job, Owner | None]:
        header = self._store.header(journal.resolve_id(self._store, prefix))
        return journal.decode_job(header), ownership.live_owner(header.owner)

    def load(self, prefix: str) -> tuple[JobState, Owner | None]:
        job_id = journal.resolve_id(self._store, prefix)
        header = self._store.header(job_id)
        return JobReader(self._store, job_id).read(header), ownership.live_owner(header.owner)

    def listed(self, wanted: Filter) -> Iterator[Json]:
        def warn(unreadable: Unreadable) -> None:
            self._warn(str(unreadable))

        caller = without_server(user_name())
        read_jobs(self._store, self._store.index.catch_up(), warn)
        entries = filter(wanted.may_match, entries_in(self._store, wanted.period))
        while some := list(itertools.islice(entries, JOBS_PER_READ)):
            for job, header in read_entries(self._store, some, warn):
                shown = self.pending_signals(job).shown_in_job(job) if wanted.matches(job) else None
                if not (shown and wanted.matches(shown)):
                    continue
                if not wanted.waiting or waits_for(caller, shown, wanted.waiting_for):
                    yield dict(job_json(shown, ownership.live_owner(header.owner)))

    def matching(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        ids = sorted(itertools.islice(self._store.ids(prefix), limit))
        return [(job.id, job.state) for job, _ in read_jobs(self._store, ids)]

    def pending_signals(self, job: Job) -> PendingSignals:
        return read_pending_signals(self._store, job)

    def events(self, job_id: str, *, output: bool, after: int, on_poll: OnPoll) -> Iterator[Item]:
        return self._follow(job_id, lambda *_: output, after, on_poll)

    def logs(
        self, state: JobState, action: str | None, attempt: int | None, on_poll: OnPoll | None
    ) -> Iterator[Item]:
        if on_poll and (wanted := logs.to_follow(state, action, attempt)):
            return logs.followed(self._follow(state.job.id, wanted, 0, on_poll), state, action)
        return self._stored(state, logs.chosen_attempts(state, action, attempt))

    def tail(self, job: Job, attempt: Attempt) -> bytes:
        return logs.tail(stores.job_storage(self._settings, job), attempt)

    def archive(self, job: Job, artifact: "ArtifactRef", start: int) -> Iterator[bytes]:
        from leader.app.queries.artifacts import stored_bytes

        return stored_bytes(job, stores.job_storage(self._settings, job), artifact, start)

    def _stored(self, state: JobState, attempts: list[Attempt]) -> Iterator[Item]:
        owner = ownership.live_owner(self._store.header(state.job.id).owner)
        with contextlib.ExitStack() as stack, stores.using(state.job.target.storage):
            source, _ = open_logs(
                self._settings, state.job, owner, stack, wake=None, warn=self._warn
            )
            yield from logs.stored(source, attempts, state, led=owner is not None)

    def _follow(
        self, job_id: str, wanted: Callable[[str, int], bool], after: int, on_poll: OnPoll
    ) -> Iterator[Item]:
        follower = None
        # A queued job has no broker yet, and may yet get another storage.
        while not follower or not follower.state.ended:
            job, wake = wait_at_barrier(self._store, job_id), threading.Event()
            owner = ownership.live_owner(self._store.header(job_id).owner)
            with contextlib.ExitStack() as stack, stores.using(job.target.storage):
                source, retry = open_logs(
                    self._settings, job, owner, stack, wake=wake, warn=self._warn
                )
                follower = Follower(
                    self._store,
                    job_id,
                    source,
                    wants_output=wanted,
                    wake=wake,
                    on_poll=_both(on_poll, retry),
                )
                follower.after = after
                for item in follower.follow():
                    yield item
                    if isinstance(item, Event):
                        after = item.seq
                        if job.is_queued and item.kind == "job" and item.state == State.RUNNING:
                            follower = None
                            break


def _both(first: OnPoll, second: OnPoll) -> OnPoll:
    def call() -> None:
        first()
        second()

    return call
