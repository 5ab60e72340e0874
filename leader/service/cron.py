"""The times that a cron expression stands for in a time zone, as seconds since the epoch."""

import contextlib
import itertools
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from leader.errors import BadInput
from leader.service.extra import needing_extra

with needing_extra():
    from cronsim import CronSim, CronSimError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Cron:
    def __init__(self, expression: str, zone: str) -> None:
        self._expression = NICKNAMES.get(expression, expression)
        try:
            self._zone = ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise BadInput(f"{zone[:80]!r} is no time zone: write it like Europe/Berlin") from None
        try:
            CronSim(self._expression, datetime.now(self._zone))
        except (CronSimError, ValueError) as error:
            raise BadInput(
                f"{expression[:80]!r} is no cron expression ({str(error)[:80].lower()}): "
                "write it like '30 2 * * 1-5'"
            ) from None

    def after(self, moment: float) -> Iterator[float]:
        # From an hour that clocks repeat, the library may go back to its first passing.
        return (slot for slot in self._from(moment, reverse=False) if slot > moment)

    def before(self, moment: float) -> float | None:
        """The last slot that is earlier. It is found going forward, as those that run are."""
        earlier = list(itertools.islice(self._from(moment, reverse=True), 3))
        slots = (
            itertools.takewhile(lambda slot: slot < moment, self.after(min(earlier) - 1))
            if earlier
            else ()
        )
        return max(slots, default=None)

    def read_time(self, text: str, *, as_end: bool) -> float:
        """A date stands for the whole day."""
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
