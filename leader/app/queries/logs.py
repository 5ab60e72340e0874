"""Chooses the attempts whose output a user has asked for, and reads that output."""

import time
from collections.abc import Callable, Iterator

from leader.app.queries.selection import Selection, not_found
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Event, State
from leader.errors import NotFound, Unavailable
from leader.ports.storage import LogChunk, LogSource, Storage
from leader.runtime.watch.follower import OUTPUT_SECONDS, Item, Notice, missing_output_message

# The cause of a failure may be followed by pages of other output.
TAIL_BYTES = 128 * 1024


def find_action(state: JobState, name: str) -> ActionStatus:
    """Return the one node that has exactly this name."""
    if name not in state.actions:
        raise not_found(state, name)
    return state.actions[name]


def is_one_log(state: JobState, action: str | None) -> bool:
    """Tell whether a name stands for one action, whose output needs no name before each line."""
    return action is not None and (
        _is_dropped(state, action) or Selection(state, action).is_one_action
    )


def chosen_attempts(state: JobState, action: str | None, number: int | None) -> list[Attempt]:
    if action is None:
        attempts = [
            a for each in state.attempts.values() for a in each if number in (None, a.number)
        ]
        return sorted(attempts, key=lambda attempt: attempt.asked)
    if not is_one_log(state, action):
        each = (state.attempts[node.name] for node in Selection(state, action).with_descendants())
        return [a for row in each for a in (row[number - 1 : number] if number else row[-1:])]
    attempts = state.attempts.get(action, [])
    if number and number > len(attempts):
        raise NotFound(f"{action} has no attempt {number}: it has had {len(attempts)}")
    return [attempts[number - 1]] if number else attempts[-1:]


def to_follow(
    state: JobState, action: str | None, number: int | None
) -> Callable[[str, int], bool] | None:
    """Say which attempts' output is meant. None if no more of it can come."""
    attempts = chosen_attempts(state, action, number)
    if action is None:
        return None if state.job.state.ended else lambda _, attempt: number in (None, attempt)
    if _is_dropped(state, action) and not _may_return(state, action):
        return None
    selection = Selection(state, action)
    single = attempts and selection.is_one_action
    if selection.holder.state.ended or (single and number and attempts[0].outcome):
        return None
    first = attempts[0].number if single else 1
    return lambda name, attempt: (
        attempt >= first and number in (None, attempt) and selection.includes(name)
    )


def _is_dropped(state: JobState, action: str) -> bool:
    """Tell whether an action has run, and was then deleted as its group started over."""
    return action not in state.actions and bool(state.attempts.get(action))


def _may_return(state: JobState, action: str) -> bool:
    try:
        return not Selection(state, action).holder.state.ended
    except NotFound:
        return False


def stored(
    source: LogSource, attempts: list[Attempt], state: JobState, *, led: bool
) -> Iterator[LogChunk]:
    """Yield stored output, and raise `Unavailable` at the end if part of a log is missing."""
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
        target = state.job.target
        if state.job.cleanup_incomplete and state.job.message:
            raise Unavailable(f"output of {', '.join(incomplete)} is missing: {state.job.message}")
        raise Unavailable(
            f"{missing_output_message(*incomplete)}. The job wrote to {target.storage} on {target.host}"
        )


def followed(items: Iterator[Item], state: JobState, action: str | None) -> Iterator[Item]:
    # A group may end without ever making the action that is asked for.
    last = {action, Selection(state, action).holder.name} if action else set()
    for item in items:
        if isinstance(item, LogChunk | Notice):
            yield item
        elif item.action in last and _is_an_end(item) and item.seq > state.events:
            return


def tail(storage: Storage, attempt: Attempt) -> bytes:
    start = max(storage.log_length(attempt.action, attempt.number) - TAIL_BYTES, 0)
    data = b""
    while len(data) < TAIL_BYTES and (
        chunk := storage.read_log(attempt.action, attempt.number, start)
    ):
        data, start = data + chunk.data, chunk.offset + len(chunk.data)
    return data


def _is_an_end(event: Event) -> bool:
    return event.kind == "action" and State(event.state or "").ended
