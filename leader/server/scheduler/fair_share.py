"""Orders the queue between teams. Within a team, the queue's own order holds."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

Item = TypeVar("Item")
Team = str | None


class FairShare:
    """Gives the next turn to the team that has the fewest tasks, and then to the longest unserved."""

    def __init__(self) -> None:
        self._tasks = Counter[Team]()
        self._last_turn: dict[Team, int] = {}
        self._turns = itertools.count(1)

    def recount(self, running: Iterable[Team]) -> None:
        """Take the team of each task that is running now."""
        self._tasks = Counter(running)

    def note_started(self, team: Team) -> None:
        self._tasks[team] += 1
        self._last_turn[team] = next(self._turns)

    def in_turn(self, queues: Mapping[Team, Iterable[Item]]) -> Iterator[Item]:
        """Yield every item. A team's turn lasts until one of its items has been noted as started."""
        left = {team: iter(queue) for team, queue in queues.items()}
        while left:
            team = min(left, key=self._rank)
            rank = self._rank(team)
            for item in left[team]:
                yield item
                if self._rank(team) != rank:
                    break
            else:
                del left[team]

    def _rank(self, team: Team) -> tuple[int, int]:
        return self._tasks[team], self._last_turn.get(team, 0)
