"""Arranges the items of a fan-out, or the rounds of a loop, against the steps of their group."""

from collections import Counter

from leader.core.model.job_state import JobState, member_name
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind, kind_at

# A step of many items is shown in the first of these states that any of them is in.
BY_WEIGHT = (
    State.FAILED, State.RUNNING, State.WAITING, State.QUEUED,
    State.PENDING, State.CANCELED, State.COMPLETE, State.SKIPPED,
)  # fmt: skip


def columns_of(state: JobState, node: ActionStatus) -> list[ActionSpec]:
    """Return the steps in each child of a fan-out or a loop. It has none unless those are groups."""
    spec = state.spec_of(node)
    if state.kind_of(node) is Kind.GROUP or kind_at(spec, node.level + 1) is not Kind.GROUP:
        return []
    return state.steps.members_of(spec.name)


def cell_of(state: JobState, row: ActionStatus, column: ActionSpec) -> ActionStatus | None:
    """Return a step's node in an item or a round, or None if that has not started."""
    return state.actions[member_name(row, column)] if row.children else None


def state_in(state: JobState, row: ActionStatus, column: ActionSpec) -> State:
    """Return a step's state in an item or a round, even if that never started."""
    if cell := cell_of(state, row, column):
        return cell.state
    if not row.state.ended:
        return State.PENDING
    return State.SKIPPED if row.state is State.SKIPPED else State.CANCELED


def count_states(state: JobState, rows: list[ActionStatus], column: ActionSpec) -> Counter[State]:
    return Counter(state_in(state, row, column) for row in rows)
