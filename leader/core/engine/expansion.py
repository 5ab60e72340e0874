"""Makes the children of a fan-out, a loop or a group, and holds a job to its total of nodes."""

from typing import Any

from leader.core.model.formatting import counted
from leader.core.model.job_state import indexed_name, member_name
from leader.core.model.plan import MAX_NODES
from leader.core.model.state import ActionStatus, State
from leader.core.model.transaction import Transaction
from leader.expressions import exact_json
from leader.expressions.syntax import TooCostly


class Expansion:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._state = transaction.state
        self.count_nodes()

    def count_nodes(self) -> None:
        # This includes what unopened groups will come to, so that a fan-out fails before any item starts.
        self._total = sum(map(self._weight, self._state.actions.values()))

    def instances(self, fan_out: ActionStatus, items: list[Any]) -> list[ActionStatus]:
        self._reserve(fan_out, len(items), f"for-each: {counted(len(items), 'item')}")
        fan_out.children = len(items)
        return [
            self._add_indexed(fan_out, index, exact_json.dumps(item))
            for index, item in enumerate(items)
        ]

    def next_round(self, loop: ActionStatus) -> ActionStatus:
        if index := loop.children or 0:
            self._reserve(loop, 1, "repeat: another round")
        loop.children = index + 1
        return self._add_indexed(loop, index, None)

    def members(self, group: ActionStatus) -> list[ActionStatus]:
        members = [
            ActionStatus(
                name=member_name(group, spec),
                step=spec.name,
                parent=group.name,
                forced=group.forced,
            )
            for spec in self._state.steps.members_of(group.step)
        ]
        group.children = len(members)
        for member in members:
            self._transaction.save_action(member)
        return members

    def clear(self, node: ActionStatus) -> None:
        """Drop all that is below a node, so that it can start over."""
        self._total -= self._weight(node)
        for each in list(self._state.descendants(node)):
            self._total -= self._weight(each)
            self._transaction.drop(each)
        node.children = None
        self._total += self._weight(node)

    def cancel_below(self, node: ActionStatus, cause: str) -> None:
        """Cancel, without any event, what was to run again below a node that has not been reopened."""
        for each in self._state.descendants(node):
            if not each.state.ended:
                each.state, each.message = State.CANCELED, cause
                self._transaction.save_action(each)

    def _add_indexed(self, parent: ActionStatus, index: int, item: str | None) -> ActionStatus:
        child = ActionStatus(
            name=indexed_name(parent.name, index),
            step=parent.step,
            level=parent.level + 1,
            parent=parent.name,
            item=item,
            forced=parent.forced,
        )
        self._transaction.save_action(child)
        return child

    def _reserve(self, parent: ActionStatus, children: int, what: str) -> None:
        each = self._state.steps.least_nodes(self._state.spec_of(parent), parent.level + 1)
        if (total := self._total + children * each) > MAX_NODES:
            raise TooCostly(
                f"{what} would take the job to {total:,} nodes, over the limit of {MAX_NODES:,}"
            )
        self._total = total

    def _weight(self, node: ActionStatus) -> int:
        if node.children is not None:
            return 1
        return self._state.steps.least_nodes(self._state.spec_of(node), node.level)
