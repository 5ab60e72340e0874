"""Defines the filters of `GET /jobs`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class JobQuery(BaseModel):
    """Holds the filters. A misspelled one is refused, as it would seem to match every job."""

    model_config = ConfigDict(extra="forbid")

    state: Literal["queued", "running", "complete", "failed", "canceled"] | None = None
    name: str | None = None
    user: str | None = None
    team: str | None = Field(None, description="A team, or `none` for the jobs of no team.")
    schedule: str | None = None
    pipeline: str | None = Field(
        None, description="The name of the job, or of its pipeline or schedule."
    )
    waiting: bool = Field(False, description="Only the jobs that wait for an approval.")
    waiting_for: Literal["me", "anyone"] | None = Field(
        None,
        description="Whose approvals `waiting` means. The default is `me`, and for a token on a "
        "server with no teams also those with no restriction.",
    )
    search: str | None = Field(
        None, description="A part of the id or the name. Spaces round it are dropped."
    )
    since: str | None = Field(
        None,
        description="Created from this ISO 8601 date or time on. With no zone, it is in UTC. "
        "It may also be `today`, `yesterday`, or an age such as `2d`.",
    )
    until: str | None = Field(
        None, description="Created before this time, or by the end of this date."
    )
    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = None
