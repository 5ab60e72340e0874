"""Defines an alert as it is stored. It is the same for every service, and holds no address."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class AlertEvent(StrEnum):
    FAILED = "failed"
    RECOVERED = "recovered"
    APPROVAL = "approval"
    LATE = "late"
    TEST = "test"


class Alert(Struct, frozen=True, kw_only=True, omit_defaults=True):
    event: AlertEvent
    subject: str
    """Names the pipeline or the schedule, or else the job."""
    incident: str
    """Is the same for a problem and for its end, so that PagerDuty can resolve it."""
    title: str
    """Holds only Leader's words, names and times, since a title can't be quoted."""
    summary: str = ""
    """Stands for the alert in a digest, in one line of users' text."""
    facts: tuple[str, ...] = ()
    """Holds lines of users' text, of which the first matter most."""
    log: tuple[str, ...] = ()
    """Holds lines of users' text, of which the last matter most."""
    path: str = ""
    """Locates its page under `public-url`."""
    subject_path: str = ""
    """Locates the page for a digest of such alerts."""
    backfill: bool = False


class Subject(NamedTuple):
    """Names what alerts are about: a pipeline, a schedule, or a job that has neither."""

    name: str
    path: str
    installation: str

    def alert(self, event: AlertEvent, words: str, topic: str = "runs") -> Alert:
        return Alert(
            event=event,
            subject=self.name,
            incident=f"leader-{self.installation}-{self.name}-{topic}",
            title=f"{self.name} {words}",
            path=self.path,
            subject_path=self.path,
        )
