"""Gathers what `leader status ID ACTION` adds for one action."""

from collections.abc import Callable
from typing import TypedDict

from leader.app.inspection.given import GivenJson, find_wanted, known_so_far
from leader.app.inspection.waiting import BlockerJson, blockers_of
from leader.app.queries.selection import Selection
from leader.core.model.job_state import JobState
from leader.core.model.state import Attempt, Job


class DetailsJson(TypedDict):
    given: GivenJson | None
    held_up_by: list[BlockerJson]


def details_of(
    state: JobState,
    selection: Selection,
    number: int | None,
    read_given: Callable[[Job, Attempt], GivenJson | None],
) -> DetailsJson:
    wanted = find_wanted(state, selection.name, number)
    given = read_given(state.job, wanted.attempt) if wanted.attempt else known_so_far(state, wanted)
    return {"given": given, "held_up_by": blockers_of(state, selection.holder)}
