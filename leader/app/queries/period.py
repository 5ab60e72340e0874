"""Reads the `since` and `until` that limit a list of jobs to those created in a period."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from msgspec import Struct

from leader.errors import BadInput

UNITS = {"S": 1, "M": 60, "H": 3600, "D": 86400, "W": 7 * 86400}
DAYS_AGO = {"TODAY": 0, "YESTERDAY": 1}
_AGE = re.compile(r"((?:\d{1,9}(?:\.\d{1,9})?[SMHDW] ?){1,5})(?:AGO)?")


class Period(Struct, frozen=True):
    """Holds seconds since the epoch. It includes `since`, and ends just before `until`."""

    since: float | None = None
    until: float | None = None

    def includes(self, moment: float) -> bool:
        """Tell whether the moment lies in the period."""
        if self.since is not None and moment < self.since:
            return False
        return self.until is None or moment < self.until


def read_period(since: str | None, until: str | None, zone: tzinfo | None = UTC) -> Period:
    """Return the period between two dates or times. A date stands for its whole day.

    `today` and `yesterday` are dates, and a duration such as `2d` is the time that long ago.
    A time that names no zone is in `zone`, or in this machine's if that is None.
    """
    period = Period(_read("since", since, zone), _read("until", until, zone))
    if period.since is not None and period.until is not None and period.until <= period.since:
        raise BadInput(f"`until` ({until}) must be later than `since` ({since})")
    return period


def _read(name: str, text: str | None, zone: tzinfo | None) -> float | None:
    if text is None:
        return None
    try:
        moment = _parse(text.strip().upper(), zone, day_end=name == "until")
        # Converting to UTC refuses a time too near to year 1 or 9999 to be sent to a server.
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        raise BadInput(
            f"`{name}` is {text[:80]!r}: write a date or a time, "
            "like 2026-01-31, 2026-01-31T02:00 or 2026-01-31T02:00Z, or yesterday, or an age like 2d"
        ) from None


def _parse(text: str, zone: tzinfo | None, *, day_end: bool) -> datetime:
    if age := _AGE.fullmatch(text):
        parts = re.findall(r"([\d.]+)(\w)", age[1])
        return datetime.now(UTC) - timedelta(seconds=sum(float(n) * UNITS[u] for n, u in parts))
    try:
        if text in DAYS_AGO:
            day = datetime.now(zone).date() - timedelta(days=DAYS_AGO[text])
        else:
            day = date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)
    return datetime.combine(day + timedelta(days=1) if day_end else day, time())
