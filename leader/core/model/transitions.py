"""Lists the stages of a job and of an attempt, and the moves between them that may happen.

A stage is derived from the stored record, and is finer than the state that users see.
docs/architecture.md draws both tables.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

from leader.core.model.state import Attempt, Job, Phase, State


class JobStage(StrEnum):
    SUBMITTED = "submitted"
    """Means that a server has stored the job, and has not loaded it yet."""
    CREATED = "created"
    """Means that `leader run` has stored the job, and is about to start it."""
    QUEUED = "queued"
    """Means that the job waits for a server to have room, or for its `concurrency`."""
    RUNNING = "running"
    CANCELING = "canceling"
    COMPLETE = "complete"
    FAILED = "failed"
    CANCELED = "canceled"


class AttemptStage(StrEnum):
    ASKED = "asked"
    SUBMITTED = "submitted"
    RUNNING = "running"
    STOPPING = "stopping"
    ENDED = "ended"


JOB_TRANSITIONS = {
    JobStage.SUBMITTED: {JobStage.QUEUED, JobStage.FAILED, JobStage.CANCELED},
    JobStage.CREATED: {JobStage.QUEUED, JobStage.RUNNING, JobStage.FAILED, JobStage.CANCELED},
    JobStage.QUEUED: {JobStage.RUNNING, JobStage.FAILED, JobStage.CANCELED},
    JobStage.RUNNING: {JobStage.CANCELING, JobStage.COMPLETE, JobStage.FAILED, JobStage.CANCELED},
    JobStage.CANCELING: {JobStage.COMPLETE, JobStage.CANCELED},
    JobStage.COMPLETE: {JobStage.SUBMITTED, JobStage.RUNNING},
    JobStage.FAILED: {JobStage.SUBMITTED, JobStage.RUNNING},
    JobStage.CANCELED: {JobStage.SUBMITTED, JobStage.RUNNING},
}
ATTEMPT_TRANSITIONS = {
    AttemptStage.ASKED: {AttemptStage.SUBMITTED, AttemptStage.ENDED},
    AttemptStage.SUBMITTED: {AttemptStage.RUNNING, AttemptStage.ENDED},
    AttemptStage.RUNNING: {AttemptStage.STOPPING, AttemptStage.ENDED},
    AttemptStage.STOPPING: {AttemptStage.ENDED},
    AttemptStage.ENDED: set(),
}

Stage = TypeVar("Stage", JobStage, AttemptStage)


class IllegalTransition(Exception):
    """Reports a move that no table allows, which is a bug in Leader."""


def job_stage(job: Job) -> JobStage:
    if job.state is State.RUNNING:
        return JobStage.CANCELING if job.canceling else JobStage.RUNNING
    if job.state is not State.QUEUED:
        return JobStage(job.state)
    if not job.loaded:
        return JobStage.SUBMITTED
    return JobStage.CREATED if job.barrier else JobStage.QUEUED


def attempt_stage(attempt: Attempt) -> AttemptStage:
    if attempt.phase is Phase.RUNNING and attempt.stop_reason:
        return AttemptStage.STOPPING
    return AttemptStage(attempt.phase)


def check(table: Mapping[Stage, set[Stage]], before: Stage, after: Stage) -> None:
    """Raise `IllegalTransition` unless the stage stays the same, or the table allows the move."""
    if after is not before and after not in table[before]:
        raise IllegalTransition(f"from {before} to {after}")
