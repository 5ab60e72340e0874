"""Prints what one action was given, its attempts, and what holds it up, for `leader status`."""

import shlex
from collections.abc import Mapping, Sequence

from leader.app.inspection.details import DetailsJson
from leader.app.inspection.given import GivenJson
from leader.app.inspection.waiting import BlockerJson
from leader.cli.output.node_text import took
from leader.cli.output.tables import moment, table
from leader.cli.output.terminal import OutputStream, harmless
from leader.core.model.formatting import show_bytes, show_size
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Reason, State

MAX_ATTEMPTS = 20
MAX_LINES = 40
MAX_INPUTS = 20
MAX_WIDTH = 500
LABEL_WIDTH = 10


def print_details(stream: OutputStream, state: JobState, name: str, details: DetailsJson) -> None:
    _print_standing(stream, state.actions.get(name), details["held_up_by"])
    _print_attempts(stream, state.attempts.get(name, []))
    if details["given"]:
        _print_given(stream, state, name, details["given"])


def _print_standing(
    stream: OutputStream, node: ActionStatus | None, blockers: list[BlockerJson]
) -> None:
    """Print what the node's row has no room for."""
    lines = [
        f"Held up by {each['action']}, which is {each['state']}"
        + (f": {each['message']}" if each["message"] else "")
        for each in blockers
    ]
    if node and node.cache_miss:
        lines.append(f"Not taken from the cache: {node.cache_miss}")
    if lines:
        stream.line()
        stream.line(harmless("\n".join(lines)))


def _print_attempts(stream: OutputStream, attempts: Sequence[Attempt]) -> None:
    if not attempts:
        return
    rows = [
        (
            str(each.number),
            _state_of(each),
            moment(each.started),
            took(each.started, each.ended),
            show_bytes(each.usage.memory) if each.usage else "",
            f"unit {each.unit}" if each.unit else each.worker or each.node or "",
            _remark_on(each),
        )
        for each in attempts[-MAX_ATTEMPTS:]
    ]
    stream.line()
    table(stream, ("ATTEMPT", "STATE", "STARTED", "TIME", "PEAK MEMORY", "WHERE", ""), rows)
    if (earlier := len(attempts) - MAX_ATTEMPTS) > 0:
        stream.line(stream.paint(f"And {earlier} earlier, which --json lists.", "dim"))


def _print_given(stream: OutputStream, state: JobState, name: str, given: GivenJson) -> None:
    number, words = given["attempt"], shlex.join(given["command"])
    attempt = state.attempts[name][number - 1] if number else None
    if given["entry_point"]:
        words = f"(the image's entry point) {words}".rstrip()
    if not (words or given["run"]):
        return
    secrets = [f"{variable}=*** (secret {key})" for variable, key in given["secrets"].items()]
    facts = {
        "run": _lines_of(given["run"] or ""),
        "args" if given["run"] else "command": _lines_of(words),
        "item": _lines_of(given["item"] or ""),
        "image": _lines_of(given["image"] or ""),
        "commit": _lines_of(given["commit"] or ""),
        "packages": _lines_of("\n".join(given.get("requirements", ()))),
        "resources": [show_size(attempt.size)] if attempt else [],
        "env": _assignments(given["env"]) + secrets,
        "also set": _assignments(given["leader_env"]),
        "files": [
            line
            for path, text in given["files"].items()
            for line in (f"{path}:", *(f"  {each}" for each in _lines_of(text)))
        ],
        "paths": _lines_of("\n".join(given.get("paths", ()))),
        "inputs": _inputs(given),
    }
    lines = ["", _heading(state.actions.get(name), given)]
    for label, values in facts.items():
        for position, value in enumerate(values):
            shown = stream.paint((label if position == 0 else "").ljust(LABEL_WIDTH), "dim")
            lines.append(f"  {shown} {harmless(value)}".rstrip())
    stream.line("\n".join(lines))


def _heading(node: ActionStatus | None, given: GivenJson) -> str:
    if given["attempt"]:
        return f"Attempt {given['attempt']} was given:"
    if node and node.state.ended:
        return "It didn't run. It would have been given:"
    if given["filled_in"]:
        return "It will be given:"
    return "It will be given this, with the expressions filled in once it is ready:"


def _state_of(attempt: Attempt) -> State:
    if not attempt.outcome:
        return State.RUNNING if attempt.started else State.QUEUED
    if attempt.outcome.reason is Reason.CANCELED:
        return State.CANCELED
    return State.COMPLETE if attempt.outcome.success else State.FAILED


def _remark_on(attempt: Attempt) -> str:
    message = attempt.outcome.message if attempt.outcome else attempt.waiting
    replaced = "replaced by a later run" if attempt.superseded else ""
    return "; ".join(filter(None, (message.partition("\n")[0], replaced)))


def _assignments(variables: Mapping[str, str]) -> list[str]:
    quoted = {
        name: value if value == "***" else shlex.quote(value) for name, value in variables.items()
    }
    return [line for name, value in quoted.items() for line in _lines_of(f"{name}={value}")]


def _inputs(given: GivenJson) -> list[str]:
    lines = [
        f"$LEADER_INPUTS/{each['folder']}/ from {each['action']}, {show_bytes(each['size'])}"
        + (", incomplete" if each["incomplete"] else "")
        for each in given["inputs"][:MAX_INPUTS]
    ]
    more = given["input_count"] - len(lines)
    return [*lines, f"and {more} more"] if more else lines


def _lines_of(text: str) -> list[str]:
    lines = text.splitlines()
    shown = [
        line if len(line) <= MAX_WIDTH else f"{line[:MAX_WIDTH]}…" for line in lines[:MAX_LINES]
    ]
    more = len(lines) - len(shown)
    return [*shown, f"… and {more} more lines, which --json has"] if more else shown
