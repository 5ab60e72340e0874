"""Declares the keys at the top of maki.yml, and builds the JSON Schema of the whole file."""

import re

from leader.core.model.plan import MAX_PRIORITY
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError, Diagnostics
from leader.definition.parsing.fields import AMOUNT, TEXT, TRUTH, Expressions, Key, Schema, Table
from leader.definition.parsing.node import Node
from leader.definition.schema import concurrency, notify, params, triggers, workspace
from leader.definition.schema.action_keys import CONFIG_KEY, POLICY_KEYS, TODO_KEY, ActionKeys
from leader.definition.schema.group_keys import ACTIONS, GROUP_KEYS, OUTPUTS_KEY, refused
from leader.definition.schema.scope import Scope


def _kept(schema: Schema, help: str) -> Key:
    """Declare a key that can be read only once the parameters are known."""
    return Key(lambda node: node, schema, help, Expressions.BY_READER)


def _job_config(node: Node) -> object:
    paths = [Node(node.place, each) for each in readers.text(node).split(",") if each.strip()]
    return CONFIG_KEY.read(Node(node.place, paths))


def _priority(node: Node) -> int:
    text = readers.text(node).strip()
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text) or abs(int(text)) > MAX_PRIORITY:
        raise DefinitionError(
            node.place,
            f"must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}, not {text[:80]!r}",
        )
    return int(text)


LIMIT_KEYS = {
    "fail-fast": Key(readers.truth, TRUTH, "The first failure stops the other branches too."),
    "timeout": Key(
        readers.optional_limit, AMOUNT, "The time limit for the whole flow, such as 6h."
    ),
}
PIPELINE_KEYS = {
    "due": Key(
        readers.optional_limit,
        AMOUNT,
        "A slot is late if it isn't complete this long after its time.",
    ),
    "expect-every": Key(
        readers.optional_limit,
        AMOUNT,
        "The pipeline is late if no job has completed for this long.",
    ),
    "parallelism": POLICY_KEYS["parallelism"]._replace(help="How many actions run at once."),
    "priority": Key(
        _priority,
        fields.either(
            {"type": "integer", "minimum": -MAX_PRIORITY, "maximum": MAX_PRIORITY},
            {"type": "string", "pattern": "^[-+]?[0-9]+$"},
            fields.EXPRESSION,
        ),
        "A higher one goes first in a server's queue and in pools. The default is 0.",
    ),
}
TOP_KEYS = {
    "job-name": Key(
        readers.name, TEXT, "The name that the job's id begins with.", Expressions.NEVER
    ),
    "params": Key(
        lambda node: node if readers.mapping(node) else None,
        params.SCHEMA,
        "The parameters, each with its default or with {type, default, choices, help}.",
        Expressions.BY_READER,
    ),
    "defaults": _kept({"$ref": "#/definitions/defaults"}, "Action keys for every action."),
    "flow": Key(readers.items, ACTIONS, "The actions.", Expressions.BY_READER),
    "seq": Key(readers.items, ACTIONS, "Another name for flow.", Expressions.BY_READER),
    "finally": Key(
        readers.items,
        ACTIONS,
        "The actions that run last, after a success, a failure or a cancel.",
        Expressions.BY_READER,
    ),
    **{name: _kept(key.schema, key.help) for name, key in LIMIT_KEYS.items()},
    "todo": TODO_KEY,
    "outputs": OUTPUTS_KEY,
    "concurrency": concurrency.KEY,
    "workspace": workspace.KEY,
    "on": triggers.KEY,
    "notify": notify.KEY,
    **{name: _kept(key.schema, key.help) for name, key in PIPELINE_KEYS.items()},
    "config": CONFIG_KEY,
    "job-config": Key(
        _job_config, TEXT, "Like config, with commas between paths.", Expressions.NEVER
    ),
}
# These are the keys of an action that people most often mean for all of a job's actions.
MISPLACED_KEYS = dict.fromkeys(
    ("workers", "image", "env", "resources", "attempts"),
    refused("is a key of an action: put it under `defaults`, or on a step"),
)


def json_schema() -> Schema:
    """Build the JSON Schema of maki.yml from the same tables that a job is read with."""
    action = ActionKeys(Scope(problems=Diagnostics()))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "maki.yml",
        **fields.object_of(TOP_KEYS),
        "definitions": {
            "action": fields.object_of(_or_group(action.of_action), "name"),
            "error": fields.object_of(_or_group(action.of_error)),
            "defaults": fields.object_of(action.of_defaults),
        },
    }


def _or_group(action: Table) -> Table:
    """Return the keys that a step may have, whether it is an action or a group."""
    own = action["outputs"]
    outputs = own._replace(
        schema=fields.by_name(fields.either(*own.schema["additionalProperties"]["anyOf"], TEXT)),
        help=f"{own.help} A group works them out from those of its actions.",
    )
    return {**action, **GROUP_KEYS, "outputs": outputs}
