"""Keeps schedules and pipelines to one set of names, since their jobs' ids begin with the name."""

import contextlib
from collections.abc import Callable

from leader.errors import Conflict, NotFound
from leader.ports.store import Store

SCHEDULES = "schedules"
PIPELINES = "pipelines"


def is_taken(store: Store, table: str, name: str) -> bool:
    return store.key_values.get(table, name) is not None


def refuse_if_taken(store: Store, table: str, name: str) -> None:
    if is_taken(store, table, name):
        raise _taken(table, name)


def confirm(store: Store, table: str, name: str, *, undo: Callable[[str], object]) -> None:
    """Take back a record that was just stored, if the other table has got its name meanwhile."""
    if is_taken(store, table, name):
        with contextlib.suppress(NotFound):
            undo(name)
        raise _taken(table, name)


def _taken(table: str, name: str) -> Conflict:
    other = table.removesuffix("s")
    return Conflict(
        f"{name} is a {other} already, and pipelines and schedules share their names"
    ).about("name", f"a {other} has this name already")
