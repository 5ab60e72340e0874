"""Finds the jobs that need a replica: those in the queue, oldest first, and those whose leader has gone.

Every replica looks, and the job's lease decides which one gets it.
"""

import contextlib
import functools
import math
import time
from collections import Counter

from msgspec import Struct

from leader.assembly import wiring
from leader.assembly.settings import Settings
from leader.core.records import Job, Placement
from leader.errors import NotFound, Unavailable
from leader.ports.store import Shelf, Store
from leader.runtime import admission, journal, notes
from leader.service.conduct import Conduct
from leader.service.crew import Crew, Task, Work

RECHECK_SECONDS = 0.25
REACH_SECONDS = 60.0
MAX_LOADING = 128
MAX_LOADING_A_REPOSITORY = 4
# These bound what competes for the processor. One that takes longer waits for something else.
BRISK_SECONDS = 3.0
MAX_BRISK = {Task.LOAD: 8, Task.LEAD: 8, Task.NOTE: 8}
MAX_ADOPTING = 32


class Queued(Struct):
    job: Job
    taken: bool
    """Another process has it just now."""
    read_again: float
    admitted: bool = False


class Dispatcher:
    def __init__(
        self, settings: Settings, store: Store, placement: Placement, crew: Crew, conduct: Conduct
    ) -> None:
        self.depth = 0
        self._settings = settings
        self._store = store
        self._placement = placement
        self._crew = crew
        self._conduct = conduct
        self._queue: dict[str, Queued] = {}
        self._changed: set[str] = set()
        self._reach: dict[tuple[str | None, ...], tuple[bool, float]] = {}
        self._room: dict[Task, int] = {}
        self._loading = Counter[str]()

    def note_change(self, job_id: str) -> None:
        self._changed.add(job_id)

    def serve_queue(self) -> None:
        queue = self._read_queue()
        self._count_room()
        line = [each.job for each in queue if self._counts(each)]
        held_up: set[str] = set()
        for each in queue:
            job = each.job
            if each.taken or not self._crew.is_free(job.id):
                continue
            if job.state.ended:
                self._begin(job, Task.NOTE, self._conduct.put_away)
            elif not job.loaded:
                self._load(job)
            elif job.barrier or not self._may_lead(job):
                each.read_again = min(each.read_again, time.monotonic() + RECHECK_SECONDS * 8)
            elif each.admitted or self._admit(each, line, held_up):
                self._begin(job, Task.LEAD, self._conduct.lead)

    def adopt(self) -> None:
        """Whatever `max-jobs` says, as their actions are running."""
        ids = list(filter(self._crew.is_free, self._store.shelved(Shelf.ACTIVE)))
        for head in self._store.heads(ids) if ids else ():
            if self._crew.is_anothers(head.owner):
                continue
            job, deadline = journal.decode_job(head), time.monotonic() + BRISK_SECONDS
            task, work = (
                (Task.NOTE, self._conduct.put_away)
                if job.state.ended
                else (Task.LEAD, self._conduct.lead)
            )
            # One whose leader died at the barrier was told to its user as not started.
            if job.state.ended or (not job.barrier and self._may_lead(job)):
                while self._brisk(task) >= MAX_ADOPTING and time.monotonic() < deadline:
                    time.sleep(0.01)
                self._crew.begin(job, task, work)

    def _read_queue(self) -> list[Queued]:
        """Only a job that is new here, or that someone has had in hand, is read."""
        changed = {self._changed.pop() for _ in range(len(self._changed))}
        for job_id in changed:
            self._queue.pop(job_id, None)
        ids, now, known = self._store.shelved(Shelf.QUEUED), time.monotonic(), self._queue
        self._queue = {i: known[i] for i in ids if i in known and known[i].read_again > now}
        unread = [job_id for job_id in ids if job_id not in self._queue]
        for head in self._store.heads(unread) if unread else ():
            job, taken = journal.decode_job(head), self._crew.is_anothers(head.owner)
            self._queue[job.id] = Queued(job, taken, now + RECHECK_SECONDS if taken else math.inf)
        self.depth = len(ids)
        return sorted(self._queue.values(), key=lambda each: admission.seniority(each.job))

    def _counts(self, each: Queued) -> bool:
        """Whether later jobs must reckon with it."""
        job = each.job
        will_start = each.taken or job.submission or (job.in_line and self._may_lead(job))
        return bool(will_start) and not job.state.ended

    def _count_room(self) -> None:
        self._room = {task: most - self._brisk(task) for task, most in MAX_BRISK.items()}
        for task, most in ((Task.LEAD, self._settings["max-jobs"]), (Task.LOAD, MAX_LOADING)):
            self._room[task] = min(self._room[task], most - len(self._crew.hands(task)))
        self._loading = Counter(hand.job.source.repo for hand in self._crew.hands(Task.LOAD))

    def _brisk(self, task: Task) -> int:
        since = time.monotonic() - BRISK_SECONDS
        return sum(hand.since > since and not hand.begun.done() for hand in self._crew.hands(task))

    def _begin(self, job: Job, task: Task, work: Work) -> None:
        if self._room[task] > 0:
            self._room[task] -= 1
            self._crew.begin(job, task, work)

    def _load(self, job: Job) -> None:
        if self._loading[job.source.repo] < MAX_LOADING_A_REPOSITORY:
            self._loading[job.source.repo] += 1
            self._begin(job, Task.LOAD, self._conduct.load)

    def _admit(self, each: Queued, line: list[Job], held_up: set[str]) -> bool:
        """Whether or not there is room, so that `skip` and `replace` take effect at once."""
        job, rule = each.job, each.job.concurrency
        if rule and rule.policy == "queue" and rule.group in held_up:
            return False
        verdict = admission.decide(self._store, job, line)
        for outdated in verdict.replaces:
            with contextlib.suppress(NotFound):
                notes.request_cancel(self._store, outdated, force=False)
            # One that has its place but no leader yet would see that only once there is room.
            if outdated.in_line:
                ends = admission.Verdict(ends=f"replaced by {job.id}")
                self._begin(outdated, Task.NOTE, functools.partial(self._conduct.settle, ends))
        if rule and verdict.waits:
            held_up.add(rule.group)
        if verdict.ends or (verdict.waits and verdict.waits != job.message):
            self._begin(job, Task.NOTE, functools.partial(self._conduct.settle, verdict))
        each.admitted = not verdict.ends and not verdict.waits
        return each.admitted

    def _may_lead(self, job: Job) -> bool:
        there, here = job.placement, self._placement
        if there.settings["cluster"] != here.settings["cluster"]:
            return False
        if job.awaits_server and here.settings["cluster"] == "local":
            return True
        key = _where(there)
        if key != _where(here) and self._reach.get(key, (False, 0.0))[1] < time.monotonic():
            self._reach[key] = (False, time.monotonic() + REACH_SECONDS / 10)
            with contextlib.suppress(Unavailable):
                self._reach[key] = (
                    wiring.is_in_reach(self._settings, there),
                    time.monotonic() + REACH_SECONDS,
                )
        return key == _where(here) or self._reach[key][0]


def _where(placement: Placement) -> tuple[str | None, ...]:
    return placement.cluster_id, placement.settings.get("namespace") or placement.home
