"""Decides whether and when an action runs again, after an attempt that didn't succeed."""

from msgspec import Struct

from leader.core.model.formatting import show_duration, show_memory
from leader.core.model.plan import ActionSpec, RunPolicy, Wait
from leader.core.model.state import ActionStatus, Attempt, Reason

MAX_BACKOFF = 600.0
RELAUNCH_BACKOFF = 1.0
MAX_RELAUNCH_BACKOFF = 60.0


class RetryDecision(Struct, frozen=True):
    delay: float | None
    """Is None if the action has failed for good."""
    remark: str = ""
    probing: bool = False


def decide(
    spec: ActionSpec, action: ActionStatus, attempt: Attempt, *, most_memory: int, now: float
) -> RetryDecision:
    """Charge the attempt to the action's budgets, and decide what follows."""
    outcome = attempt.outcome
    assert outcome is not None
    if outcome.final:
        return RetryDecision(None)
    if outcome.reason is Reason.LOST and attempt.got_waiting_container and not attempt.nonce:
        lost = "its worker" if attempt.worker else "the prestarted one"
        return RetryDecision(0.0, f"gets another container, as {lost} was lost")
    if outcome.reason in (Reason.LOST, Reason.LAUNCH_FAILED):
        return _relaunch(spec.policy, action, started=attempt.nonce is not None)
    if outcome.reason is Reason.OOM and attempt.size.memory < most_memory:
        action.memory = min(2 * attempt.size.memory, most_memory)
        return RetryDecision(0.0, f"runs again with {show_memory(action.memory)}")
    if spec.wait and outcome.reason is not Reason.OOM:
        return _probe_again(spec.wait, action, now)
    codes = spec.policy.retry_on
    is_listed = outcome.reason is not Reason.EXIT or codes is None or outcome.exit_code in codes
    decision = _retry(spec.policy, action, is_listed=is_listed)
    if (within := spec.policy.retry_within) is None or spec.wait or decision.delay is None:
        return decision
    if action.failures == 1 or action.since is None:
        action.since = now if attempt.started is None else attempt.started
    if now + decision.delay > action.since + within:
        return RetryDecision(None, f"no retry can start within {show_duration(within)}")
    return decision


def has_attempts_left(policy: RunPolicy, node: ActionStatus) -> bool:
    """Tell whether a node would run again if it failed now."""
    return node.failures + 1 < policy.attempts


def decide_for_group(policy: RunPolicy, group: ActionStatus) -> RetryDecision:
    """Charge a failure to the group's budget, and decide whether all of it runs again."""
    return _retry(policy, group, is_listed=True)


def _retry(policy: RunPolicy, action: ActionStatus, *, is_listed: bool) -> RetryDecision:
    action.failures += 1
    if action.failures >= policy.attempts:
        return RetryDecision(
            None, f"after {action.failures} attempts" if action.failures > 1 else ""
        )
    if not is_listed:
        return RetryDecision(None, "not in retry-on")
    most = max(MAX_BACKOFF, policy.backoff) if policy.max_backoff is None else policy.max_backoff
    delay = _doubled(policy.backoff, action.failures - 1, most)
    return RetryDecision(delay, f"retry {action.failures} of {policy.attempts - 1}{_in(delay)}")


def _relaunch(policy: RunPolicy, action: ActionStatus, *, started: bool) -> RetryDecision:
    if started and not policy.rerun_if_lost:
        return RetryDecision(None, "rerun-if-lost is false")
    if action.relaunches >= policy.relaunches:
        return RetryDecision(
            None, f"after {action.relaunches + 1} launches" if action.relaunches else ""
        )
    delay = _doubled(RELAUNCH_BACKOFF, action.relaunches, MAX_RELAUNCH_BACKOFF)
    action.relaunches += 1
    return RetryDecision(delay, f"relaunch {action.relaunches} of {policy.relaunches}{_in(delay)}")


def _probe_again(wait: Wait, action: ActionStatus, now: float) -> RetryDecision:
    """Plan the next probe. The last is at the deadline, or as soon after it as there is a leader."""
    delay = wait.every
    if wait.timeout is not None:
        if (left := (action.since or 0) + wait.timeout - now) <= 0:
            return RetryDecision(None, f"the wait timed out after {show_duration(wait.timeout)}")
        delay = min(delay, left)
    action.relaunches = 0  # each probe has its own budget
    return RetryDecision(delay, f"probes again{_in(delay)}", probing=True)


def _in(delay: float) -> str:
    return f" in {show_duration(delay)}" if delay else ""


def _doubled(first: float, times: int, most: float) -> float:
    return min(first * 2.0 ** min(times, 60), most)
