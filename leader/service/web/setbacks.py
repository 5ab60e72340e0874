"""Which of a job's setbacks to explain first, where there is room for only a few."""

from collections import Counter

from leader.core.records import Action, Attempt, JobState, State
from leader.runtime.views import setbacks


def gravest_first(state: JobState) -> list[tuple[Action, Attempt | None]]:
    """Instances tend to fail alike, so a fan-out's second comes after every other action's first."""
    seen = Counter[str]()

    def rank(action: Action) -> tuple[bool, bool, int]:
        seen[step := action.parent or action.name] += 1
        return state.is_tolerated(action), action.state is not State.FAILED, seen[step]

    return sorted(setbacks(state), key=lambda pair: rank(pair[0]))
