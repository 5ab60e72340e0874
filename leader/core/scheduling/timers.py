"""Runs tasks later: at a time, or once the queue of reports has been flushed."""

import heapq
from collections import deque
from collections.abc import Callable, Hashable

from leader.core.model.effects import FlushReports
from leader.core.model.transaction import Transaction

FLUSH_REPEAT_SECONDS = 2.0

Task = Callable[[], None]


class TimerQueue:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._timers: dict[Hashable, tuple[int, Task]] = {}
        self._due: list[tuple[float, int, Hashable]] = []
        self._serial = 0
        self._flushes = 0
        self._after_flush: deque[tuple[int, Task]] = deque()

    def at(self, time: float, key: Hashable, task: Task) -> None:
        """Run a task at this time, in place of any timer with the same key."""
        self._serial += 1
        self._timers[key] = (self._serial, task)
        heapq.heappush(self._due, (time, self._serial, key))
        if len(self._due) > 2 * len(self._timers) + 1000:
            self._due = [entry for entry in self._due if self._is_current(entry)]
            heapq.heapify(self._due)

    def after(self, seconds: float, key: Hashable, task: Task) -> None:
        self.at(self._transaction.now + seconds, key, task)

    def cancel(self, key: Hashable) -> bool:
        """Cancel a timer, and return whether there was one."""
        return self._timers.pop(key, None) is not None

    def after_flush(self, task: Task) -> None:
        """Run a task after all reports that were sent so far, since one could change its decision."""
        self._after_flush.append((self._flushes + 1, task))
        self.after(0, "flush", self._ask_to_flush)

    def flushed(self, number: int) -> None:
        while self._after_flush and self._after_flush[0][0] <= number:
            self._after_flush.popleft()[1]()

    def next_time(self) -> float | None:
        while self._due and not self._is_current(self._due[0]):
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else None

    def run_due(self) -> None:
        while (time := self.next_time()) is not None and time <= self._transaction.now:
            self._timers.pop(heapq.heappop(self._due)[2])[1]()

    def _is_current(self, entry: tuple[float, int, Hashable]) -> bool:
        return entry[2] in self._timers and self._timers[entry[2]][0] == entry[1]

    def _ask_to_flush(self) -> None:
        if self._after_flush:
            self._flushes += 1
            self._transaction.effect(FlushReports(self._flushes))
            self.after(FLUSH_REPEAT_SECONDS, "flush", self._ask_to_flush)
