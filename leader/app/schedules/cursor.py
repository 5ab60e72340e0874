"""Tracks which slots of a cron expression have been dealt with, for schedules and pipelines alike.

A slot's job is stored under an id that is derived from the slot, and only then is the cursor moved
past it. So no crash loses a slot, and no second replica or wrong clock runs one twice.
"""

import functools
import itertools
from datetime import UTC, datetime

from msgspec import Struct, structs

from leader.definition.parsing.cron import Cron

# With `catch-up: none`, a slot still runs if it is no more than this late.
GRACE_SECONDS = 60.0
# A cursor that is further ahead than this was moved by a wrong clock.
MAX_CLOCK_SKEW = 60.0
MAX_GAPS = 8
# This keeps one schedule that is catching up from delaying the others.
MAX_SLOTS_PER_PASS = 20


class Cursor(Struct, frozen=True, kw_only=True):
    cron: str
    timezone: str
    since: float
    """Says from when this expression has been in force."""
    time: float
    """Gives the time up to which slots have been dealt with."""
    gaps: tuple[tuple[float, float], ...] = ()
    """Holds the latest periods before that whose slots were skipped, and so have no job."""

    def position(self, now: float) -> float:
        """Return the time after which slots are still to come.

        This is `time`, unless a clock that was ahead has moved that past the present.
        """
        gap = next((gap for gap in self.gaps if gap[0] <= now < gap[1]), None)
        return gap[0] if gap and self.is_ahead(now) else self.time

    def is_ahead(self, now: float) -> bool:
        return self.time > now + MAX_CLOCK_SKEW

    def upcoming(self, now: float) -> float | None:
        """Return the first slot that has not been dealt with, which may be in the past."""
        return next_slot(self.cron, self.timezone, self.position(now))

    def is_due(self, now: float) -> bool:
        return (slot := self.upcoming(now)) is not None and slot <= now

    def due_slots(self, catch_up: str, now: float) -> list[float]:
        cron, start = Cron(self.cron, self.timezone), self.position(now)
        if catch_up == "all":
            return list(itertools.islice(cron.between(start, now), MAX_SLOTS_PER_PASS))
        latest = cron.before(int(now) + 1)
        if latest is None or latest <= start:
            return []
        return [latest] if catch_up == "latest" or now - latest <= GRACE_SECONDS else []

    def advanced(self, start: float, slots: list[float], now: float) -> "Cursor":
        """Return the cursor after the slots that were due from the position `start` have got jobs."""
        reached = slots[-1] if slots else now
        if self.position(now) >= reached:
            return self
        if self.time > reached:
            gaps = [(reached if begin == start else begin, end) for begin, end in self.gaps]
            return structs.replace(self, gaps=tuple(gaps))
        passed_over = not slots or slots[0] != next_slot(self.cron, self.timezone, start)
        gaps = [*self.gaps, (start, reached)] if passed_over else list(self.gaps)
        return structs.replace(self, time=reached, gaps=tuple(gaps[-MAX_GAPS:]))

    def restarted(self, now: float) -> "Cursor":
        """Return the cursor after a pause, whose slots are not caught up."""
        return structs.replace(
            self, time=now if self.is_ahead(now) else max(self.time, now), gaps=()
        )


def slot_name(slot: float) -> str:
    """Return a slot as it is written in its job's id."""
    return datetime.fromtimestamp(int(slot), UTC).strftime("%Y%m%dT%H%M%SZ")


@functools.lru_cache(16384)
def next_slot(expression: str, zone: str, moment: float) -> float | None:
    return next(Cron(expression, zone).after(moment), None)
