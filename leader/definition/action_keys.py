"""The keys that an action may have, and how defaults combine with them."""

import functools
from typing import Any

from leader.definition import pod_patch, values
from leader.definition.node import Node
from leader.definition.problems import Mistake, Problems
from leader.definition.values import Fields, Reader

MAX_BUDGET = 1000
# Together these say what runs, so a default applies to none of them if the action has one.
PROGRAM_KEYS = ("run", "command", "file")
POLICY_READERS: dict[str, Reader] = {
    "attempts": values.whole(1, MAX_BUDGET),
    "backoff": values.duration,
    "relaunches": values.whole(0, MAX_BUDGET),
    "rerun-if-lost": values.truth,
    "timeout": values.optional_limit,
    "start-timeout": values.time_limit,
    "queue-timeout": values.optional_limit,
}


class ActionKeys:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        nested = functools.partial(values.fields, problems=problems)
        common: dict[str, Reader] = {
            "name": values.name,
            "run": values.script,
            "command": _command,
            "file": values.word,
            "args": values.words,
            "runner": self._runner,
            "env": values.variables,
            "image": values.image,
            "pod": lambda node: (pod_patch.read(node),),
            "resources": lambda node: nested(node, {"cpu": values.cpu, "memory": values.memory}),
            **POLICY_READERS,
        }
        self._of_action = {**common, "needs": _needs, "error": lambda node: nested(node, common)}
        self._of_defaults = {key: read for key, read in self._of_action.items() if key != "name"}

    def action(self, node: Node) -> Fields:
        return values.fields(node, self._of_action, self._problems)

    def defaults(self, node: Node) -> Fields:
        return values.fields(node, self._of_defaults, self._problems)

    def _runner(self, node: Node) -> dict[str, Any]:
        if isinstance(node.value, str):
            group, _, kind = values.name(node).partition("/")
            return {"group": group, "type": kind or None}
        runner = values.fields(node, {"group": values.name, "type": values.name}, self._problems)
        if "group" not in runner:
            raise Mistake(node.place, "needs a `group`, as in {group: python, type: python}")
        return runner


def over(base: Fields, own: Fields) -> Fields:
    """`env` and `resources` merge by key, `pod` patches stack, and the rest is replaced."""
    combined = Fields(own.node)
    combined.sound = base.sound and own.sound
    combined.nodes = {**base.nodes, **own.nodes}
    combined.update(base)
    if any(key in own for key in PROGRAM_KEYS):
        for key in PROGRAM_KEYS:
            combined.pop(key, None)
        if "file" not in own:
            combined.pop("runner", None)
    for key, value in own.items():
        if key in ("env", "resources"):
            combined[key] = {**base.get(key, {}), **value}
        else:
            combined[key] = base.get(key, ()) + value if key == "pod" else value
    return combined


def _command(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, str):
        raise Mistake(
            node.place, "must be a list, as in [echo, hello]; for a shell script use `run`"
        )
    if not (argv := values.words(node)) or not argv[0]:
        raise Mistake(node.place, "names no program")
    return argv


def _needs(node: Node) -> dict[str, Node]:
    return {
        values.name(item): item
        for item in ([node] if isinstance(node.value, str) else values.items(node))
    }
