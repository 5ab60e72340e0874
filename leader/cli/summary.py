"""Jobs as tables and explanations, for people."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence

from leader.cli.terminal import STATE_COLOURS, Stream, harmless
from leader.core.amounts import show_duration
from leader.core.records import Attempt, Job, JobState, State
from leader.ports.storage import Storage
from leader.ports.store import Owner
from leader.runtime.views import explain

TAIL_LINES = 10
TAIL_BYTES = 2000
MAX_EXPLAINED = 5


def print_list(stream: Stream, jobs: Sequence[tuple[Job, Owner | None]]) -> None:
    rows = [
        (
            job.id,
            job.state,
            _moment(job.created),
            _took(job.started, job.ended),
            _origin(job),
            _leader(job, owner),
        )
        for job, owner in jobs
    ]
    _table(stream, ("ID", "STATE", "CREATED", "TIME", "SOURCE", ""), rows)


def print_status(stream: Stream, state: JobState, owner: Owner | None, storage: Storage) -> None:
    job = state.job
    painted = stream.paint(job.state, STATE_COLOURS.get(job.state))
    remarks = "; ".join(
        filter(
            None,
            (
                _leader(job, owner),
                "canceling" * (job.canceling and not job.state.ended),
                job.message,
            ),
        )
    )
    stream.line(f"{job.id}: {painted}{remarks and f' ({harmless(remarks)})'}")
    where = "/".join(filter(None, map(job.placement.settings.get, ("cluster", "namespace"))))
    stream.line(
        harmless(f"  {job.name}, from {_origin(job)}, env {job.source.env}, cluster {where}")
    )
    stream.line(harmless(f"  created {_moment(job.created)} by {job.user}"))
    stream.line()
    rows = []
    for step in state.plan.steps:
        action, attempts = state.actions[step.name], state.attempts[step.name]
        last = attempts[-1] if attempts else None
        took = _took(last.started, last.ended) if last else ""
        rows.append((step.name, action.state, str(len(attempts) or ""), took, explain(state, step)))
    _table(stream, ("ACTION", "STATE", "ATTEMPTS", "TIME", ""), rows)
    print_advice(stream, state, storage, led=owner is not None)


def print_advice(
    stream: Stream, state: JobState, storage: Storage, *, led: bool, tails: bool = True
) -> None:
    """Why actions failed, with the end of their logs, and what to type next."""
    for last in itertools.islice(_setbacks(state), MAX_EXPLAINED):
        action = state.actions[last.action]
        word, cause = "failed", action.message
        if action.state is not State.FAILED and last.outcome:
            word, cause = "will run again", last.outcome.message
        stream.line()
        stream.line(f"{action.name} {stream.paint(word, 'red')}: {harmless(cause)}")
        for line in _last_lines(storage, last) if tails else ():
            stream.line(f"  {stream.paint('|', 'dim')} {line}")
    job = state.job
    if job.state is not State.COMPLETE and (job.state.ended or not led):
        stream.line()
        stream.line(f"To go on: leader resume {job.id}")


def _setbacks(state: JobState) -> Iterator[Attempt]:
    """The last attempts of the actions that have failed, or wait to run again."""
    for name, attempts in state.attempts.items():
        if (
            attempts
            and attempts[-1].outcome
            and state.actions[name].state in (State.FAILED, State.QUEUED)
        ):
            yield attempts[-1]


def _last_lines(storage: Storage, attempt: Attempt) -> list[str]:
    with contextlib.suppress(OSError):
        start = max(storage.log_length(attempt.action, attempt.number) - TAIL_BYTES, 0)
        if chunk := storage.read_log(attempt.action, attempt.number, start):
            return [
                harmless(line)
                for line in chunk.data.decode(errors="replace").splitlines()[-TAIL_LINES:]
            ]
    return []


def _table(stream: Stream, heading: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    """The second column is a state."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = []
    for row in (heading, *rows):
        cells = [harmless(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        cells[1] = stream.paint(cells[1], STATE_COLOURS.get(row[1]))
        lines.append("  ".join(cells).rstrip())
    stream.line("\n".join(lines))


def _origin(job: Job) -> str:
    source = job.source
    folder = "" if source.path == "." else f" {source.path}"
    return f"{source.repo}{folder}" + (f" at {source.commit[:10]}" if source.commit else "")


def _leader(job: Job, owner: Owner | None) -> str:
    return "" if job.state.ended or owner else "no leader"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _took(started: float | None, ended: float | None) -> str:
    return show_duration((ended or time.time()) - started) if started else ""
