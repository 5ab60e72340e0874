"""Finds the jobs that need a replica: queued ones, in their order, and those whose leader has gone.

Every replica looks, and the job's lease decides which one gets it.
"""

import contextlib
import functools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from leader.app import log
from leader.app.jobs import admit
from leader.app.jobs.runner import Work
from leader.bootstrap.providers import provider_for
from leader.config.settings import Settings
from leader.core.model.allocation import kept_from_backfills
from leader.core.model.names import for_team
from leader.core.model.state import ExecutionTarget, Job, State
from leader.errors import Damaged, NotFound, Unavailable
from leader.ports.store import JobHeader, Store, WorkQueue
from leader.runtime.limits import concurrency
from leader.runtime.persistence import signals
from leader.runtime.persistence.stored_jobs import Unreadable, read_jobs
from leader.server.scheduler.fair_share import FairShare
from leader.server.scheduler.job_threads import TaskKind
from leader.server.scheduler.runner import ServerRunner

RECHECK_SECONDS = 0.25
LISTING_SECONDS_A_JOB = 0.0001
REACH_SECONDS = 60.0
MAX_LOADING = 128
MAX_LOADING_A_REPOSITORY = 4
# At most 8 tasks of each kind start at once, to limit CPU use. A task older than 3 s is assumed to
# be blocked on I/O, and no longer counts.
STARTING_SECONDS = 3.0
MAX_STARTING = {TaskKind.LOAD: 8, TaskKind.LEAD: 8, TaskKind.UPDATE: 8}
MAX_ADOPTING = 32


class Queued(Struct):
    job: Job
    queue_position: tuple[int, float, str]
    kind: TaskKind | None
    """Says what the job needs next, if this replica can do that."""
    taken: bool
    """Is true if another process holds the job's lease."""
    read_again: float
    admitted: bool = False


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        target: ExecutionTarget,
        runner: ServerRunner,
        *,
        only_of: str | None,
    ) -> None:
        """Set up a dispatcher. With `only_of`, it takes just the jobs that this user submitted here."""
        self._only_of = only_of
        self.depth = 0
        self._settings = settings
        self._provider = provider_for(settings)
        self._store = store
        self._target = target
        self._threads = runner.threads
        self._runner = runner
        self._queue: dict[str, Queued] = {}
        self._next_listing = 0.0
        self._changed: set[str] = set()
        self._reach: dict[tuple[str | None, ...], tuple[bool, float]] = {}
        self._room: dict[TaskKind, int] = {}
        self._free = self._kept_free = 0
        self._shares = {kind: FairShare() for kind in TaskKind}
        self._loading = Counter[str]()
        self._skipped: set[str] = set()
        self._unreported: dict[str, Exception] = {}
        """Holds the errors of queued jobs whose thread was busy at the time."""

    def note_change(self, job_id: str) -> None:
        self._changed.add(job_id)

    def serve_queue(self) -> None:
        """Start what each queued job needs. This runs after every change, so it must be cheap."""
        self._read_queue()
        self._count_room()
        queued = functools.cache(lambda: [e.job for e in self._queue.values() if self._counts(e)])
        held_up, now = dict[str, frozenset[str]](), time.monotonic()
        for each in self._in_turn():
            job, kind = each.job, each.kind
            if each.read_again < now:
                self._changed.add(job.id)
            try:
                if earlier := self._unreported.pop(job.id, None):
                    self._pass_to_job(job, earlier)
                elif kind is TaskKind.LOAD:
                    self._load(job)
                elif (
                    kind is TaskKind.LEAD and job.is_backfill and not self._has_room_for_backfill()
                ):
                    continue
                elif kind is TaskKind.UPDATE:
                    self._begin(job, kind, self._runner.finalize)
                elif kind and (each.admitted or self._admit(each, queued, held_up)):
                    self._begin(job, kind, self._runner.start_or_adopt)
            except Exception as error:
                self._pass_to_job(job, error)

    def adopt(self) -> None:
        """Adopt the jobs that have no leader, even past `max-jobs`, since their actions are running."""
        ids = list(filter(self._threads.is_free, self._store.ids_in(WorkQueue.ACTIVE)))
        for job, header in read_jobs(self._store, ids, self._skip):
            try:
                if not self._threads.is_owned_by_other(header.owner) and self._is_ours(job):
                    self._adopt(job)
            except Exception as error:
                self._pass_to_job(job, error)

    def _in_turn(self) -> Iterator[Queued]:
        """Yield the whole queue, with the teams taking turns at each kind of task."""
        by_kind = {kind: defaultdict[str | None, list[Queued]](list) for kind in TaskKind}
        for each in self._queue.values():
            by_kind[each.kind or TaskKind.UPDATE][each.job.team].append(each)
        for kind, share in self._shares.items():
            share.recount(each.job.team for each in self._threads.running(kind))
            yield from share.in_turn(by_kind[kind])

    def _adopt(self, job: Job) -> None:
        work: Work
        if job.state.ended:
            kind, work = TaskKind.UPDATE, self._runner.finalize
        # If a job's leader died at the barrier, its user was told that it has not started.
        elif not job.barrier and self._may_lead(job):
            kind, work = TaskKind.LEAD, self._runner.start_or_adopt
        else:
            return
        deadline = time.monotonic() + STARTING_SECONDS
        while self._count_starting(kind) >= MAX_ADOPTING and time.monotonic() < deadline:
            time.sleep(0.01)
        self._threads.begin(job, kind, work)

    def _pass_to_job(self, job: Job, error: Exception) -> None:
        """Raise an error in the job's own thread, where it stops no other, unless it is an outage."""
        if isinstance(error, Unavailable) and not isinstance(error, Damaged):
            raise error
        work = functools.partial(self._runner.raise_for, error)
        if not (self._threads.is_free(job.id) and self._threads.begin(job, TaskKind.UPDATE, work)):
            self._unreported[job.id] = error

    def _skip(self, unreadable: Unreadable) -> None:
        if unreadable.id not in self._skipped:
            self._skipped.add(unreadable.id)
            log.warn(str(unreadable), job=unreadable.id)

    def _read_queue(self) -> None:
        """Update the queue, reading only the jobs that are new or may have changed."""
        queue, listed, now = self._queue, set[str](), time.monotonic()
        if now >= self._next_listing:
            listed = set(self._store.ids_in(WorkQueue.QUEUED))
            self._next_listing = now + RECHECK_SECONDS + len(listed) * LISTING_SECONDS_A_JOB
            for job_id in queue.keys() - listed:
                del queue[job_id]
            self._changed.update(listed - queue.keys())
            self._runner.admission.forget_all_but(listed)
        unread = [self._changed.pop() for _ in range(len(self._changed))]
        try:
            stored = read_jobs(self._store, unread, self._skip)
        except Unavailable:
            self._changed.update(unread)
            raise
        found = []
        for job, header in stored:
            try:
                found.append(self._as_queued(job, header, now))
            except Exception as error:
                self._pass_to_job(job, error)
        fresh = {e.job.id: e for e in found if e.job.state is State.QUEUED or e.job.id in listed}
        any_new = any(
            job_id not in queue or queue[job_id].queue_position != each.queue_position
            for job_id, each in fresh.items()
        )
        queue.update(fresh)
        for job_id in set(unread).difference(fresh):
            queue.pop(job_id, None)
        if any_new:
            ordered = sorted(queue.values(), key=lambda each: each.queue_position)
            self._queue = {each.job.id: each for each in ordered}
        self.depth = len(queue)

    def _as_queued(self, job: Job, header: JobHeader, now: float) -> Queued:
        taken = self._threads.is_owned_by_other(header.owner)
        queue_position = concurrency.queue_position(job)
        if taken:
            return Queued(job, queue_position, None, True, now + RECHECK_SECONDS)
        if not self._is_ours(job):
            return Queued(job, queue_position, None, False, now + 8 * RECHECK_SECONDS)
        if job.state.ended or not job.loaded:
            return Queued(
                job,
                queue_position,
                TaskKind.UPDATE if job.state.ended else TaskKind.LOAD,
                False,
                math.inf,
            )
        if job.is_queued and self._may_lead(job):
            return Queued(
                job, queue_position, TaskKind.LEAD, False, math.inf, admitted=not job.concurrency
            )
        return Queued(job, queue_position, None, False, now + 8 * RECHECK_SECONDS)

    def _counts(self, each: Queued) -> bool:
        """Tell whether a queued job counts against the `concurrency` of later ones."""
        return bool(each.taken or each.kind or each.job.submission) and not each.job.state.ended

    def _count_room(self) -> None:
        self._room = {
            kind: most - self._count_starting(kind) for kind, most in MAX_STARTING.items()
        }
        for kind, most in (
            (TaskKind.LEAD, self._settings.max_jobs),
            (TaskKind.LOAD, MAX_LOADING),
        ):
            self._room[kind] = min(self._room[kind], most - len(self._threads.running(kind)))
        most = self._settings.max_jobs
        self._kept_free = kept_from_backfills(most)
        self._free = most - len(self._threads.running(TaskKind.LEAD))
        self._loading = Counter(
            each.job.source.repo for each in self._threads.running(TaskKind.LOAD)
        )

    def _count_starting(self, kind: TaskKind) -> int:
        since = time.monotonic() - STARTING_SECONDS
        return sum(
            each.since > since and not each.begun.done() for each in self._threads.running(kind)
        )

    def _begin(self, job: Job, kind: TaskKind, work: Work) -> None:
        if self._room[kind] > 0 and self._threads.is_free(job.id):
            self._room[kind] -= 1
            self._shares[kind].note_started(job.team)
            if kind is TaskKind.LEAD:
                self._free -= 1
            self._threads.begin(job, kind, work)

    def _has_room_for_backfill(self) -> bool:
        """Tell whether a backfill may start. Without room, it takes no `concurrency` permit either."""
        return self._room[TaskKind.LEAD] > 0 and self._free > self._kept_free

    def _load(self, job: Job) -> None:
        most = MAX_LOADING_A_REPOSITORY - (1 if job.is_backfill else 0)
        has_room = self._loading[job.source.repo] < most and self._threads.is_free(job.id)
        if has_room and not self._runner.admission.is_held(job, self._queue):
            self._loading[job.source.repo] += 1
            self._begin(job, TaskKind.LOAD, self._runner.load)

    def _admit(
        self, each: Queued, queued: Callable[[], list[Job]], held_up: dict[str, frozenset[str]]
    ) -> bool:
        """Apply a job's `concurrency` even with no room, so that `skip` and `replace` act at once."""
        job, rule = each.job, each.job.concurrency
        # Behind a job that waits, only a job that has its permit already can start.
        queues = concurrency.policy_of(job) == "queue"
        group = for_team(job.team, rule.group) if rule else ""
        if rule and queues and job.id not in held_up.get(group, (job.id,)):
            return False
        coming = self._runner.admission.coming_slot(job, time.time())
        decision = concurrency.decide(self._store, job, queued(), kept_for=coming)
        for outdated in decision.replaces:
            with contextlib.suppress(NotFound):
                signals.request_cancel(self._store, outdated, force=False)
            # A job with a permit but no leader yet would see the cancel only once there is room.
            if outdated.is_queued:
                ends = concurrency.AdmissionDecision(ends=f"replaced by {job.id}")
                self._begin(
                    outdated,
                    TaskKind.UPDATE,
                    functools.partial(admit.record_decision, self._runner, ends),
                )
            elif outdated.barrier and self._may_lead(outdated):  # nobody would adopt this one
                self._begin(outdated, TaskKind.UPDATE, self._runner.start_or_adopt)
        if rule and decision.waits:
            held_up[group] = decision.ahead
        if decision.ends or (decision.waits and decision.waits != job.message):
            self._begin(
                job,
                TaskKind.UPDATE,
                functools.partial(admit.record_decision, self._runner, decision),
            )
        each.admitted = not decision.ends and not decision.waits
        return each.admitted

    def _is_ours(self, job: Job) -> bool:
        here = job.submission is not None and job.target.host == self._target.host
        return self._only_of is None or (here and job.user == self._only_of)

    def _may_lead(self, job: Job) -> bool:
        there, here = job.target, self._target
        if there.cluster != here.cluster:
            return False
        if job.awaits_server and self._provider.runs_on_this_machine:
            return True
        key = _where(there)
        if key != _where(here) and self._reach.get(key, (False, 0.0))[1] < time.monotonic():
            self._reach[key] = (False, time.monotonic() + REACH_SECONDS / 10)
            with contextlib.suppress(Unavailable):
                self._reach[key] = (
                    self._provider.is_in_reach(there),
                    time.monotonic() + REACH_SECONDS,
                )
        return key == _where(here) or self._reach[key][0]


def _where(target: ExecutionTarget) -> tuple[str | None, ...]:
    return target.cluster_id, target.settings.get("namespace") or target.home
