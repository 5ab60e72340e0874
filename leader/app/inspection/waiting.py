"""Finds what a pending node is really held up by, which may be several needs away."""

from collections import deque
from typing import TypedDict

from leader.app.views.explain import explain
from leader.core.model.graph import predecessors
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State

MAX_BLOCKERS = 5


class BlockerJson(TypedDict):
    action: str
    state: str
    message: str


def blockers_of(state: JobState, node: ActionStatus) -> list[BlockerJson]:
    """Return the nearest nodes before a pending one that are under way."""
    found: list[BlockerJson] = []
    pending, seen = deque([node] if node.state is State.PENDING else []), set[str]()
    while pending and len(found) < MAX_BLOCKERS:
        each = pending.popleft()
        if each.state is not State.PENDING:
            message = explain(state, each)
            found.append({"action": each.name, "state": each.state, "message": message})
        elif not each.level:
            needs = state.siblings(each, predecessors(state.spec_of(each)))
            pending += (need for need in needs if not need.state.ended and need.name not in seen)
            seen.update(need.name for need in needs)
    return found
