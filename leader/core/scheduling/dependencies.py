"""Counts what each node still waits for, so that the cost of an event doesn't grow with the job."""

from collections.abc import Iterator, Sequence
from typing import Any

from leader.core.model import graph
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State


class Dependencies:
    """Tracks the children of each node that is under way. The name None stands for the job."""

    def __init__(self, state: JobState) -> None:
        self._state = state
        self._unfinished: dict[str | None, int] = {}
        self._before_finally: dict[str | None, int] = {}
        self._awaited: dict[str, int] = {}
        # If a node runs again and its followers keep their results, later ones must still wait for it.
        self._indirect_needs: dict[str, list[str]] = {}
        self._indirect_followers: dict[str, list[str]] = {}

    def unfinished(self, parent: str | None) -> int:
        return self._unfinished.get(parent, 0)

    def before_finally(self, group: str | None) -> int:
        """Count a group's unfinished members outside its `finally`."""
        return self._before_finally.get(group, 0)

    def add(self, children: Sequence[ActionStatus]) -> None:
        state = self._state
        for node in (each for each in children if not each.state.ended):
            _count(self._unfinished, node.parent, 1)
            if node.level:
                continue
            spec = state.spec_of(node)
            if not spec.in_finally:
                _count(self._before_finally, node.parent, 1)
            earlier = state.siblings(node, graph.predecessors(spec))
            if awaited := sum(not each.state.ended for each in earlier):
                self._awaited[node.name] = awaited
        if children and not children[0].level and any(each.state.ended for each in children):
            for node in (each for each in children if not state.is_tolerated(each)):
                self._add_indirect(node)

    def count_again(self, children: Sequence[ActionStatus]) -> None:
        """Count all the children of one parent anew, since some of them were reopened."""
        for node in children:
            for known in (self._awaited, self._indirect_needs, self._indirect_followers):
                known.pop(node.name, None)
        self._unfinished.pop(children[0].parent, None)
        self._before_finally.pop(children[0].parent, None)
        self.add(children)

    def _add_indirect(self, node: ActionStatus) -> None:
        """Make the pending nodes wait for this one that follow it only by way of kept results."""
        kept = list(filter(self._state.is_tolerated, self._successors(node)))
        seen = {each.name for each in kept}
        while kept:
            for later in (each for each in self._successors(kept.pop()) if each.name not in seen):
                seen.add(later.name)
                if self._state.is_tolerated(later):
                    kept.append(later)
                elif later.state is State.PENDING:
                    self._indirect_needs.setdefault(later.name, []).append(node.name)
                    if not node.state.ended:
                        self._indirect_followers.setdefault(node.name, []).append(later.name)
                        _count(self._awaited, later.name, 1)

    def _successors(self, node: ActionStatus) -> list[ActionStatus]:
        return self._state.siblings(node, self._state.steps.successors[node.step])

    def can_decide(self, node: ActionStatus) -> bool:
        """Tell whether it is known by now if a pending node runs."""
        return bool(node.level or self._is_ready(node) or self.obstacle(node))

    def obstacle(self, node: ActionStatus) -> ActionStatus | None:
        """Return a node whose end keeps this one from running."""
        needs = self._state.siblings(node, self._state.spec_of(node).needs)
        needs += (self._state.actions[name] for name in self._indirect_needs.get(node.name, ()))
        return next((need for need in needs if self._blocks(need, node)), None)

    def ended(self, node: ActionStatus) -> list[ActionStatus]:
        """Record a node's end, and return the nodes for which it can now be decided if they run."""
        _count(self._unfinished, node.parent, -1)
        self._awaited.pop(node.name, None)
        if node.level:
            return []
        self._indirect_needs.pop(node.name, None)
        state, due = self._state, []
        in_finally = state.spec_of(node).in_finally
        if not in_finally:
            _count(self._before_finally, node.parent, -1)
        indirect = (state.actions[name] for name in self._indirect_followers.pop(node.name, ()))
        for successor in (*self._successors(node), *indirect):
            if successor.name in self._awaited:
                _count(self._awaited, successor.name, -1)
            if self._is_ready(successor) or self._blocks(node, successor):
                due.append(successor)
        if not in_finally and not self.before_finally(node.parent):
            due += filter(self._is_ready, self._finally_beside(node))
        return due

    def _finally_beside(self, node: ActionStatus) -> Iterator[ActionStatus]:
        members = self._state.steps.members_of(self._state.spec_of(node).member_of)
        yield from self._state.siblings(node, (each.name for each in members if each.in_finally))

    def _is_ready(self, node: ActionStatus) -> bool:
        if node.name in self._awaited:
            return False
        return not (self._state.spec_of(node).in_finally and self.before_finally(node.parent))

    def _blocks(self, need: ActionStatus, node: ActionStatus) -> bool:
        spec = self._state.spec_of(node)
        # One clean-up that fails doesn't keep the next from running.
        regardless = spec.on_failure_of or (spec.in_finally and spec.implicit_needs)
        return need.state.ended and not regardless and not self._state.is_tolerated(need)


def _count(counts: dict[Any, int], key: str | None, change: int) -> None:
    """Change a count, and keep no entry for 0."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
