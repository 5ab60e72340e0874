"""Prints jobs as tables and explanations, for people."""

import functools
import itertools
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from leader.app.failures.next_commands import resume_with_fix, shell_command
from leader.app.queries.job_filter import Filter
from leader.app.queries.period import Period
from leader.app.views.explain import failures
from leader.app.views.jobs import job_json
from leader.app.views.marks import postponed_names
from leader.cli.output.event_printer import how_to_answer
from leader.cli.output.node_text import took
from leader.cli.output.tables import moment, shown_time, table
from leader.cli.output.terminal import STATE_COLOURS, OutputStream, fitted, harmless
from leader.core.analysis.startup import startup_advice
from leader.core.analysis.timeline import Timeline
from leader.core.engine.approvals import awaits_answer
from leader.core.model.formatting import first_few, show_duration
from leader.core.model.job_state import JobState
from leader.core.model.state import SKIPPED_PREFIX, ActionStatus, Job, State
from leader.ports.store import Owner
from leader.runtime.events import Json, seconds_of

if TYPE_CHECKING:
    from leader.app.api import JobsApi

MAX_EXPLAINED = 5
MAX_OUTPUTS = 20
MAX_OUTPUT = 200
MAX_ON_PATH = 6


def print_list(stream: OutputStream, jobs: Sequence[Json]) -> None:
    has_teams = any(job.get("team") for job in jobs)
    rows = [
        (
            job["id"],
            State.SKIPPED if job.get("skipped") else job["state"],
            shown_time(job["created"]),
            took(seconds_of(job["started"]), seconds_of(job["ended"])),
            *([job.get("team") or ""] if has_teams else []),
            _origin(job),
            _remarks(job),
        )
        for job in jobs
    ]
    team = ["TEAM"] if has_teams else []
    table(stream, ("ID", "STATE", "CREATED", "TIME", *team, "SOURCE", ""), rows)


def none_found(wanted: Filter) -> str:
    """Say that no job matches."""
    if wanted == Filter():
        return "No jobs yet. Start one with `leader run`."
    subject = "No job"
    if wanted.pipeline is not None:
        subject += f" of the pipeline {wanted.pipeline!r}"
    if wanted.team is not None:
        subject += f" of the team {wanted.team!r}"
    claims = [
        f"is owned by {wanted.user!r}" if wanted.user is not None else "",
        f"is {wanted.state}" if wanted.state else "",
        "waits for an approval" if wanted.waiting else "",
    ]
    claim = " and ".join(filter(None, claims))
    if wanted.period == Period():
        return f"{subject} {claim or 'was found'}."
    if claim:
        return f"{subject} that was created in that period {claim}."
    return f"{subject} was created in that period."


def print_heading(stream: OutputStream, state: JobState, owner: Owner | None) -> None:
    job, seen = state.job, dict(job_json(state.job, owner))
    shown_state = State.SKIPPED if job.skipped else job.state
    painted = stream.paint(shown_state, STATE_COLOURS.get(shown_state))
    canceling = "canceling" if seen["canceling"] else ""
    message = job.message.removeprefix(SKIPPED_PREFIX)
    remarks = harmless("; ".join(filter(None, (_leader(seen), canceling, _extent(seen), message))))
    stream.line(f"{job.id}: {painted} ({remarks})" if remarks else f"{job.id}: {painted}")
    where = "/".join(filter(None, map(job.target.settings.get, ("cluster", "namespace"))))
    stream.line(
        harmless(f"  {job.name}, from {_origin(seen)}, env {job.source.env}, cluster {where}")
    )
    if job.params:
        from leader.app.inspection.credentials import masked_values

        params = masked_values(job.params)
        shown = (f"{name}={shlex.quote(value)[:200]}" for name, value in params.items())
        stream.line(harmless(f"  with {' '.join(shown)}"))
    if seen["trigger"]:
        from leader.cli.output.pipelines import started_by

        stream.line(harmless(f"  {started_by(seen)}"))
    team = f", for the team {job.team}" if job.team else ""
    stream.line(harmless(f"  created {moment(job.created)} by {job.user}{team}"))
    stream.line()


def is_led(job: Job, owner: Owner | None) -> bool:
    return not _leader(dict(job_json(job, owner)))


def print_critical_path(
    stream: OutputStream, state: JobState, within: ActionStatus | None = None
) -> None:
    if len(state.specs) < 2 or not (path := Timeline(state).critical_path(within)):
        return
    longest = set(sorted(path, key=lambda entry: -entry[1])[:MAX_ON_PATH])
    parts = []
    for is_named, entries in itertools.groupby(path, key=longest.__contains__):
        if is_named:
            parts += [f"{name} {show_duration(seconds)}" for name, seconds in entries]
        else:
            parts.append(f"({len(list(entries))} more)")
    stream.line(f"{stream.paint('Critical path:', 'dim')} {harmless(' → '.join(parts))}")


def print_startup_advice(stream: OutputStream, state: JobState) -> None:
    if advice := startup_advice(state):
        stream.line(advice)


def print_outputs(stream: OutputStream, outputs: Mapping[str, str]) -> None:
    if not outputs:
        return
    lines = ["", "Outputs:"]
    for name, value in itertools.islice(outputs.items(), MAX_OUTPUTS):
        lines.append(f"  {harmless(name)}: {fitted(value[: 10 * MAX_OUTPUT], MAX_OUTPUT)}".rstrip())
    if (more := len(outputs) - MAX_OUTPUTS) > 0:
        lines.append(f"  and {more} more, which --json lists")
    stream.line("\n".join(lines))


def print_advice(
    stream: OutputStream,
    state: JobState,
    jobs: "JobsApi",
    *,
    among: Sequence[ActionStatus],
    led: bool,
    tails: bool = True,
) -> None:
    """Print why these actions failed, with the lines that matter, and what to type next."""
    job, found = state.job, []
    if any(each.state is State.FAILED or each.not_before for each in among):
        from leader.cli.output.failures import print_failures

        found = print_failures(
            stream, state, among, functools.partial(jobs.tail, job) if tails else None
        )
    if job.state is State.FAILED and job.failure and not failures(state, state.in_order()):
        stream.line()
        stream.line(f"The job {stream.paint('failed', 'red')}: {harmless(job.failure)}")
    for action in itertools.islice((a for a in among if awaits_answer(state, a)), MAX_EXPLAINED):
        stream.line()
        stream.line(how_to_answer(job.id, action.name))
    steps = []
    if stale := [each.name for each in among if each.stale]:
        steps.append(f"Results that may be stale: {first_few(stale, MAX_EXPLAINED)}")
    if job.partial:
        steps.append(f"Left for later: {first_few(postponed_names(state), MAX_EXPLAINED)}")
        steps.append(f"To run the rest: leader resume {job.id}")
    elif job.skipped:
        steps.append(f"Nothing of it ran. To run it after all: leader resume {job.id}")
    elif job.state is not State.COMPLETE and (job.state.ended or not led):
        steps.append(f"To go on: leader resume {job.id}")
    if ran := next((each for each in found if each.attempt and not each.allowed), None):
        steps.append(f"To debug: {shell_command(job.id, ran.action)}")
    if job.state is State.FAILED:
        steps.append(f"With a fix: {resume_with_fix(state)}")
    if steps:
        stream.line(harmless("\n".join(["", *steps])))


def _origin(job: Json) -> str:
    folder = "" if job["path"] == "." else f" {job['path']}"
    return f"{job['repo']}{folder}" + (f" at {job['commit'][:10]}" if job["commit"] else "")


def _remarks(job: Json) -> str:
    """Say what a job's state leaves out. A server of an earlier release sends none of it."""
    remarks = [_leader(job), job.get("failure"), _extent(job)]
    if job.get("skipped"):
        remarks.append(job["message"].removeprefix(SKIPPED_PREFIX))
    if job.get("canceling"):
        remarks.append("canceling")
    elif job.get("awaiting_approval"):
        remarks.append(f"needs approval: {', '.join(job['awaiting_approval'])}")
    return "; ".join(filter(None, remarks))


def _extent(job: Json) -> str:
    """Say that a job runs, or has run, only some of its actions."""
    until = f"until {', '.join(job['until'])}" if job.get("until") else ""
    if job.get("partial"):
        return f"partial, {until}" if until else "partial"
    return "" if State(job["state"]).ended else until


def _leader(job: Json) -> str:
    awaits_server = job["submitted"] and job["state"] == State.QUEUED
    return "" if State(job["state"]).ended or job["leader"] or awaits_server else "no leader"
