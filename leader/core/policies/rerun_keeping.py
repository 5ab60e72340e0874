"""Keeps results despite a change, for `--keep-complete` and `--only`, and marks them as stale."""

from collections.abc import Callable

from msgspec import structs

from leader.core.model.graph import predecessors
from leader.core.model.job_state import JobState, indexed_name, member_name
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind, Steps
from leader.core.policies.changes import PlanChanges
from leader.core.policies.rerun_plan import RerunPlan
from leader.expressions import exact_json

AFTER_STALE_ROUND = "it comes after a round that is stale"


class KeptResults:
    def __init__(
        self,
        state: JobState,
        steps: Steps,
        changes: PlanChanges,
        result: RerunPlan,
        members_in_order: Callable[[str | None], list[ActionSpec]],
    ) -> None:
        self._state = state
        self._steps = steps
        self._changes = changes
        self._result = result
        self._members_in_order = members_in_order

    def keep_whole(self, node: ActionStatus, spec: ActionSpec, cause: str) -> bool:
        """Keep all the results of a complete node, and tell whether they still fit its step."""
        if node.state is not State.COMPLETE or self._changes.has_other_list(spec):
            return False
        if not self._changes.has_same_layout(spec):
            return False
        self._result.mark_stale(self._state, node, cause)
        return True

    def keep_same_items(self, fan_out: ActionStatus, spec: ActionSpec) -> list[ActionStatus]:
        """Give a fan-out its new written list, and return the instances that have the same item in it."""
        assert isinstance(spec.for_each, list)
        result, instances = self._result, self._state.children_of(fan_out)
        items = {
            indexed_name(fan_out.name, index): exact_json.dumps(item)
            for index, item in enumerate(spec.for_each)
        }
        same = {each.name: each for each in instances if items.get(each.name) == each.item}
        result.removed.extend(each.name for each in instances if each.name not in same)
        for name, item in items.items():
            if name not in same:
                result.reset[name] = "new"
                result.added[name] = ActionStatus(
                    name=name, step=spec.name, level=1, parent=fan_out.name, item=item
                )
        result.item_counts[fan_out.name] = len(items)
        return list(same.values())

    def change_besides_list(self, spec: ActionSpec) -> str:
        """Return how the context of a fan-out has changed, apart from its `for-each`."""
        old_list = self._state.specs[spec.name].for_each
        return self._changes.context_of(structs.replace(spec, for_each=old_list))

    def leave_alone(self, node: ActionStatus, cause: str) -> None:
        """Leave a node that `--only` doesn't name as it is."""
        if node.state is State.CANCELED:
            self._result.postponed.append(node.name)
        self._mark_changed(node, cause)

    def pass_on_stale(
        self, node: ActionStatus, spec: ActionSpec, origins: dict[str, str], *, is_stale: bool
    ) -> None:
        """Mark what is kept of a node as stale too, if it was made from a stale result.

        `origins` maps each step of the group that is stale so far to the first one that made it so.
        """
        origin = next((origins[each] for each in predecessors(spec) if each in origins), "")
        if origin or is_stale:
            origins[spec.name] = origin or spec.name
        if origin:
            self.mark_kept(node, f"it comes after {origin}, which is stale")

    def mark_kept(self, node: ActionStatus, cause: str) -> None:
        """Mark the results in a node as stale, except those that are made again."""
        if node.name in self._result.reset:
            return
        if not node.children:
            self._result.mark_stale(self._state, node, cause)
        for child in self._state.children_of(node):
            self.mark_kept(child, cause)

    def _mark_changed(self, node: ActionStatus, cause: str) -> None:
        """Mark the results in a node as stale that a resume without `--only` would make again."""
        state, result = self._state, self._result
        change = self._changes.of(self._steps.specs[node.step])
        if cause := cause or change.context or change.code:
            result.mark_stale(state, node, cause)
        elif node.children and state.kind_of(node) is Kind.GROUP:
            origins: dict[str, str] = {}
            for spec in self._members_in_order(node.step):
                member, stale_before = state.actions[member_name(node, spec)], len(result.stale)
                self._mark_changed(member, "")
                self.pass_on_stale(member, spec, origins, is_stale=len(result.stale) > stale_before)
        else:
            stale_before = len(result.stale)
            for child in state.children_of(node):
                follows_stale = state.is_round(child) and len(result.stale) > stale_before
                self._mark_changed(child, AFTER_STALE_ROUND if follows_stale else "")
