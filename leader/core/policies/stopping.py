"""Decides which nodes a cancel, a timeout, a fault, `fail-fast` or a user's stop applies to."""

from collections.abc import Iterator

from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Intervention, State, Verb
from leader.core.model.steps import Kind
from leader.core.policies import retry

CANCELED = "the job was canceled"


def pending_verdict(node: ActionStatus) -> Intervention | None:
    """Return the stop or the mark that will decide how an unfinished node ends."""
    intervention = node.intervention
    if intervention and intervention.verb in (Verb.STOP, Verb.MARK_COMPLETE):
        return None if node.state.ended else intervention
    return None


def why_stopped(state: JobState, node: ActionStatus) -> str:
    """Return why a node may not go on, or empty text.

    Only a forced cancel reaches into a `finally` from outside, and `fail-fast` spares error actions.
    """
    job = state.job
    if job.forcing:
        return CANCELED
    handles_error = False
    for each in state.path_up(node):
        # A node that is still pending gets its verdict when its turn comes.
        if each.intervention and each.state is not State.PENDING and pending_verdict(each):
            return (
                str(each.intervention) if each is node else f"{each.name} was {each.intervention}"
            )
        if each is not node and each.halt_reason and (each.timed_out or not handles_error):
            return each.halt_reason
        if not each.level:
            spec = state.spec_of(each)
            if spec.in_finally:
                return ""
            handles_error = handles_error or bool(spec.on_failure_of)
    if job.canceling:
        return CANCELED
    if job.fault:
        return job.fault
    return "" if handles_error and not job.timed_out else job.halt_reason


def failing_fast(state: JobState, failed: ActionStatus) -> Iterator[ActionStatus | None]:
    """Yield the groups with `fail-fast` that a node's failure is sure to fail, from the inside out.

    None stands for the job.
    """
    for each in state.path_up(failed):
        spec = state.spec_of(each)
        if each is not failed and spec.group and state.kind_of(each) is Kind.GROUP:
            if spec.group.fail_fast:
                yield each
            if retry.has_attempts_left(spec.policy, each):
                return
        is_excused = spec.policy.allow_failure or spec.on_failure_of or spec.in_finally
        if is_excused:
            return
    if state.plan.fail_fast:
        yield None
