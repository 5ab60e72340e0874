"""Says what a state leaves out: who has intervened, which results are stale, and what is left to run."""

from leader.app.views.explain import why_stale
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State, Verb

MARKS = {Verb.STOP: "stopped", Verb.MARK_COMPLETE: "marked"}


def with_marks(state: JobState, node: ActionStatus, remark: str) -> str:
    """Add to a remark on a node who has intervened, and why its result is stale."""
    parts = [remark]
    if node.intervention and str(node.intervention) not in remark:
        parts.append(str(node.intervention))
    if cause := why_stale(state, node):
        parts.append(f"stale{' in part' if _has_fresh_result(state, node) else ''}: {cause}")
    return "; ".join(filter(None, parts))


def mark_of(state: JobState, node: ActionStatus) -> str:
    """Return one word for an ended node, where there is no room for a remark, or else empty text."""
    if not node.state.ended:
        return ""
    if node.postponed:
        return "postponed"
    if node.intervention and node.intervention.verb in MARKS:
        return MARKS[node.intervention.verb]
    return "stale" if node.state is State.COMPLETE and why_stale(state, node) else ""


def stale_names(state: JobState) -> list[str]:
    return [node.name for node in state.actions.values() if node.stale]


def postponed_names(state: JobState) -> list[str]:
    """Name the nodes that are left whole for a later resume."""
    return [node.name for node in state.actions.values() if node.postponed and not node.children]


def _has_fresh_result(state: JobState, node: ActionStatus) -> bool:
    return any(not each.stale and state.attempts[each.name] for each in state.leaves(node))
