"""A `for-each` action: its items, and what its instances add up to."""

import json
from collections.abc import Sequence
from typing import Any

from leader.core.plan import MAX_ACTIONS
from leader.core.records import Action, State
from leader.expressions.functions import as_text, describe, from_json
from leader.expressions.syntax import ExpressionError, TooCostly

MAX_GATHERED = 16 * 2**20


def as_items(value: Any, *, room: int = MAX_ACTIONS) -> list[Any]:
    """`room` is how many more actions the job may have."""
    listed = value
    if isinstance(value, str) and value.lstrip().startswith("["):
        if len(value) > MAX_GATHERED:
            raise TooCostly(f"the list is over the limit of {MAX_GATHERED // 2**20} MiB")
        listed = from_json(value)
    if not isinstance(listed, list):
        raise ExpressionError(f'{describe(value)} is no list: it takes JSON, such as ["a", "b"]')
    if len(listed) > room:
        raise TooCostly(f"{len(listed)} items take the job over the limit of {MAX_ACTIONS} actions")
    as_text(listed, limit=MAX_GATHERED)
    return listed


def gather(instances: Sequence[Action]) -> dict[str, str]:
    """Each output as a JSON list in order, with null for an instance that doesn't have it."""
    outputs = [each.product.outputs for each in instances]
    names = dict.fromkeys(name for each in outputs for name in each)
    text = sum(len(value) for each in outputs for value in each.values())
    if text + 4 * len(names) * len(outputs) > MAX_GATHERED:
        raise TooCostly(
            f"the instances' outputs are over the limit of {MAX_GATHERED // 2**20} MiB: use artifacts"
        )
    return {
        name: json.dumps([each.get(name) for each in outputs], ensure_ascii=False) for name in names
    }


def conclude(instances: Sequence[Action], *, may_fail: bool) -> tuple[State, str]:
    """Once they have all ended. A failure that is allowed must not hide work that was never done."""
    failed = [each for each in instances if each.state is State.FAILED]
    canceled = next((each for each in instances if each.state is State.CANCELED), None)
    if failed and not (canceled and may_fail):
        first = f"{failed[0].name}: {failed[0].message}"
        return State.FAILED, f"{len(failed)} of {len(instances)} failed; {first}"
    if canceled:
        return State.CANCELED, canceled.message
    return State.COMPLETE, "" if instances else "its list is empty"
