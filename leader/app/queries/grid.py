"""Sets a pipeline's jobs against their steps.

A row is a step, however many items or rounds it has, so the grid's size doesn't grow with a job's.
A column takes a job's whole journal, so columns are kept, and one request makes only a few.
"""

import threading
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leader.app.queries.state_cache import JobStateCache
from leader.app.views.explain import explain
from leader.app.views.marks import mark_of
from leader.app.views.step_table import BY_WEIGHT, state_in
from leader.core.analysis.timeline import RUNNING, Timeline
from leader.core.model.job_state import JobState
from leader.core.model.plan import ActionSpec
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind, kind_at
from leader.errors import Damaged
from leader.ports.store import Store, UnknownJob
from leader.runtime.events import Json
from leader.runtime.persistence.job_reader import JobReader
from leader.runtime.persistence.stored_jobs import StoredJob

MAX_ROWS = 150
MAX_MESSAGE = 160
KEPT_COLUMNS = 600
READING_SECONDS = 0.25
# The column of a job that keeps changing is made so seldom that it takes this share of a core.
CPU_SHARE = 0.05
TROUBLED = (State.FAILED, State.RUNNING, State.WAITING)


class Column(NamedTuple):
    steps: dict[str, Json]
    """Describes the steps that it shows, each group before its members."""
    cells: dict[str, Json]
    step_count: int
    length: int = 0
    """Gives the length of the journal that it was made from."""
    expires: float = 0.0


class Grids:
    def __init__(self, store: Store, states: JobStateCache) -> None:
        self._store = store
        self._states = states
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, Column] = OrderedDict()

    def of_jobs(self, jobs: Sequence[StoredJob]) -> Json:
        """Describe jobs that are given newest first. Those not read in time are named as `unread`."""
        deadline, columns = time.monotonic() + READING_SECONDS, dict[str, Column]()
        for stored in jobs:
            if column := self._column(stored, may_read=time.monotonic() < deadline):
                columns[stored.job.id] = column
        rows = _rows(list(columns.values()))
        most = max((each.step_count for each in columns.values()), default=0)
        return {
            "rows": rows,
            "left_out": max(most - len(rows), 0),
            "cells": {
                job_id: [column.cells.get(row["name"]) for row in rows]
                for job_id, column in columns.items()
            },
            "unread": [job.id for job, _ in jobs if job.id not in columns],
        }

    def _column(self, stored: StoredJob, *, may_read: bool) -> Column | None:
        job, header = stored
        with self._lock:
            if kept := self._kept.get(job.slug):
                self._kept.move_to_end(job.slug)
        if kept and (kept.length >= header.length or time.monotonic() < kept.expires):
            return kept
        if not may_read:
            return kept
        began = time.thread_time()
        column = self._read(stored)
        expires = time.monotonic() + (time.thread_time() - began) / CPU_SHARE
        with self._lock:
            self._kept[job.slug] = column._replace(length=header.length, expires=expires)
            if len(self._kept) > KEPT_COLUMNS:
                self._kept.popitem(last=False)
        return column

    def _read(self, stored: StoredJob) -> Column:
        job, header = stored
        try:
            # An ended job is read once, and would only push the running ones out of the cache.
            if job.state is not State.RUNNING:
                return column_of(JobReader(self._store, job.id).read(header))
            with self._states.reading(header) as state:
                return column_of(state)
        except (Damaged, UnknownJob):
            return Column({}, {}, 0)


def column_of(state: JobState) -> Column:
    nodes = defaultdict[str, list[ActionStatus]](list)
    # The steps of an item that has not started have no nodes yet.
    unopened = defaultdict[str | None, Counter[State]](Counter)
    for node in state.in_order():
        if not node.level:
            nodes[node.step].append(node)
        if not node.children and state.kind_of(node) is Kind.GROUP:
            unopened[node.step][state_in(state, node, state.spec_of(node))] += 1
    timeline, steps, cells = Timeline(state), {}, {}
    for spec in _chosen(state, nodes):
        steps[spec.name] = {
            "name": spec.name,
            "label": spec.local_name,
            "group": spec.member_of,
            "shape": kind_at(spec, 0),
        }
        own, absent = nodes[spec.name], unopened[spec.member_of]
        if len(own) == 1 and not absent:
            cells[spec.name] = _of_node(state, timeline, own[0])
        elif own or absent:
            cells[spec.name] = _of_many(state, own, absent)
    return Column(steps, cells, len(state.plan.specs))


def _chosen(state: JobState, nodes: dict[str, list[ActionStatus]]) -> list[ActionSpec]:
    """Return the steps to show, in order. Of too many, failures come first, and then the outer ones."""
    steps = state.steps
    specs = [each for top in steps.members_of(None) for each in (top, *steps.below(top))]
    if len(specs) <= MAX_ROWS:
        return specs

    def rank(spec: ActionSpec) -> tuple[int, int]:
        states = {node.state for node in nodes.get(spec.name, ())}
        trouble = min((TROUBLED.index(each) for each in states if each in TROUBLED), default=9)
        return trouble, len(list(steps.above(spec)))

    first = sorted(specs, key=rank)[:MAX_ROWS]
    names = {each.name for spec in first for each in (spec, *steps.above(spec))}
    return [spec for spec in specs if spec.name in names]


def _of_node(state: JobState, timeline: Timeline, node: ActionStatus) -> Json:
    cell: Json = {"state": node.state, "action": node.name}
    runs = [span for span in timeline.spans(node) if span.kind == RUNNING]
    if runs and (end := runs[-1].end):
        cell["seconds"] = round(end - runs[-1].start, 2)
    if node.children and state.kind_of(node) is not Kind.GROUP:
        cell["counts"] = Counter(each.state for each in state.children_of(node))
    if node.state in (State.FAILED, State.WAITING):
        cell["message"] = explain(state, node)[:MAX_MESSAGE]
    if mark := mark_of(state, node):
        cell["mark"] = mark
    if (attempts := len(state.attempts[node.name])) > 1:
        cell["attempts"] = attempts
    return cell


def _of_many(state: JobState, nodes: list[ActionStatus], absent: Counter[State]) -> Json:
    """Describe a step over all items. It leads to the first in trouble, or else to the list of items."""
    counts = Counter(node.state for node in nodes) + absent
    shown = next(each for each in BY_WEIGHT if counts[each])
    cell: Json = {"state": shown, "counts": counts}
    if shown in TROUBLED:
        first = next(node for node in nodes if node.state is shown)
        return cell | {"action": first.name, "message": explain(state, first)[:MAX_MESSAGE]}
    if nodes:
        outermost = [each for each in state.path_up(nodes[0]) if each.level][-1]
        cell["action"] = outermost.parent
    return cell


def _rows(columns: list[Column]) -> list[Json]:
    """Merge the jobs' steps in the newest job's order. Steps that only older jobs have come after."""
    steps: dict[str, Json] = {}
    for column in columns:
        for name, step in column.steps.items():
            has_place = step["group"] is None or step["group"] in steps
            has_failed = column.cells.get(name, {}).get("state") is State.FAILED
            # An older job's failure may be in a step that the newest has no room for.
            has_room = len(steps) < (2 * MAX_ROWS if has_failed else MAX_ROWS)
            if has_place and (has_room or column is columns[0]):
                steps.setdefault(name, step)
    members = defaultdict[str | None, list[Json]](list)
    for step in steps.values():
        members[step["group"]].append(step)

    def below(group: str | None, depth: int) -> Iterator[Json]:
        for step in members[group]:
            yield {**step, "depth": depth, "has_members": bool(members[step["name"]])}
            yield from below(step["name"], depth + 1)

    return list(below(None, 0))
