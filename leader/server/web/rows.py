"""Describes nodes for a page's graph, timeline and table."""

from collections import Counter

from leader.app.views.explain import explain, progress_of
from leader.app.views.marks import mark_of, with_marks
from leader.app.views.step_table import BY_WEIGHT, cell_of, count_states, state_in
from leader.core.analysis.timeline import RUNNING, Timeline
from leader.core.model.graph import predecessors
from leader.core.model.items import shown_item
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind, kind_at
from leader.runtime.events import Json

MAX_ITEM = 200
MAX_MESSAGE = 300


class Rows:
    def __init__(self, state: JobState) -> None:
        self._state = state
        self.timeline = Timeline(state)

    def of_node(self, node: ActionStatus) -> Json:
        state = self._state
        is_calm = node.children and node.state in (State.RUNNING, State.COMPLETE)
        is_counted = is_calm or (node.children and state.kind_of(node) is Kind.FAN_OUT)
        message = (progress_of if is_counted else explain)(state, node)
        row: Json = {
            "name": node.name,
            "label": label_of(state, node),
            "shape": state.kind_of(node),
            "state": node.state,
            "message": with_marks(state, node, message[:MAX_MESSAGE]),
            "attempts": len(state.attempts[node.name]),
            "spans": self.timeline.spans(node),
        }
        if mark := mark_of(state, node):
            row["mark"] = mark
        if node.children:
            row["counts"] = Counter(each.state for each in state.children_of(node))
        if node.item is not None:
            row["item"] = shown_item(node, MAX_ITEM)
        return row

    def of_members(self, group: ActionStatus | None) -> list[Json]:
        """Describe a group's graph. Until it starts, its steps have no nodes, and so no names."""
        state = self._state
        specs = state.steps.members_of(group.step if group else None)
        if group and not group.children:
            rows = [_of_step(spec, state_in(state, group, spec)) for spec in specs]
        else:
            rows = list(map(self.of_node, state.children_of(group)))
        return _with_edges(specs, rows)

    def of_columns(self, node: ActionStatus, columns: list[ActionSpec]) -> list[Json]:
        """Describe the graph that all of a node's items or rounds share."""
        children, rows = self._state.children_of(node), []
        for spec in columns:
            counts = count_states(self._state, children, spec)
            usual = State.SKIPPED if node.state.ended else State.PENDING
            row = _of_step(spec, next((each for each in BY_WEIGHT if counts[each]), usual))
            rows.append({**row, "counts": counts} if counts else row)
        return _with_edges(columns, rows)

    def of_cell(self, row: ActionStatus, column: ActionSpec) -> Json:
        if not (node := cell_of(self._state, row, column)):
            return {"state": state_in(self._state, row, column), "spans": []}
        cell = self.of_node(node)
        runs = [span for span in cell["spans"] if span.kind == RUNNING]
        return {**cell, "spans": runs[-1:], "cached": node.cached_from is not None}


def label_of(state: JobState, node: ActionStatus) -> str:
    """Return a node's name within its group."""
    whole = next(each for each in state.path_up(node) if not each.level)
    return state.spec_of(node).local_name + node.name[len(whole.name) :]


def _of_step(spec: ActionSpec, state: State) -> Json:
    shape = kind_at(spec, 0)
    return {"label": spec.local_name, "shape": shape, "state": state, "message": "", "spans": []}


def _with_edges(specs: list[ActionSpec], rows: list[Json]) -> list[Json]:
    numbers = {spec.name: number for number, spec in enumerate(specs)}
    return [
        {
            **row,
            "needs": [numbers[name] for name in predecessors(spec)],
            "kind": "error" if spec.on_failure_of else "finally" if spec.in_finally else None,
        }
        for spec, row in zip(specs, rows, strict=True)
    ]
