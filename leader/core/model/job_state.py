"""Holds a job's records in memory as a tree of nodes, and answers questions about that tree."""

import functools
from collections.abc import Iterable, Iterator

from msgspec import Struct

from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionStatus, Attempt, Changes, Job, State, Worker
from leader.core.model.steps import Kind, Steps, kind_at


def indexed_name(parent: str, index: int) -> str:
    """Return the name of an instance or of a round."""
    return f"{parent}[{index}]"


def member_name(group: ActionStatus | None, spec: ActionSpec) -> str:
    """Return the name of a step's node in a group or, for None, at the top of the job."""
    return f"{group.name}/{spec.local_name}" if group else spec.name


class JobState(Struct, dict=True):
    """Holds a job's nodes. Where a method takes None for a node, that stands for the whole job."""

    job: Job
    plan: Plan
    specs: dict[str, ActionSpec] = {}
    actions: dict[str, ActionStatus] = {}
    """Holds every node, by its name."""
    attempts: dict[str, list[Attempt]] = {}
    """Holds each action's attempts, even if its node has been dropped."""
    standby: dict[str, Attempt] = {}
    """Holds the standby attempts by container, including those that were removed unused."""
    workers: dict[str, Worker] = {}
    """Holds the workers by name, including those that are retired."""
    events: int = 0

    def __post_init__(self) -> None:
        self.take_plan(self.plan)

    @functools.cached_property
    def steps(self) -> Steps:
        return Steps(self.plan, self.specs)

    @property
    def parallelism(self) -> int:
        """Return how many attempts may run at once, by the setting and by the job's own key."""
        return min(self.job.parallelism, self.plan.max_parallelism or self.job.parallelism)

    def take_plan(self, plan: Plan) -> None:
        self.plan, self.specs = plan, {spec.name: spec for spec in plan.specs}
        vars(self).pop("steps", None)
        top = [spec.name for spec in plan.specs if not spec.member_of]
        # Format 1 doesn't list the nodes that a new plan leaves without a step, or whose name it takes.
        for name, node in list(self.actions.items()):
            if node.step not in self.specs or (node.level and name in self.specs):
                del self.actions[name]
        for name in top:
            if name not in self.actions:
                self.add(ActionStatus(name=name))

    def add(self, node: ActionStatus) -> None:
        if not node.step:
            node.step, node.level = node.parent or node.name, 1 if node.parent else 0
        # A large job that was read from the store would otherwise hold each text many times.
        node.step = self.specs[node.step].name
        if node.parent:
            node.parent = self.actions[node.parent].name
        self.actions[node.name] = node
        self.attempts.setdefault(node.name, [])

    def apply(self, changes: Changes) -> None:
        for name in changes.dropped:
            self.actions.pop(name, None)  # one transaction may both make and drop a node
        if changes.plan:
            self.take_plan(changes.plan)
        for node in changes.actions:
            self.add(node)
        for attempt in changes.attempts:
            self.put(attempt)
        for worker in changes.workers:
            self.workers[worker.name] = worker
        self.events += len(changes.events)

    def put(self, attempt: Attempt) -> None:
        if attempt.standby:
            self.standby[attempt.container] = attempt
        else:
            self.standby.pop(attempt.container, None)
            row = self.attempts.setdefault(attempt.action, [])
            row[attempt.number - 1 : attempt.number] = [attempt]

    # These methods find a node's relatives.

    def spec_of(self, node: ActionStatus) -> ActionSpec:
        return self.specs[node.step]

    def kind_of(self, node: ActionStatus) -> Kind:
        return kind_at(self.specs[node.step], node.level)

    def is_round(self, node: ActionStatus) -> bool:
        return node.level > 0 and node.item is None

    def parent_of(self, node: ActionStatus) -> ActionStatus | None:
        return self.actions[node.parent] if node.parent else None

    def path_up(self, node: ActionStatus | None) -> Iterator[ActionStatus]:
        """Yield a node, then its parent, and so on."""
        while node:
            yield node
            node = self.parent_of(node)

    def child_at(self, node: ActionStatus, index: int) -> ActionStatus:
        return self.actions[indexed_name(node.name, index)]

    def children_of(self, node: ActionStatus | None) -> list[ActionStatus]:
        if node and not node.children:
            return []
        if node and self.kind_of(node) is not Kind.GROUP:
            return [self.child_at(node, index) for index in range(node.children or 0)]
        members = self.steps.members_of(node.step if node else None)
        return [self.actions[member_name(node, spec)] for spec in members]

    def siblings(self, node: ActionStatus, steps: Iterable[str]) -> list[ActionStatus]:
        """Return the nodes of these steps that are in the same group as the node of a whole step."""
        group = self.parent_of(node)
        return [self.actions[member_name(group, self.specs[step])] for step in steps]

    def descendants(self, node: ActionStatus | None) -> Iterator[ActionStatus]:
        """Yield all that is below a node in the order of the definition, each before its children."""
        for child in self.children_of(node):
            yield child
            if child.children:
                yield from self.descendants(child)

    def leaves(self, node: ActionStatus) -> list[ActionStatus]:
        """Return the nodes below this one that have no children or, if there are none, itself."""
        return [each for each in self.descendants(node) if not each.children] or [node]

    def in_order(self) -> Iterator[ActionStatus]:
        return self.descendants(None)

    # These methods say how things stand.

    def is_tolerated(self, node: ActionStatus) -> bool:
        """Tell whether a node has ended in a way that lets later ones run."""
        if node.state is State.FAILED:
            return self.spec_of(node).policy.allow_failure
        return node.state in (State.COMPLETE, State.SKIPPED)

    def is_cleanup(self, node: ActionStatus) -> bool:
        """Tell whether a node is under a `finally`, at any depth."""
        return any(self.spec_of(each).in_finally for each in self.path_up(node))

    def result(self, *, with_finally: bool) -> State:
        """Return the job's result once those actions have ended.

        An error action changes no result, and a job with a fault is never complete.
        """
        if not self.obstacles(None, with_finally=with_finally) and not self.job.fault:
            return State.COMPLETE
        return State.CANCELED if self.job.canceling else State.FAILED

    def obstacles(self, group: ActionStatus | None, *, with_finally: bool) -> list[ActionStatus]:
        """Return the members that keep a group from being complete."""
        found = []
        for member in self.children_of(group):
            spec = self.spec_of(member)
            counts = not spec.on_failure_of and (with_finally or not spec.in_finally)
            if counts and not self.is_tolerated(member):
                found.append(member)
        return found

    def live_containers(self) -> dict[str, str | None]:
        """Return the UID, if that is known, of each container that the job's cluster should have."""
        workers = {name: each.uid for name, each in self.workers.items() if not each.retired}
        own = {each.host: each.uid for each in self.live_attempts() if not each.unit}
        return workers | own

    def live_attempts(self) -> list[Attempt]:
        """Return the attempts that have not ended, including those on standby."""
        latest = (each[-1] for each in self.attempts.values() if each)
        return [each for each in (*latest, *self.standby.values()) if not each.outcome]
