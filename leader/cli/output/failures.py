"""Prints why actions failed, with the lines of their logs that matter."""

from collections.abc import Iterable

from leader.app.failures.excerpt import GAP
from leader.app.failures.grouping import Failure, FailureGroup, ReadTail, failures_among, grouped
from leader.cli.output.terminal import OutputStream, fitted, harmless
from leader.core.model.formatting import first_few
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus

MAX_NAMED = 4
MAX_ITEM = 40


def print_failures(
    stream: OutputStream, state: JobState, among: Iterable[ActionStatus], read_tail: ReadTail | None
) -> list[Failure]:
    """Print one failure of each group of those that are alike, and return the printed ones."""
    found = failures_among(state, among)
    groups = grouped(found, read_tail)
    for group in groups:
        _print_group(stream, group)
    if more := len(found) - sum(group.size for group in groups):
        stream.line(f"\nAnd {more} more.")
    return [group.first for group in groups]


def _print_group(stream: OutputStream, group: FailureGroup) -> None:
    first, word = group.first, "failed"
    if first.retrying:
        word = "will run again"
    elif first.allowed:
        word = "failed, which is allowed"
    cause = f"{first.cause} (item: {first.item})" if first.item else first.cause
    lines = ["", f"{harmless(first.action)} {stream.paint(word, 'red')}: {harmless(cause)}"]
    for line in group.excerpt.lines:
        lines.append(
            f"  {stream.paint('|', 'dim')} {stream.paint(GAP, 'dim') if line == GAP else line}"
        )
    if others := group.alike[1:]:
        names = first_few(list(map(_named, others)), MAX_NAMED)
        lines.append(f"  {len(group.alike)} failed alike: this one, {harmless(names)}")
    if group.unread:
        lines.append(
            f"  {group.unread} more failed with the same cause, and their logs were not read"
        )
    stream.line("\n".join(lines))


def _named(failure: Failure) -> str:
    item = fitted(failure.item, MAX_ITEM).rstrip()
    return f"{failure.action} ({item})" if item else failure.action
