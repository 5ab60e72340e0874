"""Starts containers before their actions are ready, and removes them when they are in the way.

Such a standby container waits for its start message like any other, and becomes an attempt only
when its action is ready.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence

from leader.core.engine.attempt_tracker import AttemptTracker
from leader.core.model import graph
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec, Resources
from leader.core.model.state import ActionStatus, Attempt, Outcome, Reason, State
from leader.core.model.steps import Kind
from leader.core.policies.filters import NodeFilter
from leader.core.policies.stopping import pending_verdict
from leader.core.scheduling.ready_queue import ReadyQueue

SMALL = Resources(millicores=500, memory=2**30, disk=2**30)
# One running action may have this many standby containers. Each further one adds another.
LOOK_AHEAD = 4
MAX_ON_STANDBY = 32
UNWANTED = Outcome(Reason.CANCELED, "it is not needed now")


def is_wanted(spec: ActionSpec, size: Resources, *, sure_to_run: bool) -> bool:
    if spec.submit_options is not None or not spec.argv or spec.entry_point:
        return False
    if spec.pool or spec.unit or spec.lock or spec.policy.workers:
        return False
    if not sure_to_run and (spec.approval or spec.on_failure_of or spec.in_finally):
        return False
    if spec.policy.prestart is not None:
        return spec.policy.prestart > 0
    small = all(getattr(size, part) <= getattr(SMALL, part) for part in SMALL.__struct_fields__)
    uncertain = spec.when or spec.cache or _may_be_changed_by_a_predecessor(spec)
    return small and not spec.starts_pods and (sure_to_run or not uncertain)


def _may_be_changed_by_a_predecessor(spec: ActionSpec) -> bool:
    """Tell whether the action reads a secret or a `latest` image, which a pod fetches as it starts."""
    tag = (spec.image or ":fixed").rpartition("/")[2].partition(":")[2]
    return bool(spec.secrets) or tag in ("", "latest")


class Prestarts:
    def __init__(
        self,
        state: JobState,
        containers: AttemptTracker,
        ready_queue: ReadyQueue,
        size_of: Callable[[ActionStatus], Resources],
        *,
        node_filter: NodeFilter,
        reserved: bool,
    ) -> None:
        """Set up prestart. If `reserved`, a standby container counts against the job's parallelism."""
        self.quota_contended = False
        """Is true while another job needs room under a shared quota, so that none may be on standby."""
        self._ready_queue = ready_queue
        self._filter = node_filter
        self._reserved = reserved
        self._offered: set[str] = set()
        self._state = state
        self._containers = containers
        self._size_of = size_of
        self._look_ahead = LOOK_AHEAD
        # A node is under way once it has a container or, if it has children, once all of those are.
        self._under_way: set[str] = set()
        # These count each node's predecessors, and its children, that are neither under way nor ended.
        self._lacking: dict[str, int] = {}
        self._lacking_children: dict[str, int] = {}
        self._candidates: deque[ActionStatus] = deque()

    def adopt(self) -> None:
        containers = self._containers
        # A local container has the earlier leader's variables, and is quick to create again.
        if not self._reserved:
            for machine in list(containers.on_standby.values()):
                machine.stop(UNWANTED)
        attempts = (machine.attempt for machine in containers.live.values())
        self._under_way.update(each.action for each in attempts if not each.superseded)

    def add(self, children: Sequence[ActionStatus]) -> None:
        """Start to track nodes of one parent."""
        state = self._state
        for node in children:
            if node.state is State.PENDING and not node.level:
                earlier = state.siblings(node, graph.predecessors(state.spec_of(node)))
                if earlier:
                    self._lacking[node.name] = sum(map(self._is_lacking, earlier))
                    self._offer(node)
        parent = state.parent_of(children[0]) if children else None
        # Nothing says how many more rounds a loop will have.
        if parent and state.kind_of(parent) is not Kind.LOOP:
            expected = filter(self._is_expected, children)
            self._lacking_children[parent.name] = sum(map(self._is_lacking, expected))

    def under_way(self, node: ActionStatus) -> None:
        change = 0 if node.name in self._under_way else -1
        self._under_way.add(node.name)
        for successor in self._successors(node):
            self._lacking[successor.name] += change
            self._offer(successor)
        if parent := self._counting_parent(node):
            self._lacking_children[parent.name] += change
            if not self._lacking_children[parent.name]:
                self.under_way(parent)

    def no_longer_under_way(self, node: ActionStatus) -> None:
        if node.name not in self._under_way:
            return
        self._under_way.remove(node.name)
        for successor in self._successors(node):
            self._lacking[successor.name] += 1
        if parent := self._counting_parent(node):
            self._lacking_children[parent.name] += 1
            self.no_longer_under_way(parent)

    def became_ready(self, name: str) -> None:
        """Look further ahead again if an action is ready before its container is."""
        self._offered.discard(name)
        machine = self._containers.on_standby.get(name)
        if machine and not machine.has_said_hello:
            self._look_ahead = min(self._look_ahead + 1, LOOK_AHEAD)

    def settled(self, node: ActionStatus) -> None:
        if machine := self._containers.on_standby.get(node.name):
            machine.stop(UNWANTED)
        if node.name not in self._under_way:
            self.under_way(node)
        self._under_way.remove(node.name)
        self._offered.discard(node.name)
        self._lacking.pop(node.name, None)
        self._lacking_children.pop(node.name, None)

    def discarded(self, attempt: Attempt) -> None:
        """Forget a standby container. Its action gets another only when a predecessor starts."""
        if attempt.outcome != UNWANTED:
            self._look_ahead = 1
        if not attempt.superseded:
            self.no_longer_under_way(self._state.actions[attempt.action])

    def advance(self) -> None:
        containers, on_standby = self._containers, self._containers.on_standby
        room = self._state.parallelism - containers.attempts if self._reserved else math.inf
        must_give_way = self.quota_contended or bool(containers.needing_room)
        while on_standby and (must_give_way or len(on_standby) > room):
            next(reversed(on_standby.values())).stop(UNWANTED)
        while self._candidates and self._candidates[0].state is not State.PENDING:
            self._candidates.popleft()
        if must_give_way or not containers.attempts:
            return
        room = min(room, self._look_ahead + containers.attempts - 1, MAX_ON_STANDBY)
        # Each waits until all earlier ones have a node, so that none takes an earlier one's place.
        while len(on_standby) < room and not (self._reserved and containers.unplaced):
            if not (action := self._next_queued() or self._next_successor()):
                return
            containers.prestart(action.name, self._size_of(action))
            if action.state is State.PENDING:
                self.under_way(action)

    def _next_queued(self) -> ActionStatus | None:
        """Return an action that waits only for the job's parallelism, if a standby costs nothing."""
        upcoming = () if self._reserved else self._ready_queue.upcoming()
        for action in itertools.islice(upcoming, MAX_ON_STANDBY):
            if action.name not in self._offered:
                self._offered.add(action.name)
                fresh = action.name not in self._containers.on_standby and not action.state.ended
                if fresh and self._is_wanted(action, sure_to_run=True):
                    return action
        return None

    def _next_successor(self) -> ActionStatus | None:
        while self._candidates and not (self._ready_queue.any_ready or self._state.job.canceling):
            action = self._candidates.popleft()
            due = action.state is State.PENDING and not self._lacking[action.name]
            if due and self._is_lacking(action) and self._is_wanted(action, sure_to_run=False):
                return action
        return None

    def _is_wanted(self, node: ActionStatus, *, sure_to_run: bool) -> bool:
        spec = self._state.spec_of(node)
        # What container an action with late keys needs is not known ahead.
        if spec.late or self._state.kind_of(node) is not Kind.ACTION:
            return False
        if self._filter.why_postponed(node) or self._filter.skip_of(node) or pending_verdict(node):
            return False
        return is_wanted(spec, self._size_of(node), sure_to_run=sure_to_run)

    def _offer(self, node: ActionStatus) -> None:
        if not self._lacking[node.name] and node.name not in self._under_way:
            self._candidates.append(node)

    def _successors(self, node: ActionStatus) -> list[ActionStatus]:
        if node.level:
            return []
        following = self._state.siblings(node, self._state.steps.successors[node.step])
        return [each for each in following if each.name in self._lacking]

    def _counting_parent(self, node: ActionStatus) -> ActionStatus | None:
        counts = node.parent in self._lacking_children and self._is_expected(node)
        return self._state.parent_of(node) if counts else None

    def _is_expected(self, node: ActionStatus) -> bool:
        """Tell whether a node is likely to run, which an error action is not."""
        return bool(node.level) or not self._state.spec_of(node).on_failure_of

    def _is_lacking(self, node: ActionStatus) -> bool:
        return not node.state.ended and node.name not in self._under_way
