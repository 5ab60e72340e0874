"""Reads `notify`, which says which of a server's channels hear of what happens to a pipeline."""

from leader.core.model.plan import Notification
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError, suggest
from leader.definition.parsing.fields import TEXT, Expressions, Key
from leader.definition.parsing.node import Node
from leader.definition.schema.scope import Scope

EVENTS = ("failed", "recovered", "approval", "late")
MAX_ENTRIES = 20


def _event(node: Node) -> str:
    if (name := readers.text(node).strip().lower()) not in EVENTS:
        raise DefinitionError(
            node.place,
            f"must be one of {', '.join(EVENTS)}, not {name[:80]!r}{suggest(name, EVENTS)}",
        )
    return name


def _channel(node: Node) -> str:
    # The message doesn't quote an address, since that is a secret.
    if any(sign in readers.text(node) for sign in ":@"):
        raise DefinitionError(
            node.place, "takes a channel's name: its address belongs in the server's `channels`"
        )
    return readers.label(node)


def _some(node: Node, read: readers.Reader) -> tuple[str, ...]:
    if not 0 < len(listed := readers.one_or_more(node)) <= MAX_ENTRIES:
        raise DefinitionError(node.place, f"must list 1 to {MAX_ENTRIES} names")
    return tuple(dict.fromkeys(map(read, listed)))


KEYS = {
    "on": Key(
        lambda node: _some(node, _event),
        fields.one_or_more(fields.either({"enum": list(EVENTS)}, fields.EXPRESSION)),
        "What to tell of. The default is all four.",
    ),
    "to": Key(
        lambda node: _some(node, _channel),
        fields.one_or_more(TEXT),
        "The server's channels to tell.",
    ),
}
KEY = Key(
    lambda node: node,
    fields.one_or_more(fields.object_of(KEYS, "to")),
    "Which of a server's channels hear of what happens to this pipeline.",
    Expressions.BY_READER,
)


def read(node: Node, scope: Scope) -> tuple[Notification, ...]:
    entries = node.value if isinstance(node.value, list) else [node]
    if len(entries) > MAX_ENTRIES:
        raise DefinitionError(node.place, f"notify: is over the limit of {MAX_ENTRIES} entries")
    found = []
    for entry in entries:
        if not isinstance(entry.value, dict):
            scope.problems.add(entry.place, "notify: write it like {on: [failed], to: CHANNEL}")
            continue
        given = scope.reader(KEYS)(entry)
        if "to" in given:
            found.append(Notification(events=given.get("on", EVENTS), channels=given["to"]))
        elif "to" not in given.wrong and ("to" not in entry.value or entry.value["to"].is_null):
            scope.problems.add(entry.place, "notify: needs `to`, which names a channel")
    return tuple(found)
