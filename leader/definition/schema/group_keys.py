"""Declares the keys that only a group has. A group is a step with `flow` or with `uses`."""

from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import TEXT, TRUTH, Expressions, Key, Table, either
from leader.definition.parsing.node import Node
from leader.definition.schema import step_values

ACTIONS = fields.list_of({"$ref": "#/definitions/action"})
OUTPUTS_KEY = Key(
    step_values.declared_outputs,
    fields.by_name(TEXT),
    "The outputs, each worked out from those of the actions.",
    Expressions.BY_READER,
)
GROUP_KEYS = {
    "flow": Key(readers.items, ACTIONS, "The actions of a group.", Expressions.BY_READER),
    "finally": Key(
        readers.items,
        ACTIONS,
        "The actions that run last in a group, whatever happened.",
        Expressions.BY_READER,
    ),
    "defaults": Key(
        lambda node: node,
        {"$ref": "#/definitions/defaults"},
        "Action keys for every action in a group.",
        Expressions.BY_READER,
    ),
    "fail-fast": Key(readers.truth, TRUTH, "The first failure in a group stops its other actions."),
    "uses": Key(
        step_values.uses,
        either({"type": "string"}, fields.object_of(step_values.USES_KEYS)),
        "The folder of another job, which runs as a group.",
        Expressions.BY_READER,
    ),
    "with": Key(
        readers.mapping,
        {"type": "object"},
        "The parameters of the job that `uses` names.",
        Expressions.BY_READER,
    ),
}
# A group shares these keys with an action.
SHARED = (
    "name", "needs", "when", "for-each", "as", "parallelism", "repeat", "timeout", "attempts",
    "backoff", "max-backoff", "allow-failure", "error", "workers", "run-after-skip", "todo",
)  # fmt: skip
_ALTERNATIVES = {
    "approval": "put an action with `approval` before it",
    "lock": "put it on one of its actions",
    **dict.fromkeys(
        ("run", "command", "file", "src", "args", "artifact", "config"),
        "give it to one of its actions",
    ),
}
_NOT_WITH_USES = {
    "flow": "a step has either `flow` or `uses`: keep one",
    "outputs": "the outputs are the top-level `outputs` of the job that it uses",
    "defaults": "a job that is used has its own defaults: pass values to it through `with`",
    "finally": "is not for `uses`: put the step in a group, and give that the `finally`",
}


def is_group(node: Node) -> bool:
    return isinstance(node.value, dict) and ("flow" in node.value or "uses" in node.value)


def refused(message: str) -> Key:
    """Return a key that is known, and is a mistake where it stands."""

    def refuse(node: Node) -> None:
        raise DefinitionError(node.place, message)

    return Key(refuse, {}, "", Expressions.BY_READER)


def for_action(action: Table) -> Table:
    """Return an action's keys, together with refusals of those of a group."""
    others = dict.fromkeys(GROUP_KEYS, refused("is only for a group, which has `flow` or `uses`"))
    return {**others, "with": refused("is only for a step that has `uses`"), **action}


def for_defaults(defaults: Table) -> Table:
    refusal = refused("can't be a default, as defaults reach only plain actions")
    return {**dict.fromkeys(GROUP_KEYS, refusal), **defaults}


def for_flow(action: Table) -> Table:
    """Return the keys of a step with `flow`, given those that an action has in the same place."""
    usual = "put it on the group's actions, or under its `defaults`"
    keys = {
        name: key
        if name in SHARED
        else refused(f"is not for a group: {_ALTERNATIVES.get(name, usual)}")
        for name, key in action.items()
    }
    only_uses = refused("is only for a step that has `uses`")
    return {**keys, **GROUP_KEYS, "outputs": OUTPUTS_KEY, "with": only_uses}


def for_uses(action: Table) -> Table:
    """Return the keys of a step with `uses`, given those that an action has in the same place."""
    usual = "set it in the job that is used, and pass values to that through `with`"
    ways = {"approval": _ALTERNATIVES["approval"]}
    keys = {
        name: key
        if name in (*SHARED, "pod")
        else refused(f"is not for `uses`: {ways.get(name, usual)}")
        for name, key in action.items()
    }
    return {**keys, **GROUP_KEYS, **{name: refused(why) for name, why in _NOT_WITH_USES.items()}}
