"""Writes the short texts that a table has beside a node's name."""

import time
from collections.abc import Mapping

from leader.app.views.explain import explain, progress_of
from leader.app.views.marks import with_marks
from leader.cli.output.terminal import fitted
from leader.core.analysis.timeline import RUNNING, Timeline
from leader.core.model.formatting import first_few, show_duration
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State

MAX_OUTPUTS = 3
MAX_VALUE = 24


def remark_on(state: JobState, node: ActionStatus, *, with_counts: bool = True) -> str:
    """Say why a node waits or how it ended. A group, a loop or a round adds its outputs."""
    counts = node.children and node.state is State.COMPLETE and with_counts
    remarks = [progress_of(state, node) if counts else explain(state, node)]
    if node.children or state.is_round(node):
        remarks.append(_in_short(node.result.outputs))
    for last in state.attempts[node.name][-1:]:
        remarks.append(last.application or "")
        if node.state is not State.COMPLETE:
            remarks += last.diagnostics[-1:]
    return with_marks(state, node, "; ".join(filter(None, remarks)))


def time_of(state: JobState, timeline: Timeline, node: ActionStatus) -> str:
    """Return how long an action's latest attempt ran, or all the actions in any other node."""
    if node.children:
        runs = [span for span in timeline.spans(node) if span.kind == RUNNING]
        return took(runs[-1].start, runs[-1].end) if runs else ""
    attempts = state.attempts[node.name]
    last = attempts[-1] if attempts and not node.cached_from else None
    return took(last.started, last.ended) if last else ""


def took(started: float | None, ended: float | None) -> str:
    return show_duration((ended or time.time()) - started) if started else ""


def _in_short(outputs: Mapping[str, str]) -> str:
    pairs = [f"{name}={fitted(value[:200], MAX_VALUE).rstrip()}" for name, value in outputs.items()]
    return first_few(pairs, MAX_OUTPUTS)
