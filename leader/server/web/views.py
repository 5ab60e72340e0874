"""Describes a job and its nodes for their pages."""

import itertools
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from leader.app.failures.next_commands import shell_command
from leader.app.inspection.credentials import masked_values
from leader.app.inspection.waiting import blockers_of
from leader.app.views.explain import failures
from leader.app.views.jobs import action_json, job_json
from leader.app.views.marks import postponed_names, stale_names
from leader.app.views.step_table import columns_of, state_in
from leader.core.analysis.rightsizing import suggestions, use_of
from leader.core.analysis.startup import startup_advice
from leader.core.engine.approvals import QUESTION, awaits_answer
from leader.core.model.formatting import valid_text
from leader.core.model.graph import predecessors
from leader.core.model.items import item_text, shown_item, shown_items
from leader.core.model.job_state import JobState
from leader.core.model.state import ActionStatus, State
from leader.core.model.steps import Kind
from leader.ports.store import Owner
from leader.runtime.events import Json
from leader.runtime.persistence.pending_signals import has_pending_decision
from leader.server.web.rows import MAX_ITEM, Rows, label_of

MAX_CALLED_OUT = 5
INSTANCES_A_PAGE = 100
MAX_NEEDS = 100
MAX_COLUMNS = 24
MAX_VALUE = 2000


class Filter(NamedTuple):
    """Chooses a page of a fan-out's items, or of a loop's rounds."""

    state: State | None = None
    step: str = ""
    """Names the step that `state` is about, if it is not about the whole item."""
    search: str = ""
    offset: int = 0


def overview(state: JobState, owner: Owner | None) -> Json:
    """Describe a job, with one row for each step at its top."""
    rows, nodes = Rows(state), list(state.in_order())
    return {
        **_about_job(state, owner),
        **_callouts(state, nodes),
        "steps": rows.of_members(None),
        "counts": Counter(
            "postponed" if each.postponed else each.state for each in nodes if not each.children
        ),
        "critical": _critical(state, rows, None),
        "advice": startup_advice(state),
        "postponed": _first_few(postponed_names(state)),
        "stale": _first_few(stale_names(state)),
        "masked_params": masked_values(state.job.params),
    }


def action_page(state: JobState, owner: Owner | None, action: ActionStatus, wanted: Filter) -> Json:
    spec, use, rows = state.spec_of(action), use_of(state, action), Rows(state)
    described = action_json(state, action)
    described["outputs"] = _shortened(described["outputs"])
    # The page gets the item as text, because a browser would read the number 1.10 as 1.1.
    described.pop("item", None)
    path = list(state.path_up(action))
    whole = next(each for each in path if not each.level)
    page = {
        **_about_job(state, owner),
        "action": described,
        "trail": [
            {"name": each.name, "label": label_of(state, each), "item": shown_item(each, 40)}
            for each in reversed(path[1:])
        ],
        "question": action.message.removeprefix(QUESTION) if awaits_answer(state, action) else None,
        "item": shown_items(state, action, MAX_ITEM),
        "whole_item": valid_text(item_text(action)[: MAX_VALUE + 1]),
        "note_counts": [attempt.notes for attempt in state.attempts[action.name]],
        "needs": [each.name for each in state.siblings(whole, predecessors(spec)[:MAX_NEEDS])],
        "has_artifacts": bool(spec.artifacts),
        "until": spec.repeat and structs.asdict(spec.repeat),
        "use": use and {**use._asdict(), "asked": structs.asdict(use.asked)},
        "held_up_by": blockers_of(state, action),
    }
    if (kind := state.kind_of(action)) is Kind.ACTION:
        has_run = bool(state.attempts[action.name])
        return page | {
            "shell": shell_command(state.job.id, action.name) if has_run else None,
            "failure_key": _failure_key(state, [action]),
        }
    below = list(state.descendants(action))
    page |= _callouts(state, below)
    if spec.group and action.state.ended:
        page["suggestions"] = list(suggestions(state, below).items())[:INSTANCES_A_PAGE]
    if kind is Kind.GROUP:
        return page | {"steps": rows.of_members(action), "critical": _critical(state, rows, action)}
    return page | _children(state, rows, action, wanted)


def _children(state: JobState, rows: Rows, node: ActionStatus, wanted: Filter) -> Json:
    """Describe a page of items or rounds, each with a cell for each step if they are groups."""
    steps, found = columns_of(state, node), state.children_of(node)
    if text := wanted.search.casefold():
        found = [e for e in found if text in f"[{e.index}] {shown_item(e, MAX_VALUE)}".casefold()]
    step = next((each for each in steps if each.local_name == wanted.step), None)
    states = [state_in(state, each, step) if step else each.state for each in found]
    found = [each for each, own in zip(found, states, strict=True) if wanted.state in (None, own)]
    # A filter may come to match fewer items while a later page is open.
    offset = min(wanted.offset, max(len(found) - 1, 0) // INSTANCES_A_PAGE * INSTANCES_A_PAGE)
    first = max(steps.index(step) + 1 - MAX_COLUMNS, 0) if step else 0
    columns = steps[first : first + MAX_COLUMNS]
    return {
        "steps": rows.of_columns(node, steps),
        "columns": [each.local_name for each in columns],
        "counts": Counter(states),
        "instances": [
            {
                **rows.of_node(each),
                "cells": [rows.of_cell(each, column) for column in columns],
                "outputs": _shortened(each.result.outputs, 3, 40) if state.is_round(each) else {},
            }
            for each in found[offset : offset + INSTANCES_A_PAGE]
        ],
        "offset": offset,
        "matching": len(found),
    }


def _critical(state: JobState, rows: Rows, group: ActionStatus | None) -> list[str]:
    """Name the members of an ended group that its critical path leads through."""
    if not (group.state if group else state.job.state).ended:
        return []
    path = (state.actions[name] for name, _ in rows.timeline.critical_path(group))
    parent = group.name if group else None
    around = (each for node in path for each in state.path_up(node) if each.parent == parent)
    return list(dict.fromkeys(each.name for each in around))


def _callouts(state: JobState, nodes: list[ActionStatus]) -> Json:
    """Describe the failures and the questions among these nodes."""
    waiting = [each for each in nodes if each.state is State.WAITING]
    asking = [each for each in waiting if awaits_answer(state, each)]

    def named(node: ActionStatus) -> Json:
        return {"action": node.name, "item": shown_items(state, node, MAX_ITEM)}

    return {
        # The page asks for the failures, which means reading logs, only when this has changed.
        "failure_key": _failure_key(state, nodes),
        "answers": [
            {**named(action), "message": action.message}
            for action in itertools.islice(filter(has_pending_decision, waiting), MAX_CALLED_OUT)
        ],
        "question_count": len(asking),
        "questions": [
            {**named(action), "text": action.message.removeprefix(QUESTION)}
            for action in asking[:MAX_CALLED_OUT]
        ],
    }


def _failure_key(state: JobState, nodes: list[ActionStatus]) -> str:
    failed = [
        (node.name, node.state, last and last.number) for node, last in failures(state, nodes)
    ]
    return f"{state.job.state} {zlib.crc32(repr(failed).encode())}" if failed else ""


def _first_few(names: list[str]) -> Json:
    return {"first": names[:MAX_CALLED_OUT], "size": len(names)}


def _about_job(state: JobState, owner: Owner | None) -> Json:
    return {
        "job": {
            **job_json(state.job, owner),
            "outputs": _shortened(state.job.outputs),
            "snapshot": state.job.source.snapshot,
            "forcing": state.job.forcing,
        },
        "given": state.plan.given,
        "declared": list(map(structs.asdict, state.plan.declared)),
    }


def _shortened(
    outputs: Mapping[str, str], most: int = 1000, limit: int = MAX_VALUE
) -> dict[str, str]:
    return {
        name: value if len(value) <= limit else f"{value[:limit]}…"
        for name, value in itertools.islice(outputs.items(), most)
    }
