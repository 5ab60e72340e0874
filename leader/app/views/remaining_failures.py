"""Finds the failures that a retry, a mark or `--only` leaves as they are, and what they hold up."""

from collections.abc import Iterator

from leader.core.model.graph import in_running_order
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State, Verb
from leader.core.model.steps import Kind
from leader.core.policies.rerun_plan import RerunPlan, is_kept_failure


def remaining_failures(state: JobState, rerun_plan: RerunPlan) -> list[str]:
    """Name the nodes that stay failed, so that the job can't complete."""
    nodes = state.children_of(None)
    return [name for node in nodes for name in _failures_in(state, rerun_plan, node)]


def blocked_steps(state: JobState, rerun_plan: RerunPlan) -> dict[str, str]:
    """Map each step that is still to run to a failure before it that an intervention leaves."""
    if not rerun_plan.interventions:
        return {}
    reopened = (state.actions[name] for name in rerun_plan.partially_reset)
    groups = [None, *(each for each in reopened if state.kind_of(each) is Kind.GROUP)]
    return dict(pair for group in groups for pair in _blocked_in(state, rerun_plan, group))


def _blocked_in(
    state: JobState, rerun_plan: RerunPlan, group: ActionStatus | None
) -> Iterator[tuple[str, str]]:
    members = {each.step: each for each in state.children_of(group)}
    failures: dict[str, str] = {}
    for spec in in_running_order(state.steps.members_of(group.step if group else None)):
        if spec.on_failure_of or (spec.in_finally and spec.implicit_needs):
            continue
        node = members[spec.name]
        if failed := next(_failures_in(state, rerun_plan, node), None):
            failures[spec.name] = failed
        elif failed := next((failures[each] for each in spec.needs if each in failures), None):
            failures[spec.name] = failed
            if node.name in rerun_plan.reset or node.state is State.PENDING:
                yield node.name, failed


def _failures_in(state: JobState, rerun_plan: RerunPlan, node: ActionStatus) -> Iterator[str]:
    spec, asked = state.spec_of(node), rerun_plan.interventions.get(node.name)
    is_marked = asked and asked.verb is Verb.MARK_COMPLETE
    is_skipped = not {node.name, node.step}.isdisjoint(rerun_plan.filter.skip)
    if is_marked or is_skipped or node.name in rerun_plan.reset or node.name in rerun_plan.removed:
        return
    # A group that runs may yet start over, but a fan-out never takes up a failed item by itself.
    is_running_fan_out = node.state is State.RUNNING and state.kind_of(node) is Kind.FAN_OUT
    if node.name in rerun_plan.partially_reset or is_running_fan_out:
        if not (spec.policy.allow_failure or spec.on_failure_of):
            for child in state.children_of(node):
                yield from _failures_in(state, rerun_plan, child)
    elif node.state is State.FAILED and not is_kept_failure(node, spec):
        yield node.name
