"""Resets the nodes that run again, as a resume or an intervention has planned."""

from msgspec import structs

from leader.core.model import job_updates
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionResult, ActionStatus, Intervention, State, Verb
from leader.core.model.steps import Kind
from leader.core.model.transaction import Transaction
from leader.core.policies.rerun_plan import RerunPlan
from leader.core.policies.stopping import pending_verdict

POSTPONED = "left for a later resume"


def apply(rerun_plan: RerunPlan, transaction: Transaction) -> None:
    state = transaction.state
    kept = [state.actions[name] for name in rerun_plan.reset if name not in rerun_plan.added]
    removed = [state.actions[name] for name in rerun_plan.removed]
    below = [each for node in (*kept, *removed) for each in state.descendants(node)]
    for node in (*below, *removed):
        transaction.drop(node)
    if changed := rerun_plan.plan != state.plan:
        transaction.set_plan(rerun_plan.plan)
    transaction.job.filter = rerun_plan.filter
    job_updates.note_changed_by(transaction.job, rerun_plan.changed_by)
    for node in (*kept, *rerun_plan.added.values()):
        is_reset = node.name in rerun_plan.reset
        transaction.save_action(_fresh(node, rerun_plan) if is_reset else node)
    for node in (*removed, *rerun_plan.added.values()):
        if parent := state.parent_of(node):
            _count_children(state, parent, node)
            transaction.save_action(parent)
    for name, count in rerun_plan.item_counts.items():
        state.actions[name].children = count
    for name in rerun_plan.partially_reset:
        _reopen(transaction, state.actions[name], rerun_plan)
    _mark(rerun_plan, transaction)
    for attempt in state.live_attempts():
        gone = attempt.action in rerun_plan.reset or attempt.action not in state.actions
        # An attempt that hasn't started has the old files and size, and costs nothing to replace.
        if gone or (changed and not attempt.nonce):
            attempt.superseded = True
        attempt.from_older_plan |= changed
        transaction.save_attempt(attempt)


def _mark(rerun_plan: RerunPlan, transaction: Transaction) -> None:
    nodes = transaction.state.actions
    for name, cause in rerun_plan.stale.items():
        # A round is dropped if an earlier one runs again.
        if node := nodes.get(name):
            node.stale = node.stale or cause
            transaction.save_action(node)
    for name in rerun_plan.postponed:
        nodes[name].postponed = True
        transaction.set_action(nodes[name], State.SKIPPED, POSTPONED)
    for name, intervention in rerun_plan.interventions.items():
        nodes[name].intervention = intervention
        transaction.save_action(nodes[name])
        transaction.report_intervention(name, intervention)


def _fresh(node: ActionStatus, rerun_plan: RerunPlan) -> ActionStatus:
    asked = rerun_plan.interventions.get(node.name)
    # Whoever marks a failed action as complete vouches for what it has left.
    keeps_result = asked and asked.verb is Verb.MARK_COMPLETE
    return ActionStatus(
        name=node.name,
        step=node.step,
        level=node.level,
        parent=node.parent,
        item=node.item,
        memory=node.memory,
        result=node.result if keeps_result else ActionResult(),
        answer=node.answer if keeps_result and node.answer and node.answer.approved else None,
        forced=_is_forced(node, rerun_plan),
        intervention=_still_to_apply(node),
    )


def _is_forced(node: ActionStatus, rerun_plan: RerunPlan) -> bool:
    return node.name in rerun_plan.forced or (node.forced and node.state is not State.COMPLETE)


def _still_to_apply(node: ActionStatus) -> Intervention | None:
    """Return a stop or a mark that a node's turn has not yet come for."""
    is_marked = node.intervention and node.intervention.verb is Verb.MARK_COMPLETE
    if is_marked and node.state is State.CANCELED:
        return node.intervention
    return pending_verdict(node)


def _count_children(state: JobState, parent: ActionStatus, child: ActionStatus) -> None:
    """Correct a parent's count, after a round was removed or a member was added or removed."""
    if child.level:
        parent.children = min(parent.children or 0, child.index)
    else:
        parent.children = len(state.steps.members_of(parent.step))


def _reopen(transaction: Transaction, node: ActionStatus, rerun_plan: RerunPlan) -> None:
    """Give a node that keeps its children fresh budgets. An item waits for its place again."""
    state = transaction.state
    # A queue that a node was canceled in may still hold it, and must go on to see it as ended.
    transaction.save_action(node := structs.replace(node, intervention=_still_to_apply(node)))
    node.result, node.halt_reason, node.timed_out = ActionResult(), "", False
    node.postponed, node.one_attempt = False, node.name in rerun_plan.one_attempt
    node.failures, node.not_before, node.since = 0, 0.0, None
    repeat, rounds = state.spec_of(node).repeat, node.children or 0
    if repeat and state.kind_of(node) is Kind.LOOP:
        node.forced = _is_forced(node, rerun_plan)
        node.first_round = min(node.first_round, rounds - 1)
        reached_max = rounds - node.first_round >= repeat.max
        if reached_max and node.state.ended and state.child_at(node, rounds - 1).state.ended:
            node.first_round = rounds
    waits = node.item is not None and node.state is not State.RUNNING
    transaction.set_action(node, State.QUEUED if waits else State.RUNNING)
