"""Shares the permits of a lock, a pool or a unit among jobs, by rank and then in the order of asking."""

import math
from collections.abc import Callable, Iterator

from msgspec import Struct, structs

KEPT_FROM_BACKFILLS = 0.25


class Allocation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Counts one job's permits. It stays while the job has no leader, because its actions run on."""

    job: str
    slug: str
    epoch: int
    """Rises with each new leader of the job, so that an earlier leader's write is ignored."""
    held: int = 0
    wanted: int = 0
    rank: int = 0
    """Holds the job's `rank`, which follows from its priority."""
    backfill: bool = False
    team: str | None = None


def kept_from_backfills(limit: int) -> int:
    """Return how many places a backfill leaves free, so that other jobs find room at once."""
    return max(min(math.ceil(limit * KEPT_FROM_BACKFILLS), limit - 1), 0)


def allocate(
    allocations: list[Allocation],
    mine: Allocation,
    limit: int,
    can_take: Callable[[Allocation], bool],
) -> tuple[list[Allocation], int]:
    """Return the allocations with `mine` updated, and the number of permits that it was granted."""
    others = [each for each in allocations if each.slug != mine.slug]
    place = len(others)
    for index, each in enumerate(allocations):
        if each.slug == mine.slug and each.epoch > mine.epoch:
            return allocations, 0
        if each.slug == mine.slug and each.wanted:
            place = index
    free = limit - mine.held - sum(each.held for each in others)
    for other in _ahead_of(mine, [*others[:place], mine, *others[place:]]):
        if mine.wanted and free > 0 and can_take(other):
            free -= _grantable(other, free, limit)
    if granted := _grantable(mine, free, limit):
        served = structs.replace(mine, held=mine.held + granted, wanted=mine.wanted - granted)
        return [*others, served], granted
    if not mine.held and not mine.wanted:
        return others, 0
    return [*others[:place], mine, *others[place:]], 0


def _ahead_of(mine: Allocation, line: list[Allocation]) -> Iterator[Allocation]:
    """Yield the allocations that are served first. Rank only swaps the places that a team has."""
    waiting = [each for each in line if each.wanted]
    by_rank = sorted(waiting, key=lambda each: -each.rank)
    teams = {each.team for each in waiting}
    of_team = {team: iter([each for each in by_rank if each.team == team]) for team in teams}
    for place in waiting:
        if (served := next(of_team[place.team])) is mine:
            return
        yield served


def _grantable(allocation: Allocation, free: int, limit: int) -> int:
    kept = kept_from_backfills(limit) if allocation.backfill else 0
    return max(min(free - kept, allocation.wanted), 0)
