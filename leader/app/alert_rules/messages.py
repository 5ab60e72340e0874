"""Words each kind of alert, and masks what looks like a credential in it."""

import contextlib
from collections.abc import Callable, Iterable
from datetime import datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from msgspec import structs

from leader.app.alerts.alert import Alert, AlertEvent, Subject
from leader.app.failures import grouping
from leader.app.inspection.credentials import Masker
from leader.core.engine.approvals import QUESTION
from leader.core.model.formatting import show_duration, valid_text
from leader.core.model.items import name_with_items
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Job
from leader.core.templating.renderer import ActionRenderer
from leader.expressions.errors import ExpressionError

MAX_LINES = 20
MAX_LINE = 500
MAX_OTHER_FAILURES = 3


def job_failed(subject: Subject, state: JobState, read_tail: Callable[[Attempt], bytes]) -> Alert:
    job = state.job
    found = [each for each in grouping.failures_among(state, state.in_order()) if not each.allowed]
    masker = _masker(state, [each.action for each in found[: grouping.MAX_LOGS]])

    # A line is masked before it is shortened, which could leave half of a secret.
    def read_masked(attempt: Attempt) -> bytes:
        return masker.text(read_tail(attempt).decode(errors="replace")).encode()

    groups = grouping.grouped(found, read_masked)
    if groups:
        first, size = groups[0].first, groups[0].size
        cause = f"{_named(first)}: {_first_line(first.cause)}"
        facts = [f"Action: {first.action}"]
        facts += [f"Item: {first.item}"] if first.item else []
        facts.append(f"Cause: {_first_line(first.cause)}")
        facts += [f"Failed alike: {size - 1} more"] if size > 1 else []
        others = [each.first for each in groups[1 : 1 + MAX_OTHER_FAILURES]]
        facts += [f"Also failed: {_named(e)}: {_first_line(e.cause)}" for e in others]
        facts += [f"Stopped: {job.halt_reason}"] if job.timed_out else []
        log = groups[0].excerpt.lines
    else:
        cause, *log = (job.failure or job.message or "unknown").splitlines()
        facts = [f"Cause: {cause}"]
    topic = "backfill" if job.is_backfill else "runs"
    alert = subject.alert(AlertEvent.FAILED, "has failed", topic)
    return _of_job(alert, job, masker, cause, facts, log)


def job_recovered(subject: Subject, job: Job) -> Alert:
    alert = subject.alert(AlertEvent.RECOVERED, "has recovered")
    # It follows the failure that it ends, even if a backfill has run the job again.
    return _filled(alert, Masker({}), "", _job_facts(job), path=_path_of(job))


def approval_needed(subject: Subject, state: JobState, node: ActionStatus) -> Alert:
    job, approval = state.job, state.spec_of(node).approval
    name = name_with_items(state, node)
    facts = [f"Action: {name}", *f"Question: {node.message.removeprefix(QUESTION)}".splitlines()]
    if approval and approval.timeout is not None:
        facts.append(f"Answer by: {_shown((node.asked or 0) + approval.timeout, job.timezone)}")
    topic = f"approval-{job.slug}-{node.question}"
    alert = subject.alert(AlertEvent.APPROVAL, "needs an approval", topic)
    return _of_job(alert, job, _masker(state, []), name, facts, [])


def slot_late(subject: Subject, slot: float, zone: str, due: float, job: Job | None) -> Alert:
    alert = subject.alert(AlertEvent.LATE, "is late")
    deadline = f"Due: {_shown(slot + due, zone)}, {show_duration(due)} after the slot"
    if not job:
        facts = [f"Slot: {_shown(slot, zone)}", deadline, "State: no job has started"]
        return _filled(alert, Masker({}), f"{_shown(slot, zone)}: no job has started", facts)
    why = _first_line(job.failure or job.message)
    state = f"{job.state}: {why}" if why else job.state
    return _of_job(alert, job, Masker(job.params), state, [deadline, f"State: {state}"], [])


def nothing_completed(subject: Subject, zone: str, expected: float, last: float | None) -> Alert:
    summary = f"No job has completed for {show_duration(expected)}"
    facts = [summary, f"Last completed: {_shown(last, zone) if last else 'never'}"]
    return _filled(subject.alert(AlertEvent.LATE, "is late"), Masker({}), summary, facts)


def definition_failed(subject: Subject, commit: str | None, error: str, in_force: str) -> Alert:
    """Word a commit that doesn't load or, with no commit, a branch that can't be read."""
    words = "has a commit that doesn't load" if commit else "can't read its branch"
    facts = [f"Commit: {commit[:12]}"] if commit else []
    facts += [f"Still in force: {in_force[:12]}", *error.splitlines()]
    return _filled(subject.alert(AlertEvent.FAILED, words, "definition"), Masker({}), words, facts)


def definition_recovered(subject: Subject, commit: str) -> Alert:
    alert = subject.alert(AlertEvent.RECOVERED, "loads again", "definition")
    return _filled(alert, Masker({}), "", [f"Commit: {commit[:12]}"])


def _of_job(
    alert: Alert, job: Job, masker: Masker, summary: str, facts: list[str], log: list[str]
) -> Alert:
    summary = f"{_shown(job.slot, job.timezone)}: {summary}"
    slot, *others = _job_facts(job)
    facts = [slot, *facts, *others]
    return _filled(alert, masker, summary, facts, log, path=_path_of(job), backfill=job.is_backfill)


def _filled(
    alert: Alert,
    masker: Masker,
    summary: str,
    facts: Iterable[str],
    log: Iterable[str] = (),
    *,
    path: str = "",
    backfill: bool = False,
) -> Alert:
    def safe(lines: Iterable[str]) -> tuple[str, ...]:
        return tuple(valid_text(masker.text(line))[:MAX_LINE] for line in lines)

    return structs.replace(
        alert,
        summary=safe([summary])[0],
        facts=safe(list(facts)[:MAX_LINES]),
        log=safe(list(log)[-MAX_LINES:]),
        path=path or alert.path,
        backfill=backfill,
    )


def _job_facts(job: Job) -> list[str]:
    facts = [f"Slot: {_shown(job.slot, job.timezone)}", f"Job: {job.id}"]
    if job.submission and not (job.pipeline or job.submission.schedule):
        facts.append(f"Submitted by: {job.user}, from {job.source.ref or 'the default branch'}")
    return facts


def _masker(state: JobState, actions: list[str]) -> Masker:
    """Return a masker that knows the parameters, and the variables of these actions."""
    known = list(state.plan.params.items())
    for name in actions:
        known += state.spec_of(state.actions[name]).env.items()
        if state.attempts.get(name):
            with contextlib.suppress(ExpressionError):
                known += ActionRenderer(state).spec(name).env.items()
    # The masker goes by how a name ends, and two actions may give one name different values.
    return Masker({f"{number}.{name}": value for number, (name, value) in enumerate(known)})


def _named(failure: grouping.Failure) -> str:
    return f"{failure.action} ({failure.item})" if failure.item else failure.action


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _path_of(job: Job) -> str:
    return f"/jobs/{quote(job.id)}"


def _shown(moment: float, zone: str) -> str:
    local = datetime.fromtimestamp(moment, ZoneInfo(zone))
    return local.strftime("%Y-%m-%d %H:%M:%S %Z" if local.second else "%Y-%m-%d %H:%M %Z")
