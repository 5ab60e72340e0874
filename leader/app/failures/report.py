"""Writes a job's failures as JSON, for the API and the pages."""

from typing import Annotated, TypedDict

from leader.app.failures.grouping import FailureGroup
from leader.app.failures.next_commands import shell_command

MAX_NAMED = 30


class InstanceJson(TypedDict):
    action: str
    item: str


class FailureJson(InstanceJson):
    attempt: int | None
    message: str
    retrying: Annotated[bool, "It waits for its next attempt."]
    allowed: bool
    lines: Annotated[list[str], "The lines of its log that matter, with `…` for a gap."]
    count: Annotated[int, "How many failed alike, with this one."]
    alike: Annotated[list[InstanceJson], "The first few of the others."]
    unread: Annotated[int, "How many more have this cause, and logs that were not compared."]
    shell: Annotated[str | None, "The command that opens a shell in its place."]


class FailuresJson(TypedDict):
    failures: list[FailureJson]
    more: Annotated[int, "How many failures none of these stands for."]
    resume: Annotated[str | None, "The command that resumes a failed job with a fix."]
    logs_pending: Annotated[bool, "The end of a log is not stored yet, so `lines` may change."]


def failure_json(job_id: str, group: FailureGroup) -> FailureJson:
    first = group.first
    return {
        "action": first.action,
        "item": first.item,
        "attempt": first.attempt.number if first.attempt else None,
        "message": first.cause,
        "retrying": first.retrying,
        "allowed": first.allowed,
        "lines": group.excerpt.lines,
        "count": len(group.alike),
        "alike": [{"action": e.action, "item": e.item} for e in group.alike[1:MAX_NAMED]],
        "unread": group.unread,
        "shell": shell_command(job_id, first.action) if first.attempt else None,
    }
