"""Decides which of a channel's waiting alerts go out now, and which of them share one message."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import structs

from leader.app.alerts.alert import Alert, AlertEvent
from leader.app.alerts.queue import Deliveries

# One subject gets this many messages of one kind in this time. Further alerts wait for a digest.
BURST = 5
BURST_SECONDS = 300.0
# Up to this many alerts that wait together still get a message each.
MAX_SINGLE = 3
# A backfill's first job may fail before its last is submitted.
QUIET_SECONDS = 3.0
MAX_BACKFILL_SECONDS = 1800.0
MAX_LISTED = 10
PLURALS = {
    AlertEvent.FAILED: "failures",
    AlertEvent.RECOVERED: "recoveries",
    AlertEvent.APPROVAL: "approvals are needed",
    AlertEvent.LATE: "runs are late",
}


class Batcher:
    """Batches the alerts of one channel. Those of one subject keep their order, but for a backfill's."""

    def __init__(self, is_backfilling: Callable[[str], bool]) -> None:
        self._is_backfilling = is_backfilling
        self._sent: dict[tuple[str, AlertEvent, bool], list[float]] = {}

    def ready(self, waiting: Deliveries, now: float) -> list[Deliveries]:
        """Return the next message's deliveries for each subject that has one, oldest first."""
        by_subject = defaultdict[tuple[str, bool], list[str]](list)
        for key in sorted(waiting, key=lambda key: waiting[key].record.written):
            alert = waiting[key].record.alert
            topic = alert.subject if alert.event is AlertEvent.APPROVAL else alert.incident
            by_subject[topic, alert.backfill].append(key)
        batches = (self._next(keys, waiting, now) for keys in by_subject.values())
        return [{key: waiting[key] for key in keys} for keys in batches if keys]

    def note_sent(self, alert: Alert, now: float) -> None:
        self._sent = {k: v for k, v in self._sent.items() if now - v[-1] < BURST_SECONDS}
        self._sent[_kind(alert)] = [*self._sent.get(_kind(alert), []), now][-BURST:]

    def _next(self, keys: list[str], waiting: Deliveries, now: float) -> list[str]:
        first = waiting[keys[0]].record
        alert = first.alert

        def is_alike(key: str) -> bool:
            return waiting[key].record.alert.event is alert.event

        # A recovery must not overtake the problems before it, nor wait for them.
        before_recovery = list(
            itertools.takewhile(
                lambda key: waiting[key].record.alert.event is not AlertEvent.RECOVERED, keys
            )
        )
        if not before_recovery:
            return keys[:1]
        alike = list(filter(is_alike, before_recovery))
        if alert.backfill and alert.event is AlertEvent.FAILED:
            is_quiet = now - waiting[alike[-1]].record.written >= QUIET_SECONDS
            is_overdue = now - first.written >= MAX_BACKFILL_SECONDS
            is_over = is_overdue or (is_quiet and not self._is_backfilling(alert.subject))
            return alike if is_over else []
        recent = [each for each in self._sent.get(_kind(alert), []) if now - each < BURST_SECONDS]
        if len(recent) >= BURST and before_recovery == keys:
            others = [key for key in keys if key not in alike]
            return self._next(others, waiting, now) if others else []
        is_many = len(alike) > MAX_SINGLE or len(recent) + len(alike) > BURST
        return alike if is_many else alike[:1]


def digest_of(alerts: Sequence[Alert]) -> Alert:
    """Return one alert that lists these, newest first, and has the log of the newest."""
    last = alerts[-1]
    if len(alerts) == 1:
        return last
    listed = [each.summary for each in reversed(alerts[-MAX_LISTED:])]
    if len(alerts) > MAX_LISTED:
        listed.append(f"and {len(alerts) - MAX_LISTED} more")
    where = " in a backfill" if last.backfill else ""
    return structs.replace(
        last,
        title=f"{last.subject}: {len(alerts)} {PLURALS[last.event]}{where}",
        facts=tuple(listed),
        path=last.subject_path,
    )


def _kind(alert: Alert) -> tuple[str, AlertEvent, bool]:
    return alert.subject, alert.event, alert.backfill
