"""Prints the nodes of a job for `leader status`, as a table or as a timeline."""

import shlex

from leader.app.queries.selection import Selection
from leader.cli.output.node_text import remark_on, time_of
from leader.cli.output.outline import Outline
from leader.cli.output.step_table import print_step_table
from leader.cli.output.summary import print_critical_path, print_outputs, print_startup_advice
from leader.cli.output.tables import table
from leader.cli.output.terminal import OutputStream, harmless
from leader.core.analysis.timeline import Timeline
from leader.core.model.items import shown_item, shown_items
from leader.core.model.job_state import JobState

MAX_ITEM = 40


def print_as_table(stream: OutputStream, state: JobState, selection: Selection | None) -> None:
    outline, timeline = Outline(state, selection), Timeline(state)
    on_standby = {each.action for each in state.standby.values() if not each.outcome}
    selected = {node.name for node in selection.nodes} if selection else set()
    rows = []
    for node in outline.rows:
        is_top = node.name in selected
        item = shown_items(state, node, MAX_ITEM) if is_top else shown_item(node, MAX_ITEM)
        remark = "; ".join(filter(None, (item, remark_on(state, node))))
        remark += " (prestarted)" if node.name in on_standby else ""
        attempts = str(len(state.attempts[node.name]) or "")
        took = time_of(state, timeline, node)
        rows.append(
            (
                node.name,
                "postponed" if node.postponed else node.state,
                attempts,
                took,
                remark.lstrip(),
            )
        )
    if rows:
        table(stream, ("ACTION", "STATE", "ATTEMPTS", "TIME", ""), rows)
    for each in outline.tables:
        stream.line()
        print_step_table(stream, state, each)
    _print_what_is_hidden(stream, state, outline)
    if not selection:
        print_outputs(stream, state.job.outputs)
    elif selection.is_one_node and selection.nodes:
        print_outputs(stream, selection.nodes[0].result.outputs)


def print_as_timeline(stream: OutputStream, state: JobState, selection: Selection | None) -> None:
    from leader.cli.output.timeline import print_timeline

    outline = Outline(state, selection, for_timeline=True)
    measured = selection.with_descendants() if selection else state.in_order()
    print_timeline(stream, state, outline.rows, measured=measured, whole_job=not selection)
    if not selection:
        print_critical_path(stream, state)
        print_startup_advice(stream, state)
    elif selection.is_one_node and selection.nodes:
        print_critical_path(stream, state, selection.nodes[0])


def _print_what_is_hidden(stream: OutputStream, state: JobState, outline: Outline) -> None:
    lines = [f"And {outline.left_out} more, which --json lists."] if outline.left_out else []
    if outline.closed:
        example = next((each for each in outline.closed if not state.is_tolerated(each)), None)
        name = shlex.quote((example or outline.closed[0]).name)
        lines.append(f"To look inside: leader status {state.job.id} {name}")
    if lines:
        stream.line()
        stream.line("\n".join(stream.paint(harmless(line), "dim") for line in lines))
