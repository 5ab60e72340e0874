"""Finds the times that a cron expression stands for in a time zone, as seconds since the epoch."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from leader.errors import BadInput

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@midnight": "0 0 * * *",
}
DEFAULT_ZONE = "UTC"
EXAMPLE = "write it like '30 2 * * 1-5'"


def split_zone(expression: str, zone: str) -> tuple[str, str]:
    """Return an expression without its `CRON_TZ=` or `TZ=`, and the zone that it is meant in."""
    found = re.fullmatch(r"\s*(?:CRON_)?TZ=(\S+)\s+(.*)", expression, re.IGNORECASE | re.DOTALL)
    if not found:
        return expression.strip(), zone
    named = found[1].strip("'\"")
    if zone not in (DEFAULT_ZONE, named):
        raise BadInput(
            f"the cron expression is for {named[:80]}, and the time zone is {zone[:80]}: give only one"
        ).about("timezone")
    return found[2].strip(), named


def _standard_form(expression: str) -> str:
    """Translate the spellings of other schedulers, and refuse those that could mean two things."""
    fields = expression.split()
    if len(fields) == 1:
        return NICKNAMES.get(fields[0].lower(), expression)
    if dialect := _other_dialect(fields):
        raise BadInput(f"{expression[:80]!r} is {dialect}: {EXAMPLE}").about("cron")
    for day in (-3, -1):
        if len(fields) >= 5 and fields[day] == "?":
            fields[day] = "*"
    return " ".join(fields)


def _other_dialect(fields: list[str]) -> str | None:
    first = fields[0].lower() if fields else ""
    if first.startswith("cron(") or (len(fields) == 6 and "?" in (fields[2], fields[4])):
        return "in AWS's form, which ends with a year and counts weekdays from Sunday as 1"
    has_weekday_number = len(fields) == 6 and "?" in fields and re.search(r"(?<!#)\d", fields[5])
    if len(fields) == 7 or has_weekday_number:
        return "in Quartz's form, which may end with a year and counts weekdays from Sunday as 1"
    if first == "@every" or first.startswith("rate("):
        return "an interval, and a schedule needs fixed times"
    if any(re.match(r"H($|[(/])", field) for field in fields):
        return "in Jenkins's form, where H stands for a time that Jenkins picks"
    return None


class Cron:
    def __init__(self, expression: str, zone: str) -> None:
        self._expression = _standard_form(expression)
        try:
            self._zone = ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise BadInput(f"{zone[:80]!r} is no time zone: write it like Europe/Berlin").about(
                "timezone"
            ) from None
        try:
            CronSim(self._expression, datetime.now(self._zone))
        except (CronSimError, ValueError) as error:
            raise BadInput(
                f"{expression[:80]!r} is no cron expression ({str(error)[:80].lower()}): {EXAMPLE}"
            ).about("cron") from None

    def after(self, moment: float) -> Iterator[float]:
        # In an hour that the clocks repeat, the library may go back to that hour's first occurrence.
        return (slot for slot in self._from(moment, reverse=False) if slot > moment)

    def before(self, moment: float) -> float | None:
        """Return the last slot before a moment. It is found going forward, as the slots that run are."""
        earlier = list(itertools.islice(self._from(moment, reverse=True), 3))
        slots = (
            itertools.takewhile(lambda slot: slot < moment, self.after(min(earlier) - 1))
            if earlier
            else ()
        )
        return max(slots, default=None)

    def between(self, start: float, end: float) -> Iterator[float]:
        """Yield the slots after `start`, up to and including `end`."""
        return itertools.takewhile(lambda slot: slot <= end, self.after(start))

    def has(self, slot: float) -> bool:
        return next(self.after(slot - 1), None) == slot

    def read_time(self, text: str, *, as_end: bool) -> float:
        """Parse a time in the schedule's zone. A date stands for its whole day."""
        with contextlib.suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            with contextlib.suppress(ValueError):
                if as_end and date.fromisoformat(text):
                    moment += timedelta(days=1, seconds=-1)
            if 1971 <= moment.year <= 9000:
                return moment.replace(tzinfo=moment.tzinfo or self._zone).timestamp()
        raise BadInput(
            f"{text[:80]!r} is no time since 1971: write it like 2026-01-31 or 2026-01-31T02:00"
        )

    def _from(self, moment: float, *, reverse: bool) -> Iterator[float]:
        start = datetime.fromtimestamp(moment, self._zone)
        return (each.timestamp() for each in CronSim(self._expression, start, reverse=reverse))
