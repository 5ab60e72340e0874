"""`logs`."""

import codecs
import contextlib
import json
import time
from collections.abc import Iterable, Iterator

from leader.cli import keeping, terminal
from leader.cli.log_source import open_logs
from leader.cli.reading import find_action, open_follower
from leader.cli.report import OutputLines
from leader.cli.settings import Settings
from leader.core.records import Attempt, Event, JobState, State
from leader.errors import BadInput, Unavailable
from leader.ports.storage import LogChunk, LogSource
from leader.runtime import journal, ownership
from leader.runtime.follower import OUTPUT_SECONDS, Follower, Notice, elsewhere


def logs(
    settings: Settings,
    prefix: str,
    action: str | None,
    number: int | None,
    *,
    follow: bool,
    as_json: bool,
) -> int:
    with contextlib.ExitStack() as stack:
        store = keeping.open_store(settings, stack)
        state, head = journal.load(store, journal.resolve_id(store, prefix))
        attempts = _chosen_attempts(state, action, number)
        ended = state.actions[action].state.ended if action else state.job.state.ended
        fans_out = bool(action in state.steps and state.steps[action].for_each is not None)
        single = action and attempts and not fans_out
        if follow and not ended and not (single and number and attempts[0].outcome):
            first = attempts[0].number if single else 1

            def wanted(name: str, attempt: int) -> bool:
                own = action in (None, name) or (fans_out and name.rpartition("[")[0] == action)
                return own and attempt >= first and number in (None, attempt)

            follower = open_follower(settings, stack, store, state.job.id, wanted)
            chunks = _followed(follower, state, action)
        else:
            owner = ownership.live_owner(head.owner)
            source, _ = open_logs(settings, state.job, owner, stack, wake=None)
            chunks = _stored(source, attempts, state, led=owner is not None)
        if action and (origin := state.actions[action].cached_from):
            terminal.note(f"{action} didn't run: its result is cached from {origin}")
        stack.enter_context(keeping.using(state.job.placement.storage))
        if as_json:
            _print_json(chunks, as_lines=follow)
        else:
            _print(chunks, named=action is None or fans_out)
    return 0


def _chosen_attempts(state: JobState, action: str | None, number: int | None) -> list[Attempt]:
    if action is None:
        attempts = [
            a for each in state.attempts.values() for a in each if number in (None, a.number)
        ]
        return sorted(attempts, key=lambda attempt: attempt.asked)
    if instances := state.instances_of(find_action(state, action)):
        each = (state.attempts[instance.name] for instance in instances)
        return [a for row in each for a in (row[number - 1 : number] if number else row[-1:])]
    attempts = state.attempts[action]
    if number and number > len(attempts):
        raise BadInput(f"{action} has no attempt {number}: it has had {len(attempts)}")
    return [attempts[number - 1]] if number else attempts[-1:]


def _stored(
    source: LogSource, attempts: list[Attempt], state: JobState, *, led: bool
) -> Iterator[LogChunk]:
    """Raises `Unavailable` at the end if part of a log is not to be had."""
    incomplete: dict[str, None] = {}
    # A result may be stored a moment before the end of its log.
    deadline = time.monotonic() + (OUTPUT_SECONDS if led else 0)
    for attempt in attempts:
        offset = 0
        while True:
            if chunk := source.read_log(attempt.action, attempt.number, offset):
                if chunk.offset > offset:
                    incomplete[attempt.action] = None
                offset = chunk.offset + len(chunk.data)
                yield chunk
            elif offset < (attempt.log_length or 0) and time.monotonic() < deadline:
                time.sleep(0.02)
            else:
                break
        if offset < (attempt.log_length or 0):
            incomplete[attempt.action] = None
    if incomplete:
        placement = state.job.placement
        if state.job.untidy and state.job.message:
            raise Unavailable(f"output of {', '.join(incomplete)} is missing: {state.job.message}")
        raise Unavailable(
            f"{elsewhere(*incomplete)}. The job's was {placement.storage} on {placement.host}"
        )


def _followed(follower: Follower, state: JobState, action: str | None) -> Iterator[LogChunk]:
    for item in follower.follow():
        if isinstance(item, LogChunk):
            yield item
        elif isinstance(item, Notice):
            terminal.warn(item.message)
        elif _ends(item, action) and item.seq > state.events:
            return


def _ends(event: Event, action: str | None) -> bool:
    return event.kind == "action" and event.action == action and State(event.state or "").ended


def _print(chunks: Iterable[LogChunk], *, named: bool) -> None:
    stream = terminal.out()
    lines = OutputLines(stream)
    try:
        for chunk in chunks:
            if named:
                lines.add(chunk)
            else:
                stream.write(chunk.data)
            if stream.closed:
                return
    finally:
        lines.flush()


def _print_json(chunks: Iterable[LogChunk], *, as_lines: bool) -> None:
    """A list of pieces, so that a log of any size passes in bounded memory."""
    stream = terminal.out()
    decoders: dict[tuple[str, int], codecs.IncrementalDecoder] = {}
    opening = "["
    try:
        for chunk in chunks:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            text = decoders.setdefault((chunk.action, chunk.attempt), decoder).decode(chunk.data)
            piece = json.dumps({"action": chunk.action, "attempt": chunk.attempt, "text": text})
            stream.line(piece if as_lines else opening + piece)
            opening = ","
            if stream.closed:
                return
    finally:
        if not as_lines:
            stream.line("[]" if opening == "[" else "]")
