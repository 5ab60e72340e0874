"""Prints the items of a fan-out, or the rounds of a loop, against the steps of their group."""

from typing import NamedTuple

from leader.app.views.marks import mark_of
from leader.app.views.step_table import cell_of, columns_of, count_states, state_in
from leader.cli.output.node_text import remark_on, time_of
from leader.cli.output.outline import URGENT, StepTable
from leader.cli.output.terminal import STATE_COLOURS, STATE_SIGNS, OutputStream, fitted, width_of
from leader.core.analysis.timeline import Timeline
from leader.core.model.formatting import counted
from leader.core.model.items import shown_item
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind

MAX_ITEM = 32
MAX_HEADING = 16
MIN_REMARK = 12
# A file or a pipe has no edge, but a line should still be readable.
WIDTH_OF_A_PIPE = 200
GAP = "  "


class Cell(NamedTuple):
    text: str
    colour: str | None = None


Column = list[Cell]


def print_step_table(stream: OutputStream, state: JobState, table: StepTable) -> None:
    """Print the rows and, if some are left out, how many there are in each state in all."""
    painter = _Columns(state, table)
    room = stream.size.columns - 1 if stream.is_terminal else WIDTH_OF_A_PIPE
    steps, first = columns_of(state, table.node), painter.labels()
    columns = [painter.of_step(step, with_times=True) for step in steps[: room // len(GAP)]]
    if _width(first, *columns) > room:
        fitting = _steps_that_fit(painter, steps, room - _width(first))
        columns = [painter.of_step(step, with_times=False) for step in fitting]
    rest = room - _width(first, *columns)
    widths = [_width(column) - len(GAP) for column in (first, *columns)]
    lines = []
    for row, remark in zip(zip(first, *columns, strict=True), painter.remarks(), strict=True):
        cells = [
            stream.paint(fitted(cell.text, width), cell.colour)
            for cell, width in zip(row, widths, strict=True)
        ]
        lines.append(
            GAP.join([*cells, fitted(remark, rest) if rest >= MIN_REMARK else ""]).rstrip()
        )
    if hidden := len(steps) - len(columns):
        lines.append(stream.paint(f"There is no room for {counted(hidden, 'more step')}.", "dim"))
    stream.line("\n".join(lines))


class _Columns:
    def __init__(self, state: JobState, table: StepTable) -> None:
        self._state = state
        self._timeline = Timeline(state)
        self._node, self._rows = table
        self._all = state.children_of(table.node)
        is_cut = len(self._rows) < len(self._all) and state.kind_of(table.node) is Kind.FAN_OUT
        steps = columns_of(state, table.node) if is_cut else []
        self._totals = {step.name: count_states(state, self._all, step) for step in steps}
        self._counted = [s for s in State if any(each[s] for each in self._totals.values())]

    def labels(self) -> Column:
        rows = (Cell(_label(row), STATE_COLOURS.get(row.state)) for row in self._rows)
        totals = (Cell(f"{each}, of all {len(self._all)}", "dim") for each in self._counted)
        is_loop = self._state.kind_of(self._node) is Kind.LOOP
        return [Cell("ROUND" if is_loop else "ITEM"), *rows, *totals]

    def of_step(self, step: ActionSpec, *, with_times: bool) -> Column:
        cells = (self._cell(row, step, with_times=with_times) for row in self._rows)
        totals = (
            Cell(str(self._totals[step.name][each] or ""), STATE_COLOURS.get(each))
            for each in self._counted
        )
        return [Cell(fitted(step.local_name, MAX_HEADING).rstrip()), *cells, *totals]

    def remarks(self) -> list[str]:
        return ["", *map(self._remark, self._rows), *[""] * len(self._counted)]

    def is_urgent(self, step: ActionSpec) -> bool:
        return any(state_in(self._state, row, step) in URGENT for row in self._rows)

    def _cell(self, row: ActionStatus, step: ActionSpec, *, with_times: bool) -> Cell:
        shown, node = state_in(self._state, row, step), cell_of(self._state, row, step)
        detail = ""
        if node and (mark := mark_of(self._state, node)):
            detail = mark
        elif node and node.children and self._state.kind_of(node) is Kind.FAN_OUT:
            ended = sum(each.state.ended for each in self._state.children_of(node))
            detail = f"{ended}/{node.children}"
        elif node and with_times:
            detail = "cached" if node.cached_from else time_of(self._state, self._timeline, node)
        return Cell(f"{STATE_SIGNS[shown]} {detail}".rstrip(), STATE_COLOURS.get(shown))

    def _remark(self, row: ActionStatus) -> str:
        """Say what the cells can't: why a row has failed or waits, or else its outputs."""
        if row.state is not State.RUNNING:
            return remark_on(self._state, row, with_counts=False)
        for member in self._state.children_of(row):
            if member.state in (State.WAITING, State.QUEUED) and member.message:
                return f"{self._state.spec_of(member).local_name}: {member.message}"
        return ""


def _label(row: ActionStatus) -> str:
    item = shown_item(row, MAX_ITEM)
    name = row.name if len(row.name) <= MAX_ITEM else f"…{row.name[-MAX_ITEM:]}"
    return f"{STATE_SIGNS[row.state]} {name}" + (f" ({item})" if item else "")


def _steps_that_fit(painter: _Columns, steps: list[ActionSpec], room: int) -> list[ActionSpec]:
    """Return as many steps as there is room for, and prefer those that fail, run or wait."""
    kept: set[str] = set()
    for step in sorted(steps, key=lambda each: not painter.is_urgent(each)):
        room -= _width(painter.of_step(step, with_times=False))
        if room < 0 and kept:
            break
        kept.add(step.name)
    return [step for step in steps if step.name in kept]


def _width(*columns: Column) -> int:
    return sum(max(width_of(cell.text) for cell in column) + len(GAP) for column in columns)
