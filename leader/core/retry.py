"""Whether, and when, an action runs again after an attempt that didn't succeed."""

from dataclasses import dataclass

from leader.core.plan import Policy
from leader.core.records import Action, Outcome, Reason

MAX_BACKOFF = 600.0
RELAUNCH_BACKOFF = 1.0
MAX_RELAUNCH_BACKOFF = 60.0


@dataclass(frozen=True)
class Decision:
    failures: int
    relaunches: int
    delay: float | None
    """None: the action has failed for good."""
    budget: str = ""


def decide(policy: Policy, action: Action, outcome: Outcome, *, started: bool) -> Decision:
    failures, relaunches = action.failures, action.relaunches
    if outcome.final:
        return Decision(failures, relaunches, None)
    if outcome.reason not in (Reason.LOST, Reason.LAUNCH_FAILED):
        failures += 1
        if failures >= policy.attempts:
            spent = f"after {failures} attempts" if failures > 1 else ""
            return Decision(failures, relaunches, None, spent)
        delay = _doubled(policy.backoff, failures - 1, max(MAX_BACKOFF, policy.backoff))
        return Decision(failures, relaunches, delay, f"retry {failures} of {policy.attempts - 1}")
    if started and not policy.rerun_if_lost:
        return Decision(failures, relaunches, None, "rerun-if-lost is false")
    if relaunches >= policy.relaunches:
        spent = f"after {relaunches + 1} launches" if relaunches else ""
        return Decision(failures, relaunches, None, spent)
    delay = _doubled(RELAUNCH_BACKOFF, relaunches, MAX_RELAUNCH_BACKOFF)
    relaunches += 1
    return Decision(failures, relaunches, delay, f"relaunch {relaunches} of {policy.relaunches}")


def _doubled(first: float, times: int, most: float) -> float:
    return min(first * 2.0 ** min(times, 60), most)
