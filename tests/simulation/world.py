"""The fake clock, and the one source of randomness."""

import heapq
import itertools
import random
from collections import Counter

# The chance of each fault where it can happen. A run has a random choice of them, as some
# bugs show only when other faults leave room.
FAULTS = {
    "crash": 0.02,
    "freeze": 0.01,
    "leader bug": 0.002,
    "lost store reply": 0.08,
    "lost store request": 0.05,
    "lost cluster reply": 0.15,
    "late create": 0.1,
    "full quota": 0.2,
    "unstartable": 0.1,
    "stuck start": 0.05,
    "dropped event": 0.15,
    "doubled event": 0.15,
    "reordered event": 0.2,
    "dropped message": 0.15,
    "doubled message": 0.15,
    "storage error": 0.1,
    "long delay": 0.05,
    # These are drawn once a second.
    "rival leader": 0.03,
    "partition": 0.03,
    "store outage": 0.02,
    "transport outage": 0.02,
    "broken connection": 0.05,
    "cluster outage": 0.02,
    "pod deletion": 0.08,
    "pod death": 0.05,
    "unreachable node": 0.01,
    "unit loss": 0.01,
    "cancel": 0.02,
    "forced cancel": 0.005,
    "retry": 0.15,
    "stop": 0.05,
    "mark-complete": 0.08,
}


# The faults that touch no container, and so must cost no attempt.
HARMLESS = {
    "crash", "freeze", "rival leader", "partition", "store outage", "cluster outage",
    "transport outage", "broken connection",
    "lost store reply", "lost store request", "lost cluster reply", "doubled event", "doubled message",
    "storage error", "cancel", "forced cancel", "leader bug", "retry", "stop", "mark-complete",
}  # fmt: skip


class Broken(AssertionError):
    pass


def promise(kept, what):
    if not kept:
        raise Broken(what)


class World:
    def __init__(self, seed, *, trace=None):
        self.random = random.Random(seed)
        self.now = 0.0
        self.healed = False
        self.injected = Counter()
        self._trace = trace
        permit_key = self.random.choice((0.2, 0.5, 1.0))
        self._rates = {
            name: rate for name, rate in FAULTS.items() if self.random.random() < permit_key
        }
        if self.random.random() < 0.25:
            self._rates = {name: rate for name, rate in self._rates.items() if name in HARMLESS}
        self._due = []
        self._serial = itertools.count()
        self._lanes = {}

    def note(self, *words):
        if self._trace:
            self._trace(f"{self.now:9.3f} {' '.join(map(str, words))}")

    def fault(self, name):
        assert name in FAULTS
        if self.healed or self.random.random() >= self._rates.get(name, 0):
            return False
        self.injected[name] += 1
        self.note("FAULT", name)
        return True

    def lag(self):
        return self.random.uniform(1, 12) if self.fault("long delay") else self.random.random() / 20

    def after(self, seconds, task, *arguments):
        heapq.heappush(self._due, (self.now + seconds, next(self._serial), task, arguments))

    def in_order(self, lane, task, *arguments):
        """Soon, and after all that was put in this lane before."""
        self._lanes[lane] = time = max(self.now + self.lag(), self._lanes.get(lane, 0))
        heapq.heappush(self._due, (time, next(self._serial), task, arguments))

    def run(self, until, deadline):
        while self._due and not until() and self._due[0][0] <= deadline:
            self.now, _, task, arguments = heapq.heappop(self._due)
            task(*arguments)
        return until()
