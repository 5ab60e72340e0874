"""Holds a server's queue to `max-queue`, without letting one team shut the others out of it."""

import threading

from leader.config.settings import Settings
from leader.errors import Busy
from leader.ports.store import Store, WorkQueue
from leader.runtime.persistence.stored_jobs import read_jobs


class QueueRoom:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._limit = settings.max_queue
        # The jobs of no team have a share too.
        self._share = max(self._limit // (len(settings.teams) + 1), 1) if settings.teams else 0
        self._lock = threading.Lock()
        self._team_of: dict[str, str | None] = {}

    def check(self, jobs: int, team: str | None, *, is_backfill: bool = False) -> int:
        """Return how many more jobs a team may queue, or raise `Busy` if that is fewer than `jobs`."""
        if (room := self.left_for(team, is_backfill=is_backfill)) < jobs:
            raise Busy(f"the queue has no room for {jobs} more: max-queue is {self._limit}")
        return room

    def left_for(self, team: str | None, *, is_backfill: bool = False) -> int:
        """Return how many more jobs a team may queue. It has its share even in a full queue."""
        ids = self._store.ids_in(WorkQueue.QUEUED)
        limit, share = self._limit, self._share
        # A backfill leaves a tenth free, for the slots that are to come.
        if is_backfill:
            limit, share = limit - limit // 10, share - share // 10
        if (free := max(limit - len(ids), 0)) >= share:
            return free
        with self._lock:
            known = {each: self._team_of[each] for each in ids if each in self._team_of}
            new = read_jobs(self._store, [each for each in ids if each not in known])
            self._team_of = known | {job.id: job.team for job, _ in new}
            return max(free, share - list(self._team_of.values()).count(team))
