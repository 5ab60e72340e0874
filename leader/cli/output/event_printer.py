"""Prints a job's events and output as they come, a line each."""

import shlex
import time
from datetime import datetime

from leader.cli.output import terminal
from leader.cli.output.log_lines import OutputLines, attempt_name
from leader.cli.output.terminal import STATE_COLOURS, OutputStream, harmless
from leader.core.engine.approvals import QUESTION
from leader.core.model.formatting import show_duration
from leader.core.model.state import SKIPPED_PREFIX, Event, Phase, State
from leader.ports.storage import LogChunk
from leader.runtime.events import timestamp
from leader.runtime.watch.follower import Item, Notice

NOTE_COLOURS = {"success": "green", "warning": "yellow", "error": "red"}


class EventPrinter:
    def __init__(
        self, job_id: str, stream: OutputStream, output: OutputLines, *, events: bool
    ) -> None:
        self._job_id = job_id
        self._stream = stream
        self._events = events
        self._output = output
        self._started: dict[str, float] = {}

    def show(self, item: Item, *, quietly: bool = False) -> None:
        if isinstance(item, LogChunk):
            self._output.add(item)
        elif isinstance(item, Notice):
            terminal.warn(item.message)
        elif item.kind == "warning":
            terminal.warn(f"{_named(item)} {item.message}" if item.action else item.message)
        else:
            if item.kind == "job" and item.state != State.RUNNING:
                self._output.flush()
            elif item.action and item.attempt and item.state == Phase.ENDED:
                self._output.flush((item.action, item.attempt))
            if self._events and (text := self._describe(item)) and not quietly:
                clock = time.strftime("%H:%M:%S", time.localtime(item.time))
                self._stream.line(f"{self._stream.paint(clock, 'dim')} {text}")

    def _describe(self, event: Event) -> str | None:
        message, state = harmless(event.message), event.state or ""
        painted = self._stream.paint(state, STATE_COLOURS.get(state))
        if event.kind == "note":
            level = self._stream.paint(state, NOTE_COLOURS.get(state))
            return f"{_named(event)}: {level}: {message}"
        if event.kind == "intervention":
            return f"{_named(event)} was {message}"
        if event.kind == "attempt":
            return self._describe_attempt(event, message)
        began = self._started.get(event.action or "")
        took = f" in {_between(began, event.time)}" if began and state == State.COMPLETE else ""
        if event.kind == "job":
            if message == "started":  # a leader that resumes doesn't know how long it all took
                self._started[""] = event.time
            if state == State.RUNNING:
                return f"job {self._job_id}: {message}"
            if state == State.CANCELED and message.startswith(SKIPPED_PREFIX):
                painted = self._stream.paint(State.SKIPPED, STATE_COLOURS.get(State.SKIPPED))
                message = message.removeprefix(SKIPPED_PREFIX)
            return f"job {self._job_id}: {painted}{took} ({message})"
        if state == State.SKIPPED and not message:
            return None
        if state == State.WAITING and message.startswith(QUESTION):
            return f"{_named(event)}: {message}\n{how_to_answer(self._job_id, event.action or '')}"
        if state in (State.QUEUED, State.WAITING, State.RUNNING):
            return f"{_named(event)}: {message}"
        result = f"{_named(event)}: {painted}{took}"
        if message.startswith(f"{state} by "):
            return result + message.removeprefix(state)
        return f"{result}: {message}" if message else result

    def _describe_attempt(self, event: Event, message: str) -> str | None:
        action = event.action or ""
        if event.state == Phase.RUNNING and message.startswith("running"):
            self._started.setdefault(action, event.time)
        elif event.state not in (Phase.RUNNING, Phase.ENDED):
            self._started.pop(action, None)
        return f"{_named(event)}: {message}" if message else None


def _between(start: float, end: float) -> str:
    """Show a duration from times cut as a server sends them, so it is the same through one."""
    first, last = (datetime.fromisoformat(timestamp(each)) for each in (start, end))
    return show_duration((last - first).total_seconds())


def _named(event: Event) -> str:
    """Return a name such as `each[2]/load #2 (orders)`."""
    name = attempt_name(event.action or "", event.attempt or 1)
    return f"{name} ({harmless(event.item)})" if event.item else name


def how_to_answer(job_id: str, action: str) -> str:
    return f"To answer: leader approve {job_id} {shlex.quote(action)} (or reject)"
