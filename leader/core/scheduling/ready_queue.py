"""Keeps the ready nodes in order, and holds each fan-out to its own parallelism.

An action waits here for a container. A group or a loop waits here to be opened.
"""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus
from leader.core.model.steps import Kind


class ReadyQueue:
    def __init__(self, state: JobState) -> None:
        self._state = state
        self._ready: deque[ActionStatus] = deque()
        self._unopened_by_depth: dict[int, deque[ActionStatus]] = defaultdict(deque)
        self._held_back: dict[str, deque[ActionStatus]] = defaultdict(deque)
        self._holders: set[str] = set()
        self._taken: Counter[str] = Counter()

    def add(self, node: ActionStatus) -> None:
        if node.parent and node.item is not None and self._must_wait(node):
            self._held_back[node.parent].append(node)
            return
        self.hold(node)
        if self._state.kind_of(node) is Kind.ACTION:
            self._ready.append(node)
        else:
            self._unopened_by_depth[sum(1 for _ in self._state.path_up(node))].append(node)

    def put_first(self, actions: list[ActionStatus]) -> None:
        """Put actions that `next` has returned back at the front."""
        self._ready.extendleft(reversed(actions))

    def next(self) -> ActionStatus | None:
        while self._ready:
            if not (action := self._ready.popleft()).state.ended:
                return action
        return None

    def next_to_open(self) -> ActionStatus | None:
        """Return the deepest group or loop that waits, so that what has begun is finished first."""
        while self._unopened_by_depth:
            depth = max(self._unopened_by_depth)
            node = self._unopened_by_depth[depth].popleft()
            if not self._unopened_by_depth[depth]:
                del self._unopened_by_depth[depth]
            if not node.state.ended:
                return node
        return None

    @property
    def any_ready(self) -> bool:
        return bool(self._ready)

    @property
    def any_to_open(self) -> bool:
        return bool(self._unopened_by_depth)

    def upcoming(self) -> Iterator[ActionStatus]:
        """Iterate over the waiting nodes, roughly in the order in which they will start."""
        return itertools.chain(self._ready, itertools.chain.from_iterable(self._held_back.values()))

    def hold(self, node: ActionStatus) -> None:
        is_limited = node.item is not None and self._state.spec_of(node).policy.parallelism
        if node.parent and is_limited and node.name not in self._holders:
            self._holders.add(node.name)
            self._taken[node.parent] += 1

    def release(self, node: ActionStatus) -> None:
        """Free an instance's place in its fan-out, which it doesn't keep during its backoff."""
        if not node.parent or node.name not in self._holders:
            return
        self._holders.remove(node.name)
        self._taken[node.parent] -= 1
        waiting = self._held_back[node.parent]
        while waiting and not self._is_full(node):
            if not (following := waiting.popleft()).state.ended:
                self.add(following)
        if not waiting:
            del self._held_back[node.parent]
        if not self._taken[node.parent]:
            del self._taken[node.parent]

    def _must_wait(self, instance: ActionStatus) -> bool:
        """Tell whether an instance lacks a place. One that a user restarts has kept its own."""
        return instance.name not in self._holders and self._is_full(instance)

    def _is_full(self, instance: ActionStatus) -> bool:
        limit = self._state.spec_of(instance).policy.parallelism
        return limit is not None and self._taken[instance.parent or ""] >= limit
