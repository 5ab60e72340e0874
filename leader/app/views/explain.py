"""Says in words how a node stands, and finds the failures that are worth explaining."""

from collections import Counter
from collections.abc import Iterable, Iterator

from leader.core.model.formatting import counted, first_few
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Phase, State
from leader.core.model.steps import Kind
from leader.core.policies.interventions import upstream_of
from leader.core.policies.stopping import pending_verdict
from leader.runtime.events import timestamp


def explain(state: JobState, action: ActionStatus) -> str:
    """Say in one line why an action waits, or how it ended."""
    last = next(iter(state.attempts[action.name][-1:]), None)
    if action.state.ended:
        return action.message
    if verdict := pending_verdict(action):
        is_pending = action.state is State.PENDING
        return f"{verdict}, {'for when its turn comes' if is_pending else 'and is being ended'}"
    if action.state is State.PENDING:
        return _why_pending(state, action)
    if action.children and action.state is State.RUNNING:
        return progress_of(state, action)
    if last and not last.outcome and not last.superseded:
        usual = {
            Phase.ASKED: "asking for a container",
            Phase.SUBMITTED: "its container is starting",
        }
        return last.waiting or usual.get(last.phase, "")
    if action.not_before and last and last.outcome and not last.abandoned:
        kind = "probe" if action.state is State.WAITING else "attempt"
        return f"{last.outcome.message}; the next {kind} is due at {timestamp(action.not_before)}"
    if 0 < (workers := state.spec_of(action).policy.workers) <= _parallelism(state, action):
        return action.message or f"waits for its turn on {counted(workers, 'worker')}"
    return action.message or f"waits for a slot: the parallelism is {_parallelism(state, action)}"


def why_stale(state: JobState, node: ActionStatus) -> str:
    """Return why the result of a node, or of any in it, may be out of date."""
    if not node.children:
        return node.stale
    return next((each.stale for each in state.descendants(node) if each.stale), "")


def progress_of(state: JobState, node: ActionStatus) -> str:
    """Count a loop's rounds, or the children of a fan-out or a group by their states."""
    if state.kind_of(node) is not Kind.LOOP:
        return state_counts(state.children_of(node))
    rounds, repeat = counted(node.children or 0, "round"), state.spec_of(node).repeat
    if node.state.ended or not repeat:
        return rounds
    return f"{rounds} so far, of at most {node.first_round + repeat.max}"


def state_counts(nodes: Iterable[ActionStatus]) -> str:
    counts = Counter(map(_counted_as, nodes))
    words = (*State, "cached", "postponed")
    return ", ".join(f"{counts[each]} {each}" for each in words if counts[each])


def _counted_as(node: ActionStatus) -> str:
    if node.postponed:
        return "postponed"
    return "cached" if node.cached_from else node.state


def failures(
    state: JobState, among: Iterable[ActionStatus]
) -> list[tuple[ActionStatus, Attempt | None]]:
    """Return the nodes that have failed or wait to run again, each with the attempt that says why.

    The gravest come first. Items tend to fail alike, so a step's second failure comes after every
    other step's first.
    """
    seen = Counter[str]()

    def rank(action: ActionStatus) -> tuple[bool, bool, int]:
        seen[action.step] += 1
        return (
            is_allowed_failure(state, action),
            action.state is not State.FAILED,
            seen[action.step],
        )

    return sorted(_failures(state, among), key=lambda pair: rank(pair[0]))


def is_allowed_failure(state: JobState, node: ActionStatus) -> bool:
    """Tell whether a node has failed where it, or a group around it, has `allow-failure`."""
    specs = map(state.spec_of, state.path_up(node))
    return node.state is State.FAILED and any(spec.policy.allow_failure for spec in specs)


def _failures(
    state: JobState, among: Iterable[ActionStatus]
) -> Iterator[tuple[ActionStatus, Attempt | None]]:
    for action in among:
        if action.state is State.FAILED and not _has_child_to_blame(state, action):
            last = _last_failure(state, action)
            explains = (
                last and last.outcome and action.message.startswith(last.outcome.message[:200])
            )
            yield action, last if explains else None
        elif action.not_before and action.state is State.QUEUED:
            last = _last_failure(state, action)
            if last or state.kind_of(action) is Kind.GROUP:
                yield action, last


def _last_failure(state: JobState, action: ActionStatus) -> Attempt | None:
    for last in state.attempts[action.name][-1:]:
        if last.outcome and last.outcome.message and not last.superseded:
            return last
    return None


def _has_child_to_blame(state: JobState, node: ActionStatus) -> bool:
    """Tell whether a child says why a node failed. None does if, say, a loop has reached `max`."""
    return not node.timed_out and any(
        child.state is State.FAILED and (child.level or not state.is_tolerated(child))
        for child in state.children_of(node)
    )


def _why_pending(state: JobState, action: ActionStatus) -> str:
    spec = state.spec_of(action)
    if state.job.is_queued:
        return "waits for the job to start"
    if action.level:
        return "waits for its turn"
    if spec.on_failure_of:
        return f"runs if {state.specs[spec.on_failure_of].local_name} fails"
    needs = state.siblings(action, spec.needs)
    if unmet := [state.spec_of(need).local_name for need in needs if not need.state.ended]:
        return f"waits for {first_few(unmet, 3)}"
    if spec.in_finally:
        return "waits for the flow to end"
    again = (each for each in upstream_of(state, action) if not each.state.ended)
    earlier = next(again, None) if any(need.stale or need.children for need in needs) else None
    return f"waits for {state.spec_of(earlier).local_name}" if earlier else "waits for a leader"


def _parallelism(state: JobState, action: ActionStatus) -> int:
    own = state.spec_of(action).policy.parallelism if action.item is not None else None
    return min(own or state.parallelism, state.parallelism)
