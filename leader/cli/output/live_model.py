"""Tracks a job for the live view, from one reading of its state and the events since.

It keeps a tree of the nodes that are under way. A node that has ended is only counted.
"""

from collections import Counter
from collections.abc import Callable

from leader.app.views.explain import explain
from leader.app.views.marks import stale_names
from leader.core.model.job_state import JobState
from leader.core.model.node_names import parts_of
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, Event, Phase, State
from leader.core.model.steps import Kind, kind_at

# A child is known by its step, or by its index.
Key = str | int


class LiveNode:
    """Describes a node that is under way or, with no `spec`, the job."""

    def __init__(
        self, key: Key, spec: ActionSpec | None, parent: "LiveNode | None", since: float
    ) -> None:
        self.key, self.spec, self.parent, self.since = key, spec, parent, since
        self.level: int = parent.level + 1 if parent and isinstance(key, int) else 0
        self.kind = kind_at(spec, self.level) if spec else Kind.GROUP
        self.state = State.PENDING
        self.attempt = 0
        self.reason = ""
        self.close()

    def close(self) -> None:
        """Forget its children, as it does when it starts over."""
        self.size: int | None = None
        """Counts its children, once it has any."""
        self.active: dict[Key, LiveNode] = {}
        self.ended: dict[Key, State] = {}
        self.ended_children = Counter[State]()
        self.ended_actions = Counter[State]()
        """Counts the actions in the children that have ended."""
        self.actions_to_come = 0
        """Counts the actions in the children that have not begun, as far as that is known."""
        self.ended_steps: dict[Key, Counter[State]] = {}
        """Counts how each step has ended in its children, if those are groups."""

    @property
    def name(self) -> str:
        if not self.parent or not self.parent.spec or not self.spec:
            return str(self.key)
        return self.parent.name + (f"[{self.key}]" if self.level else f"/{self.spec.local_name}")

    def child_states(self) -> Counter[State]:
        return self.ended_children + Counter(each.state for each in self.active.values())

    def step_states(self, step: str) -> Counter[State]:
        members = (item.active.get(step) for item in self.active.values())
        under_way = Counter(each.state for each in members if each)
        return self.ended_steps.get(step, Counter()) + under_way


class LiveModel:
    def __init__(self, read: Callable[[], JobState]) -> None:
        self.remark = ""
        self._read = read
        self._seen = 0
        self._start_from(read())

    def take(self, event: Event) -> None:
        if event.seq <= self._seen:
            return
        if event.kind == "job" and event.message in ("started", "resumed"):
            self._start_from(self._read())  # its plan may be new, and its actions reset
        elif event.kind == "intervention":
            self._start_from(self._read())  # it may have reopened nodes that had ended
        elif event.kind == "job":
            if event.state == State.QUEUED or event.message == "canceling":
                self.remark = event.message
        elif event.kind == "action" or (event.kind == "attempt" and event.state != Phase.ENDED):
            node = self._reach(event.action or "", event.time)
            if node:
                self._apply(node, event)

    def is_in_fan_out(self, name: str | None) -> bool:
        parts = parts_of(self.steps, name or "")
        return any(indexes and spec.for_each is not None for spec, indexes in parts)

    def action_states(self, node: LiveNode) -> Counter[State]:
        """Count the actions in a node by their states, with those still to come as pending."""
        if node.size is None:
            return Counter({State.PENDING: self._least(node.spec, node.level)})
        counts = node.ended_actions + Counter({State.PENDING: node.actions_to_come})
        for child in node.active.values():
            if child.kind is Kind.ACTION:
                counts[child.state] += 1
            else:
                counts.update(self.action_states(child))
        return counts

    def _start_from(self, state: JobState) -> None:
        job = state.job
        self.id, self.steps, self._seen = job.id, state.steps, state.events
        self.remark = "canceling" if job.canceling else _limits(state)
        if job.is_queued:
            self.remark = job.message
        self._sizes: dict[str | None, int] = {}
        self.root = LiveNode(job.id, None, None, job.started or job.created)
        self._open(self.root, 0)
        self._add_children(state, None, self.root)

    def _add_children(self, state: JobState, status: ActionStatus | None, node: LiveNode) -> None:
        for each in state.children_of(status):
            last = next((a for a in state.attempts[each.name][-1:] if not a.outcome), None)
            if not (each.children or each.message or each.state.ended or last):
                continue
            key = each.index if each.level else each.step
            child = self._begin(node, key, each.since or self.root.since)
            # A group that waits for its next attempt keeps the nodes of the last until then.
            if each.children and not (each.state is State.QUEUED and each.not_before):
                self._open(child, each.children)
                self._add_children(state, each, child)
                asked = (a.asked for e in state.leaves(each) for a in state.attempts[e.name][-1:])
                child.since = min(asked, default=child.since)
            if last and not each.state.ended:
                now = State.RUNNING if last.started else State.QUEUED
                self._set(child, now, last.started or last.asked, last.number, explain(state, each))
            else:
                self._set(child, each.state, child.since, 0, each.message)

    def _reach(self, name: str, time: float) -> LiveNode | None:
        """Return a node, and begin it and those around it. None if it has ended, or has no step."""
        node = None
        for spec, indexes in parts_of(self.steps, name):
            keys: tuple[Key, ...] = (spec.name, *indexes)
            for key in keys:
                node = node or self.root
                if key in node.ended:
                    return None
                # A group, an item or a round may start with no event of its own.
                self._open(node, key + 1 if isinstance(key, int) else 0)
                node = node.active.get(key) or self._begin(node, key, time)
        return node

    def _apply(self, node: LiveNode, event: Event) -> None:
        if event.kind == "attempt":
            state = State.RUNNING if event.state == Phase.RUNNING else State.QUEUED
            routine = event.message.startswith(("running", "submitted"))
            reason = event.message if not routine else "" if state is State.RUNNING else "starting"
            self._set(node, state, event.time, event.attempt or 1, reason)
            return
        state = State(event.state or "")
        if node.kind is Kind.GROUP and state is State.QUEUED:
            self._start_over(node)
        elif event.instances:
            self._open(node, event.instances)
        self._set(node, state, event.time, 0, event.message)

    def _open(self, node: LiveNode, size: int) -> None:
        """Note that a node runs its children. Unless it is a group, it has at least `size` of them."""
        node.state = State.RUNNING
        if node.size is None:
            node.size, node.reason = 0, ""
            if node.kind is Kind.GROUP:
                node.size = len(self.steps.members_of(node.spec.name if node.spec else None))
                node.actions_to_come = self._least(node.spec, node.level)
        if size > node.size:
            node.actions_to_come += (size - node.size) * self._least(node.spec, node.level + 1)
            node.size = size

    def _begin(self, parent: LiveNode, key: Key, time: float) -> LiveNode:
        spec = parent.spec if isinstance(key, int) else self.steps.specs[key]
        child = LiveNode(key, spec, parent, time)
        parent.actions_to_come -= self._least(child.spec, child.level)
        parent.active[key] = child
        return child

    def _set(self, node: LiveNode, state: State, time: float, attempt: int, reason: str) -> None:
        if state is not node.state:
            node.attempt = 0
            if node.size is None:
                node.since = time
        node.state, node.attempt, node.reason = state, attempt or node.attempt, reason
        if state.ended and (parent := node.parent):
            del parent.active[node.key]
            parent.ended[node.key] = state
            parent.ended_children[state] += 1
            parent.ended_actions.update([state] if node.size is None else node.ended_actions)
            if parent.level and parent.kind is Kind.GROUP and parent.parent:
                parent.parent.ended_steps.setdefault(node.key, Counter())[state] += 1
            if node.level and node.kind is Kind.GROUP and node.size is None and node.spec:
                for step in self.steps.members_of(node.spec.name):
                    parent.ended_steps.setdefault(step.name, Counter())[State.SKIPPED] += 1

    def _start_over(self, group: LiveNode) -> None:
        if group.level and group.parent:
            for step, state in group.ended.items():
                group.parent.ended_steps[step][state] -= 1
        group.close()

    def _least(self, spec: ActionSpec | None, level: int) -> int:
        """Count the actions in a node before it starts: a fan-out is one, and a loop is one round."""
        kind = kind_at(spec, level) if spec else Kind.GROUP
        if kind is Kind.LOOP:
            return self._least(spec, level + 1)
        if kind is not Kind.GROUP:
            return 1
        if (name := spec.name if spec else None) not in self._sizes:
            self._sizes[name] = sum(self._least(each, 0) for each in self.steps.members_of(name))
        return self._sizes[name]


def _limits(state: JobState) -> str:
    """Say which of a job's actions run, if not all do, and how many results are stale."""
    wanted, stale = state.job.filter, len(stale_names(state))
    named = {"until": wanted.until, "only": wanted.only}
    parts = [f"{word} {', '.join(names)}" for word, names in named.items() if names]
    return ", ".join([*parts, f"{stale} stale"] if stale else parts)
