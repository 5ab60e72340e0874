"""Starts containers ahead of their actions' turns, and takes them away where they are in the way.

Such a container waits for its go like any other, and becomes an attempt only when its turn comes.
"""

from collections import deque
from collections.abc import Callable

from leader.core import graph
from leader.core.containers import Containers
from leader.core.plan import Size, Step
from leader.core.records import Action, Attempt, JobState, Outcome, Reason, State

SMALL = Size(millicores=500, memory=2**30)
# For one running action. Each further one adds a container, up to the most.
LOOK_AHEAD = 4
MAX_STANDING_BY = 32
UNWANTED = Outcome(Reason.CANCELED, "it is not needed now")


def is_wanted(step: Step, size: Size) -> bool:
    if step.spark_submit is not None or step.for_each is not None:
        return False
    if not step.argv or step.approval or step.handles or step.final:
        return False
    if step.policy.prestart is not None:
        return step.policy.prestart > 0
    small = size.millicores <= SMALL.millicores and size.memory <= SMALL.memory and not size.gpus
    return small and not (step.when or step.cache or step.starts_pods)


class Prestarts:
    def __init__(
        self,
        state: JobState,
        containers: Containers,
        successors: dict[str, list[str]],
        size_of: Callable[[Action], Size],
    ) -> None:
        self._state = state
        self._containers = containers
        self._successors = successors
        self._size_of = size_of
        self._look_ahead = LOOK_AHEAD
        self._under_way: set[str] = set()
        # How many of each step's predecessors have neither a container nor a result.
        self._lacking = {name: len(graph.predecessors(step)) for name, step in state.steps.items()}
        self._candidates: deque[str] = deque()

    def adopt(self) -> None:
        for name in self._state.steps:
            if self._state.actions[name].state.ended or self._containers.of_action(name):
                self.under_way(name)
        for name in list(self._containers.standing_by):
            self.under_way(name)

    def under_way(self, name: str) -> None:
        new = name not in self._under_way
        self._under_way.add(name)
        for successor in self._successors[name]:
            self._lacking[successor] -= new
            if not self._lacking[successor] and successor not in self._under_way:
                self._candidates.append(successor)

    def turn_came(self, name: str) -> None:
        """The look-ahead grows back while actions have to wait for their containers."""
        lifecycle = self._containers.standing_by.get(name)
        if lifecycle and not lifecycle.at_the_gate:
            self._look_ahead = min(self._look_ahead + 1, LOOK_AHEAD)

    def settled(self, name: str) -> None:
        if lifecycle := self._containers.standing_by.get(name):
            lifecycle.stop(UNWANTED)
        if name not in self._under_way:
            self.under_way(name)

    def discarded(self, attempt: Attempt) -> None:
        """Its action gets another only when one of its predecessors starts."""
        if attempt.outcome != UNWANTED:
            self._look_ahead = 1
        if not attempt.superseded and attempt.action in self._under_way:
            self._under_way.remove(attempt.action)
            for successor in self._successors[attempt.action]:
                self._lacking[successor] += 1

    def advance(self, *, others_wait: bool) -> None:
        containers = self._containers
        room = 0 if containers.crowded else self._state.job.parallelism - containers.attempts
        while len(containers.standing_by) > max(room, 0):
            next(reversed(containers.standing_by.values())).stop(UNWANTED)
        # One at a time, once all before it have a node, so that none takes an earlier one's place.
        if others_wait or containers.unplaced or not containers.attempts:
            return
        room = min(room, self._look_ahead + containers.attempts - 1, MAX_STANDING_BY)
        while self._candidates and len(containers.standing_by) < room:
            if self._start(self._state.actions[self._candidates.popleft()]):
                return

    def _start(self, action: Action) -> bool:
        name = action.name
        if action.state is not State.PENDING or self._lacking[name] or name in self._under_way:
            return False
        if not is_wanted(self._state.steps[name], size := self._size_of(action)):
            return False
        self._containers.prestart(name, size)
        self.under_way(name)
        return True
