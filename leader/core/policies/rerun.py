"""Decides what a resumed job keeps and what it runs again, perhaps with a new plan."""

import copy
import functools
from typing import NamedTuple

from msgspec import structs

from leader.core.model.graph import in_running_order, predecessors
from leader.core.model.job_state import JobState, member_name
from leader.core.model.plan import ActionSpec, Plan
from leader.core.model.state import ActionFilter, ActionStatus, Reason, State
from leader.core.model.steps import Kind, Steps
from leader.core.policies import rerun_flags, restricted_approvals
from leader.core.policies.changes import PlanChanges
from leader.core.policies.rerun_keeping import AFTER_STALE_ROUND, KeptResults
from leader.core.policies.rerun_plan import (
    CANCELED_BEFORE,
    FAILED_BEFORE,
    LIST_CHANGED,
    NAMED_BY_SKIP,
    POSTPONED_BEFORE,
    RerunOptions,
    RerunPlan,
    based_on_earlier,
    has_outdated_items,
    is_kept_failure,
    is_marked_complete,
)
from leader.core.templating.templates import level_of_condition

PLAIN = RerunOptions()


def must_end_first(state: JobState) -> bool:
    """Tell whether all actions have ended, but the job has not.

    An earlier leader may then still be cleaning up, and would remove whatever started now.
    """
    return not state.job.state.ended and all(each.state.ended for each in state.actions.values())


def plan_rerun(state: JobState, plan: Plan, options: RerunOptions = PLAIN) -> RerunPlan:
    """Compare a job with a plan, or raise `Refusal` if the options don't fit the job."""
    steps = state.steps if plan is state.plan else Steps(plan)
    wanted = rerun_flags.filter_for(state, steps, options)
    is_changed = plan is not state.plan and restricted_approvals.needs_new_answers(state.plan, plan)
    if is_changed and options.user:
        restricted_approvals.check_not_loosened(state.plan, plan)
    result = _Planner(state, steps, wanted, options).run()
    rerun_flags.check_result(state, steps, options, result)
    restricted_approvals.check_resume(state, steps, result)
    if is_changed or options.filter.skip:
        return structs.replace(result, changed_by=options.user)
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
        self._named = rerun_flags.NamedNodes(state, steps, options)
        self._members_in_order = functools.cache(
            lambda group: in_running_order(steps.members_of(group))
        )
        self._begin(RerunPlan(steps.plan, wanted))

    def _begin(self, result: RerunPlan) -> None:
        self._result = result
        self._kept_work: set[str] = set()
        self._kept = KeptResults(
            self._state, self._steps, self._changes, result, self._members_in_order
        )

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

    def _visit_flow(self, group: ActionStatus | None, scope: _Scope) -> str:
        """Visit the members of a group or of the job, and return why its result changes, if it does."""
        state, result = self._state, self._result
        specs = self._members_in_order(group.step if group else None)
        remaining = {spec.name for spec in specs}
        members = {each.step: each for each in state.children_of(group)}
        removed = [each for each in members.values() if each.step not in remaining]
        result.removed.extend(each.name for each in removed)
        # This maps each step that runs again, or is kept after one that does, to the one that does.
        again: dict[str, str] = {}
        # This does the same for each step with a result that is kept as stale.
        after_stale: dict[str, str] = {}
        # And this does it for each step that has not ended, such as one that a user has retried.
        unfinished: dict[str, str] = {}
        flow_goes_on = not group and state.job.state.ended
        for spec in specs:
            stale_before = len(result.stale)
            name, node = member_name(group, spec), members.get(spec.name)
            if self._is_forced(group, spec, node):
                result.forced.add(name)
            upstream, awaited = _origin(spec, again), _origin(spec, unfinished)
            # The children that a node keeps would not wait for what is before it.
            if node and awaited and not upstream and self._would_reopen(node, spec, scope):
                upstream = awaited
            if awaited or (node and not node.state.ended):
                unfinished[spec.name] = awaited or spec.name
            if not node:
                self._add(group, spec, members, upstream)
            elif self._named.has(name, spec.name):
                result.reset[name] = self._named.cause
            elif spec.in_finally and flow_goes_on:
                cause = self._cause(node, spec, upstream, scope)
                cause = cause or _unfinished_cause(state, node, spec)
                result.reset[name] = cause or "`finally` runs each time"
            else:
                self._visit_member(node, spec, upstream, scope)
            if node and self._keeps_complete:
                is_stale = len(result.stale) > stale_before
                self._kept.pass_on_stale(node, spec, after_stale, is_stale=is_stale)
            if result.reruns(name):
                again[spec.name] = spec.name
                flow_goes_on = flow_goes_on or not spec.in_finally
            elif upstream:
                again[spec.name] = upstream
            if group and name in result.forced:
                result.forced.add(group.name)
        return f"{next(iter(again))} runs again" if again else _lost_artifacts(state, removed)

    def _is_forced(
        self, group: ActionStatus | None, spec: ActionSpec, node: ActionStatus | None
    ) -> bool:
        """Tell whether a member must not use the cache, since a flag names it or one before it."""
        named = self._named
        if named.has(member_name(group, spec), spec.name):
            return True
        if named.holds(node) if node else named.holds_step(spec.name):
            return True
        needs = (member_name(group, self._steps.specs[need]) for need in spec.needs)
        return not self._is_alone and not self._result.forced.isdisjoint(needs)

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
            why = based_on_earlier(upstream) if upstream else scope.change
            self._kept.leave_alone(node, why)
        elif not (upstream or scope.keeps_failures) and has_outdated_items(self._state, node):
            self._result.reset[node.name] = LIST_CHANGED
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

    def _trial(self) -> "_Planner":
        """Return a planner whose decisions are not part of the result."""
        trial = copy.copy(self)
        trial._begin(RerunPlan(self._result.plan))
        return trial

    def _has_changes(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        trial = self._trial()
        trial._visit(node, spec, scope._replace(keeps_failures=True))
        return trial._result.reruns(node.name)

    def _would_reopen(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        """Tell whether a node that has ended would go on with the children that it has."""
        if not (node.children and node.state.ended):
            return False
        trial = self._trial()
        trial._visit_member(node, spec, None, scope)
        return node.name in trial._result.partially_reset

    def _visit_group(self, group: ActionStatus, spec: ActionSpec, scope: _Scope) -> str:
        # New outputs may read what only the new code gives.
        if changed := self._changes.of(spec).outputs:
            scope = scope._replace(keeps_old_code=False)
        return self._visit_flow(group, scope) or (changed if group.state.ended else "")

    def _visit_leaf(self, node: ActionStatus, spec: ActionSpec, scope: _Scope) -> None:
        result, code = self._result, self._changes.of(spec).code
        change = scope.change or ("" if scope.keeps_old_code else code)
        unfinished = _unfinished_cause(self._state, node, spec)
        if self._named.holds(node) and not node.state.ended:
            result.reset[node.name] = self._named.cause
        elif not node.state.ended and self._named.skips(node):
            result.reset[node.name] = NAMED_BY_SKIP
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

    def _visit_child(self, child: ActionStatus, spec: ActionSpec, scope: _Scope) -> bool:
        """Visit an instance or a round, and tell whether any of it runs again."""
        if self._named.holds(child):
            self._result.forced.add(child.name)
        # All that counts as a group's own code is its `when`.
        changed_when = self._changes.of(spec).code if spec.group and child.item is not None else ""
        if self._named.has(child.name):
            self._result.reset[child.name] = self._named.cause
        elif self._is_left_alone(child, spec):
            self._kept.leave_alone(child, scope.change)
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
        if not again:
            return ""
        again -= sum(self._result.reruns(e.name) and self._named.skips(e) for e in instances)
        return f"{again} of its {len(instances)} instances" if again else NAMED_BY_SKIP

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
                self._kept.mark_kept(each, AFTER_STALE_ROUND)
            if reruns:
                self._result.removed.extend(later.name for later in rounds[index + 1 :])
                return f"from {each.name} on"
        return self._changes.of(spec).until if loop.state.ended else ""

    def _keep(
        self, node: ActionStatus, spec: ActionSpec, cause: str, upstream: str | None, scope: _Scope
    ) -> bool:
        """Keep what is complete in a node that would start over, and tell whether that can be done."""
        if not self._changes.has_same_kind(spec) or spec.has_restricted_approval:
            return False
        if upstream or not node.children:
            # Its children would not wait for what runs again, so it is kept whole or not at all.
            why = based_on_earlier(upstream) if upstream else cause
            return not self._named.holds(node) and self._kept.keep_whole(node, spec, why)
        if not self._changes.has_other_list(spec):
            self._visit(node, spec, scope._replace(change=cause))
            return True
        if not (isinstance(spec.for_each, list) and spec.for_each) or spec.has_late_items:
            return False
        same, total = self._kept.keep_same_items(node, spec), len(spec.for_each)
        change = scope.change or self._kept.change_besides_list(spec)
        again = self._visit_each(same, spec, scope._replace(change=change)) + total - len(same)
        self._result.partially_reset[node.name] = f"{again} of its {total} instances"
        return True

    def _is_left_alone(self, node: ActionStatus, spec: ActionSpec) -> bool:
        """Tell whether `--only` leaves a node as it is. The filter decides about one that never ran."""
        if not self._is_alone or self._named.holds(node):
            return False
        has_run = node.children or node.state is not State.CANCELED
        return bool(has_run) and self._changes.has_same_layout(spec)


def _origin(spec: ActionSpec, origins: dict[str, str]) -> str | None:
    """Return what `origins` gives for the first of a step's predecessors that it has."""
    return next((origins[each] for each in predecessors(spec) if each in origins), None)


def _lost_artifacts(state: JobState, removed: list[ActionStatus]) -> str:
    """Return why a group's result changes if it loses these members, or empty text."""
    left_files = (n for n in removed if any(each.result.archive for each in state.leaves(n)))
    return next((f"{node.step} has gone" for node in left_files), "")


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
