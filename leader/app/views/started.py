"""Defines the answer to a request to run or resume a job."""

from msgspec import Struct

from leader.core.model.job_state import JobState


class Started(Struct):
    job_id: str
    is_new: bool = True
    """Is false if a job had this key already, or if the job to resume was complete."""
    after: int = 0
    """Gives the number of the job's last event from before the request."""
    summary: str | None = None
    """Says what a resume with changes keeps and runs again."""
    state: JobState | None = None
    """Holds the job's state if this process has led it. Otherwise the caller must follow the job."""
    runs_on: bool = False
    """Is true if an intervention went to a job that has not ended, which the caller doesn't follow."""
    is_pending: bool = False
    """Is true if no leader has read that intervention yet."""
