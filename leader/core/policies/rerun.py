"""Decides what a resumed job keeps and what it runs again, perhaps with a new plan."""

import copy
from typing import NamedTuple

from msgspec import structs

from leader.core.model.graph import in_running_order, predecessors
from leader.core.model.job_state import JobState, indexed_name, member_name
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionFilter, ActionStatus, Reason, State
from leader.core.model.steps import Kind, Steps
from leader.core.policies import rerun_flags
from leader.core.policies.changes import PlanChanges
from leader.core.policies.rerun_plan import (
    CANCELED_BEFORE,
    FAILED_BEFORE,
    POSTPONED_BEFORE,
    RerunOptions,
    RerunPlan,
    is_kept_failure,
    is_marked_complete,
)
from leader.core.templating.templates import level_of_condition
from leader.expressions import exact_json

PLAIN = RerunOptions()
AFTER_STALE_ROUND = "it comes after a round that is stale"


def must_end_first(state: JobState) -> bool:
    """Tell whether all actions have ended, but the job has not.

    An earlier leader may then still be cleaning up, and would remove whatever started now.
    """
    return not state.job.state.ended and all(each.state.ended for each in state.actions.values())


def plan_rerun(state: JobState, plan: Plan, options: RerunOptions = PLAIN) -> RerunPlan:
    """Compare a job with a plan, or raise `Refusal` if the options don't fit the job."""
    steps = state.steps if plan is state.plan else Steps(plan)
    wanted = rerun_flags.filter_for(state, steps, options)
    result = _Planner(state, steps, wanted, options).run()
    rerun_flags.check_result(state, steps, options, result)
    return result


class _Scope(NamedTuple):
    """Holds what applies to all the nodes below one."""

    keeps_old_code: bool = False
    keeps_failures: bool = False
    change: str = ""
    """Says how a node around them has changed, which keeps its children for `--keep-complete`."""


class _Planner:
    def __init__(
        self, state: JobState, steps: Steps, wanted: ActionFilter, options: RerunOptions
    ) -> None:
        self._state = state
        self._steps = steps
        self._changes = PlanChanges(state.steps, steps)
        self._is_alone = bool(wanted.only)
        self._keeps_complete = options.keep_complete or self._is_alone
        self._skip = set(options.filter.skip)
        names = rerun_flags.nodes_named(state, wanted.only) if wanted.only else options.start_from
        self._named = set(names)
        self._forced_cause = "--only names it" if wanted.only else "--from names it"
        named_steps = (steps.specs[name] for name in options.start_from if name in steps.specs)
        named_nodes = (state.actions[name] for name in names if name in state.actions)
        self._around_steps = {each.name for spec in named_steps for each in steps.above(spec)}
        self._around_nodes = {each.name for node in named_nodes for each in state.path_up(node)}
        self._result = RerunPlan(steps.plan, wanted)
        self._orders: dict[str | None, list[ActionSpec]] = {}
        self._kept_work: set[str] = set()

    def run(self) -> RerunPlan:
        self._visit_flow(None, _Scope())
        for name in self._result.removed:
            gone = self._state.actions[name]
            for each in self._state.leaves(gone):
                self._result.stale.pop(each.name, None)
        self._result.possibly_stale.extend(
            spec.name
            for spec in self._steps.plan.specs
            if spec.name in self._kept_work and not spec.inputs and self._changes.may_affect(spec)
        )
        return self._result

    def _holds_named(self, node: ActionStatus) -> bool:
        """Tell whether a flag may name something in a node, which then must not use the cache."""
        return node.step in self._around_steps or node.name in self._around_nodes

    def _visit_flow(self, group: ActionStatus | None, scope: _Scope) -> str:
        """Visit the members of a group or of the job, and return why its result changes, if it does."""
        state, result = self._state, self._result
        specs = self._in_order(group.step if group else None)
        remaining = {spec.name for spec in specs}
        members = {each.step: each for each in state.children_of(group)}
        removed = [each for each in members.values() if each.step not in remaining]
        result.removed.extend(each.name for each in removed)
        # This maps each step that runs again, or is kept after one that does, to the one that does.
        again: dict[str, str] = {}
        # This does the same for each step with a result that is kept as stale.
        after_stale: dict[str, str] = {}
        flow_goes_on = not group and state.job.state.ended
        for spec in specs:
            stale_before = len(result.stale)
            name, node = member_name(group, spec), members.get(spec.name)
            is_named = name in self._named or (spec.name in self._named and not self._is_alone)
            needs = (member_name(group, self._steps.specs[need]) for need in spec.needs)
            holds_named = self._holds_named(node) if node else spec.name in self._around_steps
            follows_forced = not result.forced.isdisjoint(needs) and not self._is_alone
            if is_named or holds_named or follows_forced:
                result.forced.add(name)
            upstream = next((again[each] for each in predecessors(spec) if each in again), None)
            if not node:
                self._add(group, spec, members, upstream)
            elif is_named:
                result.reset[name] = self._forced_cause
            elif spec.in_finally and flow_goes_on:
                cause = self._cause(node, spec, upstream, scope)
                cause = cause or _unfinished_cause(state, node, spec)
                result.reset[name] = cause or "`finally` runs each time"
            else:
                self._visit_member(node, spec, upstream, scope)
            if node and self._keeps_complete:
                self._pass_on_stale(node, spec, after_stale, len(result.stale) > stale_before)
            if result.reruns(name):
                again[spec.name] = spec.name
                flow_goes_on = flow_goes_on or not spec.in_finally
            elif upstream:
                again[spec.name] = upstream
            if group and name in result.forced:
                result.forced.add(group.name)
        if again:
            return f"{next(iter(again))} runs again"
        left_files = (n for n in removed if any(each.result.archive for each in state.leaves(n)))
        return next((f"{node.step} has gone" for node in left_files), "")

    def _in_order(self, group: str | None) -> list[ActionSpec]:
        if group not in self._orders:
            self._orders[group] = in_running_order(self._steps.members_of(group))
        return self._orders[group]

    def _add(
        self,
        group: ActionStatus | None,
        spec: ActionSpec,
        members: dict[str, ActionStatus],
        upstream: str | None,
    ) -> None:
        name = member_name(group, spec)
        node = ActionStatus(name=name, step=spec.name, parent=group.name if group else None)
        self._result.added[name] = node
        # A new error action is no reason to reopen a group in which it has nothing to do.
        handled = members.get(spec.on_failure_of or "")
        if group and handled and not upstream and handled.state in (State.COMPLETE, State.SKIPPED):
            node.state = State.SKIPPED
        else:
            self._result.reset[name] = "new"

    def _visit_member(
        self, node: ActionStatus, spec: ActionSpec, upstream: str | None, scope: _Scope
    ) -> None:
        cause = self._cause(node, spec, upstream, scope)
        if upstream and upstream == spec.on_failure_of:
            self._result.reset[node.name] = cause or f"{upstream} runs again"
        elif self._is_left_alone(node, spec):
            self._leave_alone(node, f"{upstream} changed after it" if upstream else scope.change)
        elif not cause:
            self._visit(node, spec, scope)
        elif not (self._keeps_complete and self._keep(node, spec, cause, upstream, scope)):
            self._result.reset[node.name] = cause

    def _cause(
        self, node: ActionStatus, spec: ActionSpec, upstream: str | None, scope: _Scope
    ) -> str:
        """Return why all of a step's node must start over, or empty text if it need not."""
        if not (node.parent and spec.on_failure_of and node.state is State.SKIPPED):
            change = self._changes.of(spec)
            if change.context or scope.change:
                return change.context or scope.change
            if change.code and not scope.keeps_old_code and not _children_decide(node, spec):
                return change.code
        has_not_run = not node.children and (node.state is State.CANCELED or node.postponed)
        return f"{upstream} runs again" if upstream and not has_not_run else ""

    def _visit(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> None:
        """Decide about a node whose step does not start over as a whole."""
        if not node.children:
            self._visit_leaf(node, spec, scope)
            return
        is_composed = spec.group or spec.repeat
        is_settled = (is_composed and is_kept_failure(node, spec)) or is_marked_complete(node)
        if is_settled and not scope.keeps_failures:
            # What failed in it gets another try only if something else in it runs again.
            scope = scope._replace(keeps_failures=not self._has_changes(node, spec, scope))
        kind = self._state.kind_of(node)
        if kind is Kind.FAN_OUT:
            cause = self._visit_instances(node, spec, scope)
        elif kind is Kind.LOOP:
            cause = self._visit_rounds(node, spec, scope)
        else:
            cause = self._visit_group(node, spec, scope)
        if not cause and (node.postponed or not scope.keeps_failures):
            cause = _unfinished_cause(self._state, node, spec)
        if cause:
            self._result.partially_reset[node.name] = cause

    def _has_changes(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        trial = copy.copy(self)
        trial._result, trial._kept_work = RerunPlan(self._result.plan), set()
        trial._visit(node, spec, scope._replace(keeps_failures=True))
        return trial._result.reruns(node.name)

    def _visit_group(self, group: ActionStatus, spec: ActionSpec, scope: _Scope) -> str:
        # New outputs may read what only the new code gives.
        if changed := self._changes.of(spec).outputs:
            scope = scope._replace(keeps_old_code=False)
        return self._visit_flow(group, scope) or (changed if group.state.ended else "")

    def _visit_leaf(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> None:
        result, code = self._result, self._changes.of(spec).code
        change = scope.change or ("" if scope.keeps_old_code else code)
        unfinished = _unfinished_cause(self._state, node, spec)
        if self._holds_named(node) and not node.state.ended:
            result.reset[node.name] = self._forced_cause
        elif self._skip and not node.state.ended and self._is_skipped(node):
            result.reset[node.name] = "--skip names it"
        elif change and self._keeps_complete and node.state is State.COMPLETE:
            result.stale[node.name] = change
        elif change and node.level:
            result.reset[node.name] = change
        elif unfinished and (node.postponed or not scope.keeps_failures):
            result.reset[node.name] = unfinished
        elif spec.runs and node.state in (State.COMPLETE, State.RUNNING, State.FAILED):
            if code:
                result.outdated[spec.name] += 1
                result.mark_stale(self._state, node, code)
            else:
                self._kept_work.add(spec.name)

    def _is_skipped(self, node: ActionStatus) -> bool:
        return any({each.name, each.step} & self._skip for each in self._state.path_up(node))

    def _visit_child(self, child: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        """Visit an instance or a round, and tell whether any of it runs again."""
        if self._holds_named(child):
            self._result.forced.add(child.name)
        # All that counts as a group's own code is its `when`.
        changed_when = self._changes.of(spec).code if spec.group and child.item is not None else ""
        if child.name in self._named:
            self._result.reset[child.name] = self._forced_cause
        elif self._is_left_alone(child, spec):
            self._leave_alone(child, scope.change)
        elif not changed_when or scope.keeps_old_code:
            self._visit(child, spec, scope)
        elif self._keeps_complete and child.children:
            self._visit(child, spec, scope._replace(change=changed_when))
        else:
            self._result.reset[child.name] = changed_when
        if child.parent and child.name in self._result.forced:
            self._result.forced.add(child.parent)
        return self._result.reruns(child.name)

    def _visit_instances(self, fan_out: ActionStatus, spec: ActionSpec, scope: _Scope) -> str:
        instances = self._state.children_of(fan_out)
        if spec.runs and not self._changes.of(spec).code:
            self._kept_work.add(spec.name)
        again = self._visit_each(instances, spec, scope)
        return f"{again} of its {len(instances)} instances" if again else ""

    def _visit_each(self, instances: list[ActionStatus], spec: ActionSpec, scope: _Scope) -> int:
        # New code is taken to be the mend for the items that failed, if there are any.
        any_failed = any(each.state is State.FAILED for each in instances)
        for_complete = scope._replace(keeps_old_code=True) if any_failed else scope
        return sum(
            self._visit_child(each, spec, for_complete if each.state is State.COMPLETE else scope)
            for each in instances
        )

    def _visit_rounds(self, loop: ActionStatus, spec: ActionSpec, scope: _Scope) -> str:
        rounds = self._state.children_of(loop)
        last_failed = rounds[-1].state is State.FAILED
        for_earlier = scope._replace(keeps_old_code=True) if last_failed else scope
        stale_before = len(self._result.stale)
        for index, each in enumerate(rounds):
            follows_stale = self._keeps_complete and len(self._result.stale) > stale_before
            reruns = self._visit_child(each, spec, scope if each is rounds[-1] else for_earlier)
            if follows_stale:
                self._mark_kept(each, AFTER_STALE_ROUND)
            if reruns:
                self._result.removed.extend(later.name for later in rounds[index + 1 :])
                return f"from {each.name} on"
        return self._changes.of(spec).until if loop.state.ended else ""

    # These methods keep results for `--keep-complete` and `--only`, and mark them as stale.

    def _keep(
        self, node: ActionStatus, spec: ActionSpec, cause: str, upstream: str | None, scope: _Scope
    ) -> bool:
        """Keep what is complete in a node that would start over, and tell whether that can be done."""
        changes = self._changes
        if not changes.has_same_kind(spec):
            return False
        has_other_list = changes.has_other_list(spec)
        if upstream or not node.children:
            # Its children would not wait for what runs again, so it is kept whole or not at all.
            is_whole = node.state is State.COMPLETE and not self._holds_named(node)
            if not is_whole or has_other_list or not changes.has_same_layout(spec):
                return False
            why = f"{upstream} changed after it" if upstream else cause
            self._result.mark_stale(self._state, node, why)
            return True
        if has_other_list:
            return self._keep_same_items(node, spec, scope)
        self._visit(node, spec, scope._replace(change=cause))
        return True

    def _keep_same_items(self, fan_out: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        """Keep the instances whose item is still at the same index of a list that is written out."""
        if not (isinstance(spec.for_each, list) and spec.for_each) or spec.has_late_items:
            return False
        result, instances = self._result, self._state.children_of(fan_out)
        items = [exact_json.dumps(each) for each in spec.for_each]
        same = {each.name: each for each in instances if items[each.index :][:1] == [each.item]}
        result.removed.extend(each.name for each in instances if each.name not in same)
        for index, item in enumerate(items):
            if (name := indexed_name(fan_out.name, index)) not in same:
                result.reset[name] = "new"
                result.added[name] = ActionStatus(
                    name=name, step=spec.name, level=1, parent=fan_out.name, item=item
                )
        with_old_list = structs.replace(spec, for_each=self._state.spec_of(fan_out).for_each)
        change = scope.change or self._changes.context_of(with_old_list)
        again = self._visit_each(list(same.values()), spec, scope._replace(change=change))
        result.item_counts[fan_out.name] = len(items)
        count = again + len(items) - len(same)
        result.partially_reset[fan_out.name] = f"{count} of its {len(items)} instances"
        return True

    def _pass_on_stale(
        self, node: ActionStatus, spec: ActionSpec, after_stale: dict[str, str], is_stale: bool
    ) -> None:
        """Mark what is kept of a node as stale too, if it was made from a stale result."""
        origin = next((after_stale[each] for each in predecessors(spec) if each in after_stale), "")
        if origin or is_stale:
            after_stale[spec.name] = origin or spec.name
        if origin:
            self._mark_kept(node, f"it comes after {origin}, which is stale")

    def _mark_kept(self, node: ActionStatus, cause: str) -> None:
        """Mark the results in a node as stale, except those that are made again."""
        if node.name in self._result.reset:
            return
        if not node.children:
            self._result.mark_stale(self._state, node, cause)
        for child in self._state.children_of(node):
            self._mark_kept(child, cause)

    def _is_left_alone(self, node: ActionStatus, spec: ActionSpec) -> bool:
        """Tell whether `--only` leaves a node as it is. The filter decides about one that never ran."""
        if not self._is_alone or self._holds_named(node):
            return False
        has_run = node.children or node.state is not State.CANCELED
        return bool(has_run) and self._changes.has_same_layout(spec)

    def _leave_alone(self, node: ActionStatus, cause: str) -> None:
        if node.state is State.CANCELED:
            self._result.postponed.append(node.name)
        self._mark_changed(node, cause)

    def _mark_changed(self, node: ActionStatus, cause: str) -> None:
        """Mark the results in a node as stale that a resume without `--only` would make again."""
        state, result = self._state, self._result
        change = self._changes.of(self._steps.specs[node.step])
        if cause := cause or change.context or change.code:
            result.mark_stale(state, node, cause)
        elif node.children and state.kind_of(node) is Kind.GROUP:
            after_stale: dict[str, str] = {}
            for spec in self._in_order(node.step):
                member, stale_before = state.actions[member_name(node, spec)], len(result.stale)
                self._mark_changed(member, "")
                self._pass_on_stale(member, spec, after_stale, len(result.stale) > stale_before)
        else:
            stale_before = len(result.stale)
            for child in state.children_of(node):
                follows_stale = state.is_round(child) and len(result.stale) > stale_before
                self._mark_changed(child, AFTER_STALE_ROUND if follows_stale else "")


def _children_decide(node: ActionStatus, spec: ActionSpec) -> bool:
    """Tell whether a change to a step's own code is judged for each of its items or rounds."""
    if not node.children:
        return False
    return level_of_condition(spec) == 1 if spec.group else spec.repeat is not None


def _unfinished_cause(state: JobState, node: ActionStatus, spec: ActionSpec) -> str:
    """Return why a node that didn't complete runs again, or empty text."""
    if node.state is State.FAILED:
        return "" if is_kept_failure(node, spec) else FAILED_BEFORE
    if node.postponed:
        return POSTPONED_BEFORE
    attempts = state.attempts[node.name]
    stop_reason = attempts[-1].stop_reason if attempts and not attempts[-1].outcome else None
    stopping = stop_reason and stop_reason.reason is Reason.CANCELED and not attempts[-1].superseded
    if node.state is State.CANCELED or (stopping and not spec.on_failure_of):
        return CANCELED_BEFORE
    return ""
