"""Defines a store's index of its jobs by creation time, and what the index holds of each job.

The store writes an entry in the same transaction as the job's record. A release from before the
index writes none, so the index can also be brought up to date from the records.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import msgspec

from leader.ports.job_record import decode_record

# This has room for the longest id, name, owner and schedule that a server accepts.
MAX_SUMMARY_BYTES = 1400

Position = tuple[float, str]
"""Holds a creation time and an id, by which jobs are ordered."""


class JobSummary(NamedTuple):
    created: float
    id: str
    name: str | None = None
    """Is None while loading may still change it."""
    user: str | None = None
    """Is None, like the name and the schedule, if together they are too long for an entry."""
    schedule: str | None = None
    """Names its schedule or its pipeline. The two share one set of names."""

    @property
    def position(self) -> Position:
        return self.created, self.id


def read_summary(job_id: str, record: bytes) -> JobSummary | None:
    """Return what the index holds of a record, or None if the record can't be read."""
    try:
        job = decode_record(record)
    except ValueError:
        return None
    name = job.name if job.loaded or job.state.ended else None
    schedule = job.pipeline or (job.submission.schedule if job.submission else None)
    summary = JobSummary(job.created, job_id, name, job.user, schedule)
    fits = len(msgspec.json.encode(summary)) <= MAX_SUMMARY_BYTES
    return summary if fits else JobSummary(job.created, job_id)


class JobIndex(Protocol):
    """Lists jobs without reading their records. An entry may be outdated, so the record decides."""

    def newest_first(self, before: Position | None = None) -> Iterator[JobSummary]:
        """Yield the entries that precede a position, reading only a bounded number ahead."""

    def catch_up(self) -> list[str]:
        """Add the jobs that lack an entry, and return the ids of those that can't be given one.

        Their records are damaged, or are still being stored.
        """

    def refresh(self, ids: Sequence[str]) -> None:
        """Make the entries of these jobs agree with their records. This needs no lease."""
