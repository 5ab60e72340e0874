"""Decides whether a user may retry, stop or mark one node, and what else must then run again.

The rules are the same for a job that runs and for one that has ended. A node that is under way
never has anything upstream of it changed, since its values are worked out from there.
"""

from collections.abc import Iterator

from msgspec import structs

from leader.core.model import graph
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionFilter, ActionStatus, Intervention, State, Verb
from leader.core.model.steps import Kind
from leader.core.policies import restricted_approvals
from leader.core.policies.rerun_plan import (
    CANCELED_BEFORE,
    FAILED_BEFORE,
    FOLLOWS,
    LIST_CHANGED,
    Refusal,
    RerunPlan,
    based_on_earlier,
    has_outdated_items,
    is_in_earlier_round,
    is_kept_failure,
)
from leader.core.policies.stopping import pending_verdict, why_stopped

JOB_IS_ENDING = "the job is ending: ask again once it has"


def plan_intervention(state: JobState, name: str, intervention: Intervention) -> RerunPlan:
    """Return what the intervention reopens, which may be nothing, or raise `Refusal`."""
    if not (node := state.actions.get(name)):
        raise Refusal(f"{name} no longer exists, as its group has started over")
    _check(state, node, intervention)
    planner = _Planner(state)
    if node.state.ended:
        planner.reopen(node, intervention)
    elif intervention.verb is Verb.RETRY and node.children and node.state is State.RUNNING:
        planner.retry_within(node)
        if not (planner.result.reset or planner.result.partially_reset):
            raise Refusal(f"{name} is running, and nothing in it has failed: name one action in it")
    planner.result.interventions[name] = intervention
    if intervention.verb is Verb.MARK_COMPLETE:
        restricted_approvals.check_mark(state, node)
        return structs.replace(planner.result, changed_by=intervention.user)
    return planner.result


def _check(state: JobState, node: ActionStatus, intervention: Intervention) -> None:
    name, verb, job = node.name, intervention.verb, state.job
    if job.started is None:
        raise Refusal("the job has not started")
    if verb is Verb.STOP and node.state.ended:
        raise Refusal(f"{name} is {node.state} already")
    if verb is Verb.MARK_COMPLETE and node.state is State.COMPLETE:
        raise Refusal(f"{name} is complete already")
    if not job.state.ended and all(each.state.ended for each in state.children_of(None)):
        raise Refusal(JOB_IS_ENDING)
    if intervention.outputs and node.children is not None and state.kind_of(node) is Kind.FAN_OUT:
        raise Refusal(f"the outputs of {name} are those of its instances: mark each of those")
    if is_in_earlier_round(state, node):
        raise Refusal(f"a later round has used the result of {name}: resume with --from")
    if node.state.ended or verb is not Verb.RETRY:
        return
    if cause := why_stopped(state, node):
        raise Refusal(f"{name} is being stopped ({cause}): retry it once it has ended")
    attempts = state.attempts[name]
    has_attempt = attempts and not (attempts[-1].outcome or attempts[-1].superseded)
    if not (node.state is State.RUNNING or has_attempt or node.not_before):
        raise Refusal(f"{name} has not started yet")


def _is_under_way(node: ActionStatus) -> bool:
    return not node.state.ended and node.state is not State.PENDING


class _Planner:
    def __init__(self, state: JobState) -> None:
        self._state = state
        job = state.job
        # `--only` and `--skip` last for one generation, and `--until` until it is reached.
        lasting = ActionFilter(until=() if job.state is State.COMPLETE else job.filter.until)
        lasting = structs.replace(lasting, no_cache=job.filter.no_cache)
        self.result = RerunPlan(state.plan, lasting if job.state.ended else job.filter)

    def reopen(self, node: ActionStatus, intervention: Intervention) -> None:
        """Reopen a node that has ended, and each ended one around it."""
        state, result = self._state, self.result
        is_retry = intervention.verb is Verb.RETRY
        if is_retry and node.state in (State.FAILED, State.CANCELED):
            self._go_on_with(node)
        elif is_retry or not node.children:
            result.reset[node.name] = "asked for"
            result.forced.add(node.name)
        else:
            result.partially_reset[node.name] = "asked for"
        while True:
            self._check_upstream(node)
            parent = state.parent_of(node)
            self._visit_children(parent, retries_failures=False)
            if not parent or not parent.state.ended:
                break
            if has_outdated_items(state, parent):
                raise Refusal(f"the list of {parent.name} has changed: retry all of {parent.name}")
            result.partially_reset[parent.name] = f"{node.name} runs again"
            if parent.state is not State.CANCELED:
                result.one_attempt.add(parent.name)
            node = parent
        if not state.job.state.ended:
            self._check_may_run(node)

    def retry_within(self, node: ActionStatus) -> None:
        """Retry all that has failed in a node that runs."""
        self._visit_children(node, retries_failures=True)
        for child in self._state.children_of(node):
            is_stopped = why_stopped(self._state, child) or child.halt_reason
            if child.children and child.state is State.RUNNING and not is_stopped:
                self.retry_within(child)
            elif self.result.reruns(child.name):
                self._check_may_run(child)

    def _go_on_with(self, node: ActionStatus) -> None:
        """Run a failed or canceled node again, and keep what is complete in it."""
        cause = FAILED_BEFORE if node.state is State.FAILED else CANCELED_BEFORE
        if has_outdated_items(self._state, node):
            self.result.reset[node.name] = LIST_CHANGED
        elif node.children:
            self.result.partially_reset[node.name] = cause
            self._visit_children(node, retries_failures=True)
        else:
            self.result.reset[node.name] = cause

    def _visit_children(self, parent: ActionStatus | None, *, retries_failures: bool) -> None:
        state = self._state
        # In a parent that still runs, only a failure upstream can have canceled a node.
        has_ended = (parent or state.job).state.ended
        if not parent or state.kind_of(parent) is Kind.GROUP:
            self._visit_members(parent, retries_failures=retries_failures, has_ended=has_ended)
            return
        for child in state.children_of(parent):
            is_due = child.state is State.CANCELED or (
                retries_failures and child.state is State.FAILED
            )
            if is_due and not self.result.reruns(child.name):
                self._go_on_with(child)

    def _visit_members(
        self, group: ActionStatus | None, *, retries_failures: bool, has_ended: bool
    ) -> None:
        state, result = self._state, self.result
        members = {each.step: each for each in state.children_of(group)}
        # This maps each step that runs again, or follows one that does, to the node that does.
        origins: dict[str, str] = {}
        in_flow = ""
        for spec in graph.in_running_order(state.steps.members_of(group.step if group else None)):
            node, before = members[spec.name], graph.predecessors(spec)
            origin = next((origins[each] for each in before if each in origins), "")
            origin = origin or (in_flow if spec.in_finally else "")
            has_failed = node.state is State.FAILED and not is_kept_failure(node, spec)
            is_due = (retries_failures and has_failed) or (
                node.state is State.CANCELED and bool(origin or has_ended)
            )
            if result.reruns(node.name):
                pass
            elif origin:
                handled = members.get(spec.on_failure_of or "")
                is_due |= bool(handled and result.reruns(handled.name))
                is_due |= self._was_skipped_with_needs(node)
                self._follow(node, origin, is_due=is_due or bool(spec.in_finally and in_flow))
            elif is_due:
                self._go_on_with(node)
            if origin := (node.name if result.reruns(node.name) else origin):
                origins[spec.name] = origin
                in_flow = in_flow or ("" if spec.in_finally else origin)

    def _was_skipped_with_needs(self, node: ActionStatus) -> bool:
        """Tell whether a node was skipped as all of its needs were, and one of those runs again."""
        spec = self._state.spec_of(node)
        if node.state is not State.SKIPPED or node.postponed or node.intervention or node.children:
            return False
        needs = self._state.siblings(node, () if spec.implicit_needs else spec.needs)
        all_skipped = all(each.state is State.SKIPPED for each in needs)
        return all_skipped and any(self.result.reruns(each.name) for each in needs)

    def _follow(self, node: ActionStatus, origin: str, *, is_due: bool) -> None:
        """Decide about a node that comes after one that runs again."""
        if _is_under_way(node):
            raise Refusal(
                f"{node.name} comes after {origin}, and is under way: wait for it, or stop it first"
            )
        if node.state is State.PENDING:
            return
        if is_due:
            self.result.reset[node.name] = FOLLOWS + origin
        else:
            self.result.mark_stale(self._state, node, based_on_earlier(origin))

    def _check_upstream(self, node: ActionStatus) -> None:
        state, spec = self._state, self._state.spec_of(node)
        if node.level:
            return
        if spec.on_failure_of:
            (handled,) = state.siblings(node, [spec.on_failure_of])
            if handled.state is not State.FAILED:
                raise Refusal(f"{node.name} runs only if {handled.name} fails")
            return
        keeps_children = node.name in self.result.partially_reset
        for need in upstream_of(state, node):
            if keeps_children and not need.state.ended:
                raise Refusal(f"{node.name} comes after {need.name}, which has not ended")
            is_in_the_way = need.postponed or (need.state.ended and not state.is_tolerated(need))
            if is_in_the_way and not (spec.in_finally and spec.implicit_needs):
                how = "has not run" if need.postponed else f"is {need.state}"
                raise Refusal(f"{node.name} comes after {need.name}, which {how}: begin with that")

    def _check_may_run(self, node: ActionStatus) -> None:
        if cause := why_stopped(self._state, node):
            raise Refusal(
                f"{node.name} would be stopped at once ({cause}): ask again after the end"
            )
        for each in self._state.path_up(self._state.parent_of(node)):
            if each.state is State.QUEUED and each.failures:
                raise Refusal(f"{each.name} is about to start over, with all that is in it")
            if pending_verdict(each):
                raise Refusal(f"{each.name} is being stopped: ask again once it has ended")


def upstream_of(state: JobState, node: ActionStatus) -> Iterator[ActionStatus]:
    """Yield the nodes of a node's group that it comes after, the nearest first."""
    seen: set[str] = set()
    nearest = [node]
    while nearest:
        names = {name: None for each in nearest for name in state.spec_of(each).needs}
        nearest = state.siblings(node, (name for name in names if name not in seen))
        seen.update(names)
        yield from nearest
