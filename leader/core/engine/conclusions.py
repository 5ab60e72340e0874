"""Decides how a node ends if it has no attempt to decide that, or what follows in place of its end."""

from collections.abc import Callable

from msgspec import structs

from leader.core.engine.action import ActionRunner
from leader.core.model import conclusion
from leader.core.model.formatting import counted
from leader.core.model.state import ActionResult, ActionStatus, State, Verb
from leader.core.model.steps import Kind
from leader.core.model.transaction import Transaction
from leader.core.policies import retry
from leader.core.policies.filters import NodeFilter
from leader.core.policies.stopping import pending_verdict, why_stopped
from leader.core.templating.renderer import ActionRenderer
from leader.expressions.syntax import ExpressionError

Ending = tuple[State, str]


def apply_verdict(node: ActionStatus, state: State, message: str) -> Ending:
    """Return how a node ends if a user has stopped or marked it, and give it the mark's outputs."""
    if not (verdict := pending_verdict(node)):
        return state, message
    if verdict.verb is Verb.MARK_COMPLETE:
        outputs = {**node.result.outputs, **verdict.outputs}
        node.result = structs.replace(node.result, outputs=outputs)
        node.postponed = False
        return State.COMPLETE, str(verdict)
    if state is State.COMPLETE:  # the stop came too late
        node.intervention = None
        return state, message
    node.postponed = False
    return State.FAILED, str(verdict)


class Conclusions:
    def __init__(
        self,
        transaction: Transaction,
        renderer: ActionRenderer,
        runs: ActionRunner,
        node_filter: NodeFilter,
        *,
        next_round: Callable[[ActionStatus], None],
    ) -> None:
        self._transaction = transaction
        self._state = transaction.state
        self._renderer = renderer
        self._runs = runs
        self._filter = node_filter
        self._next_round = next_round

    def as_asked(self, node: ActionStatus) -> Ending | None:
        """Return how a node whose turn has come ends without running, if a user has asked for that."""
        if pending_verdict(node):
            return apply_verdict(node, State.CANCELED, "")
        if ending := self._skipped(node):
            return ending
        if cause := self._filter.why_postponed(node):
            node.postponed = True
            return State.SKIPPED, cause
        return None

    def of(self, node: ActionStatus) -> Ending | None:
        """Return how a node ends once all its children have, or None if it goes on."""
        if ending := self._skipped(node):
            return ending
        kind = self._state.kind_of(node)
        if kind is Kind.FAN_OUT:
            ending = self._of_fan_out(node)
        elif kind is Kind.LOOP:
            ending = self._of_loop(node)
        else:
            ending = self._of_group(node)
        went_well = ending and ending[0] in (State.COMPLETE, State.SKIPPED)
        if went_well and (child := self._postponed_child(node)):
            node.postponed = True
            return State.SKIPPED, child.message
        return ending

    def _skipped(self, node: ActionStatus) -> Ending | None:
        if not (skip := self._filter.skip_of(node)) or pending_verdict(node):
            return None
        node.intervention = skip
        return State.SKIPPED, str(skip)

    def _postponed_child(self, node: ActionStatus) -> ActionStatus | None:
        return next((each for each in self._state.children_of(node) if each.postponed), None)

    def _of_fan_out(self, node: ActionStatus) -> Ending:
        may_fail = self._state.spec_of(node).policy.allow_failure
        if may_fail and (warning := conclusion.partial_results_warning(self._state, node)):
            self._transaction.warn(warning, action=node.name)
        return conclusion.of_fan_out(self._state.children_of(node), may_fail=may_fail)

    def _of_loop(self, loop: ActionStatus) -> Ending | None:
        repeat = self._state.spec_of(loop).repeat
        assert repeat
        assert loop.children
        last = self._state.child_at(loop, loop.children - 1)
        rounds = counted(loop.children, "round")
        try:
            if last.state is State.FAILED:
                ending = State.FAILED, f"{last.name}: {last.message}"
            elif last.state is not State.COMPLETE:
                ending = last.state, last.message
            elif self._renderer.is_last_round(last):
                ending = State.COMPLETE, f"after {rounds}"
            elif loop.children - loop.first_round >= repeat.max or pending_verdict(loop):
                ending = State.FAILED, f"`{repeat.until}` is still false after {rounds}"
            else:
                self._next_round(loop)
                return None
        except ExpressionError as error:
            ending = State.FAILED, str(error)
        finally:
            self._runs.forget_children(last)  # `until` has read them
        loop.result = ActionResult(outputs=last.result.outputs)
        return ending

    def _of_group(self, group: ActionStatus) -> Ending | None:
        spec = self._state.spec_of(group)
        policy = spec.policy
        state, message = conclusion.of_group(self._state, group, with_finally=True)
        verdict = pending_verdict(group)
        if verdict and verdict.verb is Verb.MARK_COMPLETE:
            group.result = ActionResult(outputs=self._renderer.outputs(group, partial=True))
        elif state is State.COMPLETE and not self._postponed_child(group):
            try:
                if outputs := self._renderer.outputs(group):
                    group.result = ActionResult(outputs=outputs)
            except ExpressionError as error:
                state, message = State.FAILED, str(error)
        if state is not State.FAILED:
            return state, message
        # A group that was cut short must run again in a resume, so its failure can't be excused.
        excused = (
            policy.allow_failure or spec.on_failure_of or retry.has_attempts_left(policy, group)
        )
        if excused and (cause := why_stopped(self._state, group)):
            return State.CANCELED, cause
        if group.one_attempt or not self._filter.may_start_over(group):
            return State.FAILED, message
        decision = retry.decide_for_group(policy, group)
        message = "; ".join(filter(None, (message, decision.remark)))
        if decision.delay is None:
            return State.FAILED, message
        group.not_before = self._transaction.now + decision.delay
        self._transaction.set_action(group, State.QUEUED, message)
        self._runs.start_over(group)
        return None
