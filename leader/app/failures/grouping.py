"""Puts the instances that failed alike together, and reads only a bounded number of their logs.

Two failures are alike if they are of one step, and have the same cause and the same errors in their
logs, apart from items, numbers, times and paths.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from leader.app.failures.excerpt import Excerpt, excerpt_of
from leader.app.views.explain import failures, is_allowed_failure
from leader.core.model.items import shown_items
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, Attempt, Reason, State, Verb
from leader.errors import LeaderError
from leader.expressions import exact_json

MAX_GROUPS = 5
MAX_LOGS = 30
MAX_ITEM = 200
MAX_ITEM_WORDS = 20

_PATH = re.compile(r"(?<![\w.~=:-])[\w.~=:-]*/[\w.~=:/%+@-]*")
_NUMBER = re.compile(r"\b(?:0x)?(?=[a-f]*\d)[0-9a-f]{4,}\b|\d+")
_VARYING = re.compile(r"#(?:[\s.,:_TZ+-]*#)*(?:[mµn]?s\b|[KMG]i?B?\b)?")

T = TypeVar("T")
ReadTail = Callable[[Attempt], bytes]


class Failure(NamedTuple):
    """Describes a node that has failed or waits to run again. It refers to no state of the job."""

    action: str
    step: str
    item: str
    stored_items: tuple[str, ...]
    cause: str
    attempt: Attempt | None
    retrying: bool
    allowed: bool


class FailureGroup(Struct):
    alike: list[Failure]
    excerpt: Excerpt
    """Is from the log of the first."""
    unread: int = 0
    """Counts further failures of this step with this cause, whose logs were not compared."""

    @property
    def first(self) -> Failure:
        return self.alike[0]

    @property
    def size(self) -> int:
        return len(self.alike) + self.unread


def failures_among(state: JobState, nodes: Iterable[ActionStatus]) -> list[Failure]:
    """Return the failures that need explaining, the gravest first."""
    found = []
    for node, last in failures(state, nodes):
        path = list(state.path_up(node))
        if any(map(_is_settled_by_user, path)):
            continue
        retrying = node.state is not State.FAILED
        found.append(
            Failure(
                action=node.name,
                step=node.step,
                item=shown_items(state, node, MAX_ITEM),
                stored_items=tuple(each.item for each in path if each.item is not None),
                cause=last.outcome.message if retrying and last and last.outcome else node.message,
                attempt=last,
                retrying=retrying,
                allowed=is_allowed_failure(state, node),
            )
        )
    return found


def grouped(found: list[Failure], read_tail: ReadTail | None) -> list[FailureGroup]:
    """Return the first few groups. Each step's first group comes before any step's second."""
    by_cause: dict[tuple[object, ...], list[Failure]] = {}
    for failure in found:
        by_cause.setdefault(_cause_key(failure), []).append(failure)
    causes = _in_turns(list(by_cause.values()), lambda same: same[0])[:MAX_GROUPS]
    groups: list[FailureGroup] = []
    logs_left = MAX_LOGS
    for position, same in enumerate(causes):
        if not read_tail or not same[0].attempt:
            groups.append(FailureGroup(same, Excerpt([], [])))
            continue
        sample = _sample(same, logs_left // (len(causes) - position))
        logs_left -= len(sample)
        own = _by_errors(sample, read_tail)
        own[0].unread = len(same) - len(sample)
        groups += own
    return _in_turns(groups, lambda group: group.first)[:MAX_GROUPS]


def _is_settled_by_user(node: ActionStatus) -> bool:
    done = node.intervention
    is_settled = node.state in (State.COMPLETE, State.SKIPPED)
    return bool(done and is_settled and done.verb in (Verb.MARK_COMPLETE, Verb.SKIP))


def _cause_key(failure: Failure) -> tuple[object, ...]:
    outcome = failure.attempt.outcome if failure.attempt else None
    if outcome and outcome.reason is Reason.EXIT and outcome.exit_code:
        cause: object = outcome.exit_code
    else:
        cause = (bool(outcome), _general(failure.cause, _item_words(failure)))
    return failure.step, failure.retrying, failure.allowed, cause


def _in_turns(entries: list[T], first_of: Callable[[T], Failure]) -> list[T]:
    turns: dict[str, int] = {}

    def rank(entry: T) -> tuple[bool, bool, int]:
        failure = first_of(entry)
        turns[failure.step] = turns.get(failure.step, 0) + 1
        return failure.allowed, failure.retrying, turns[failure.step]

    return sorted(entries, key=rank)


def _sample(same: list[Failure], size: int) -> list[Failure]:
    """Choose the first, and others from the shortest log to the longest, since those differ most."""
    if len(same) <= size:
        return same

    def length(position: int) -> int:
        attempt = same[position].attempt
        return (attempt.log_length or 0) if attempt else 0

    rest = sorted(range(1, len(same)), key=length)
    chosen = {rest[n * (len(rest) - 1) // (size - 2)] for n in range(size - 1)}
    return [same[position] for position in sorted({0, *chosen})]


def _by_errors(sample: list[Failure], read_tail: ReadTail) -> list[FailureGroup]:
    """Group failures of one cause by their logs, with the largest group first."""
    groups: list[FailureGroup] = []
    for failure in sample:
        excerpt = Excerpt([], [])
        # The cause is still worth showing when the storage can't be reached.
        with contextlib.suppress(OSError, LeaderError):
            excerpt = excerpt_of(read_tail(failure.attempt)) if failure.attempt else excerpt
        if group := next((each for each in groups if _is_alike(each, failure, excerpt)), None):
            group.alike.append(failure)
        else:
            groups.append(FailureGroup([failure], excerpt))
    return sorted(groups, key=lambda group: -len(group.alike))


def _is_alike(group: FailureGroup, failure: Failure, excerpt: Excerpt) -> bool:
    # Both items are taken out of both texts, since an item may also be a word of the message.
    words = _item_words(group.first) | _item_words(failure)
    one, other = ("\n".join(each.errors) for each in (group.excerpt, excerpt))
    return _general(one, words) == _general(other, words)


def _item_words(failure: Failure) -> set[str]:
    items = [exact_json.loads(each) for each in failure.stored_items]
    words = (text for text in _texts_in(items) if 0 < len(text) <= MAX_ITEM)
    return {word.casefold() for word in itertools.islice(words, MAX_ITEM_WORDS)}


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(member)
    else:
        yield str(value).strip()


def _general(text: str, words: set[str]) -> str:
    """Return a text with one sign in place of all that differs from one instance to the next."""
    present = sorted((word for word in words if word in text.casefold()), key=len, reverse=True)
    text = _PATH.sub("#", text)
    if present:
        either = "|".join(map(re.escape, present))
        text = re.sub(rf"(?i)(?<![^\W_])(?:{either})(?![^\W_])", "#", text)
    # The marks under a line of code are as long as the values in it.
    return re.sub(r"[\s^~]+", " ", _VARYING.sub("#", _NUMBER.sub("#", text)))
