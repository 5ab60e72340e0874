"""Gives attempts to a job's workers, and creates and deletes the workers' containers.

A worker has one attempt at a time, and what happens to its container happens to that attempt. It
gets another only if its executor has ended the last one in the usual way. In every other case the
worker is retired, so stopping an attempt is deleting its container here too.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import structs

from leader.core.engine.presence import Presence
from leader.core.model.effects import CreateContainer, DeleteContainer
from leader.core.model.facts import (
    ContainerCreated,
    ContainerFact,
    ContainerGone,
    ContainerPhase,
    ContainerSeen,
    ContainerStatus,
    ReachabilityChanged,
)
from leader.core.model.names import worker_name
from leader.core.model.state import Attempt, Reason, Worker
from leader.core.model.transaction import Transaction
from leader.core.scheduling.timers import TimerQueue

# A worker whose actions are not ready keeps its room in the cluster for this long.
IDLE_SECONDS = 60.0
DELETED = ContainerStatus(ContainerPhase.LOST, "the container was deleted")


class WorkerTracker:
    def __init__(self, transaction: Transaction, timers: TimerQueue, presence: Presence) -> None:
        self._transaction = transaction
        self._timers = timers
        self._presence = presence
        self._workers = transaction.state.workers
        self._kept = sum(not each.retired for each in self._workers.values())
        self._latest: dict[str, Attempt] = {}
        """Holds each worker's latest attempt."""
        self._statuses: dict[str, ContainerStatus] = {}
        self._unreachable: dict[str, ReachabilityChanged] = {}
        self._busy: Counter[str] = Counter()
        """Counts the workers of each profile that have a live attempt."""
        self._idle: dict[str, dict[str, Worker]] = {}
        """Holds the other workers of each profile that are not retired, by name."""

    def adopt(self, attempts: list[Attempt]) -> None:
        """Take on the workers that earlier leaders left, given all the attempts that they have had."""
        for attempt in sorted(attempts, key=lambda each: each.ticket):
            self._latest[attempt.host] = attempt
        for name, attempt in self._latest.items():
            worker = self._workers[name]
            if not attempt.outcome:
                self._presence.expect(name, worker.uid)
                self._busy[worker.profile] += 1
            elif not worker.retired:
                self._presence.expect(name, worker.uid)
                self._mark_idle(worker)

    def has(self, container: str) -> bool:
        return container in self._workers

    def count_busy(self, profile: str) -> int:
        return self._busy[profile]

    def has_working_sibling(self, attempt: Attempt) -> bool:
        """Tell whether another worker of an attempt's profile has got its container to run."""
        profile = self._workers[attempt.host].profile
        return any(
            self._workers[name].profile == profile and status.phase is ContainerPhase.RUNNING
            for name, status in self._statuses.items()
        )

    def assign(self, attempt: Attempt, profile: str) -> None:
        """Give a new attempt to an idle worker or, if there is none, to a new one."""
        if profile in self._idle:
            worker = self._oldest_idle(profile)
            self._unmark_idle(worker)
            attempt.ticket = self._latest[worker.name].ticket + 1
        else:
            # With an image or a size for each item, every item could leave a worker behind.
            if self._idle and self._kept >= self._transaction.state.parallelism:
                self._retire(self._oldest_idle(next(iter(self._idle))))
            self._kept += 1
            name = worker_name(self._transaction.job.slug, len(self._workers) + 1)
            self._transaction.save_worker(worker := Worker(name=name, profile=profile))
            self._presence.expect(name, None)
            attempt.ticket = 1
        attempt.worker = worker.name
        self._latest[worker.name] = attempt
        self._busy[profile] += 1

    def known_facts(self, attempt: Attempt) -> Iterator[ContainerFact]:
        """Yield what is known of the container that a new attempt has been given."""
        if uid := self._workers[attempt.host].uid:
            yield ContainerCreated(attempt.container, uid)
            if status := self._statuses.get(attempt.host):
                yield ContainerSeen(attempt.container, uid, status)
        if unreachable := self._unreachable.get(attempt.host):
            yield structs.replace(unreachable, container=attempt.container)

    def create(self, attempt: Attempt, effect: CreateContainer) -> None:
        """Ask for the container of an attempt's worker, unless it has one."""
        if not self._workers[attempt.host].uid:
            self._transaction.effect(structs.replace(effect, container=attempt.host, worker=True))

    def stop(self, attempt: Attempt) -> None:
        """Delete the container of an attempt's worker, and so stop the attempt."""
        worker = self._workers[attempt.host]
        if worker.retired:  # an earlier leader may not have got as far as the deletion
            self._transaction.effect(DeleteContainer(worker.name, worker.uid))
        self._retire(worker)

    def release(self, attempt: Attempt) -> None:
        """Free the worker of an attempt that has ended, or retire it."""
        worker, outcome = self._workers[attempt.host], attempt.outcome
        self._busy[worker.profile] -= 1
        is_usual = outcome and outcome.reason in (Reason.EXIT, Reason.TIMEOUT)
        if is_usual and not worker.retired and self._is_healthy(worker):
            self._mark_idle(worker)
        else:
            self._retire(worker)
        if attempt.abandoned:
            self._presence.abandon(worker.name)

    def retire_idle(self, keep: Callable[[str], bool] = lambda _: False) -> None:
        """Retire the idle workers, except those of the profiles that `keep` accepts."""
        for profile in [each for each in self._idle if not keep(each)]:
            for worker in list(self._idle[profile].values()):
                self._retire(worker)

    def handle(self, fact: ContainerFact) -> ContainerFact:
        """Take a fact about a worker's container, and return it as one about its latest attempt."""
        worker = self._workers[fact.container]
        self._presence.handle(fact, uid=worker.uid, is_wanted=not worker.retired)
        if isinstance(fact, ContainerCreated | ContainerSeen) and not (
            worker.uid or worker.retired
        ):
            worker.uid = fact.uid
            self._transaction.save_worker(worker)
        if isinstance(fact, ReachabilityChanged) and fact.problem:
            self._unreachable[worker.name] = fact
        elif isinstance(fact, ReachabilityChanged):
            self._unreachable.pop(worker.name, None)
        attempt = self._latest[worker.name]
        if isinstance(fact, ContainerSeen):
            fact = structs.replace(fact, status=_for_attempt(fact.status))
        if isinstance(fact, ContainerSeen | ContainerGone) and worker.uid == fact.uid is not None:
            self._note_status(worker, fact.status if isinstance(fact, ContainerSeen) else DELETED)
        if attempt.outcome and not self._is_healthy(worker):
            self._retire(worker)
        return structs.replace(fact, container=attempt.container)

    def _note_status(self, worker: Worker, status: ContainerStatus) -> None:
        before = self._statuses.get(worker.name)
        # Facts may come out of order, and a container that is ending never recovers.
        if not worker.retired and not (before and _is_ending(before)):
            self._statuses[worker.name] = status

    def _is_healthy(self, worker: Worker) -> bool:
        status = self._statuses.get(worker.name)
        return not (status and (_is_ending(status) or status.phase is ContainerPhase.UNKNOWN))

    def _oldest_idle(self, profile: str) -> Worker:
        return next(iter(self._idle[profile].values()))

    def _mark_idle(self, worker: Worker) -> None:
        self._idle.setdefault(worker.profile, {})[worker.name] = worker
        self._timers.after(IDLE_SECONDS, ("idle", worker.name), lambda: self._retire(worker))

    def _unmark_idle(self, worker: Worker) -> None:
        idle = self._idle.get(worker.profile, {})
        if idle.pop(worker.name, None):
            self._timers.cancel(("idle", worker.name))
            if not idle:
                del self._idle[worker.profile]

    def _retire(self, worker: Worker) -> None:
        if worker.retired:
            return
        worker.retired = True
        self._kept -= 1
        self._transaction.save_worker(worker)
        self._unmark_idle(worker)
        self._statuses.pop(worker.name, None)
        self._presence.delete(worker.name)


def _is_ending(status: ContainerStatus) -> bool:
    return status.stopped or status.phase is ContainerPhase.TERMINATING


def _for_attempt(status: ContainerStatus) -> ContainerStatus:
    """Keep a worker's own exit code from passing for that of its attempt's command."""
    if status.phase is not ContainerPhase.EXITED or status.oom or status.was_killed:
        return status
    cause = status.detail or f"its worker ended with exit code {status.exit_code}"
    return structs.replace(status, detail=cause, gave_up=True, exit_code=status.exit_code or 1)
