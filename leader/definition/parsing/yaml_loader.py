"""Reads a YAML file into nodes."""

import re
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from leader.core.model.plan import MAX_ACTIONS
from leader.definition.parsing.diagnostics import DefinitionError, SourceLocation
from leader.definition.parsing.file_errors import is_passing
from leader.definition.parsing.node import NODE_WEIGHT, Node

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
# Only this much of a bad line is searched for a likely cause.
MAX_HINTED = 500
TAG = "tag:yaml.org,2002:"
# Text that is copied from a web page or a chat often has this in place of spaces.
NO_BREAK = "\xa0"
NO_BREAK_HINT = "has a no-break space (U+00A0) where YAML needs an ordinary one: type it again"

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read(path: Path, shown_as: str) -> Node:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), shown_as)
    except OSError as error:
        if is_passing(error):
            raise
        raise DefinitionError(
            SourceLocation(shown_as), f"can't be read: {error.strerror}"
        ) from None


def parse(data: bytes, file: str) -> Node:
    if len(data) > MAX_BYTES:
        raise DefinitionError(
            SourceLocation(file), f"is larger than the limit of {MAX_BYTES // 2**20} MiB"
        )
    builder = _Builder(file)
    try:
        for event in yaml.parse(data, _Loader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise syntax_error(error, data, file) from None
    except yaml.reader.ReaderError as error:
        place = SourceLocation(file, data[: error.position].count(b"\n") + 1)
        message = "is not UTF-8, or holds a control character: save the file as UTF-8"
        raise DefinitionError(place, message) from None
    return builder.root or Node(SourceLocation(file, 1), "", plain=True)


def syntax_error(error: yaml.MarkedYAMLError, data: bytes, file: str) -> DefinitionError:
    number = error.problem_mark.line if error.problem_mark else 0
    line = b"".join(data.splitlines()[number : number + 1])[:MAX_HINTED].decode(errors="replace")
    hint = ""
    if re.search(f"^[ -]*{NO_BREAK}|:{NO_BREAK}", line):
        return DefinitionError(SourceLocation(file, number + 1), NO_BREAK_HINT)
    if re.match(r"[ -]*\t|.*?:\t", line):
        hint = ": indent with spaces, not tabs"
    elif line.lstrip().startswith("```"):
        hint = ": remove the lines with ```, which are Markdown's"
    elif re.search(r"""[\[{,]\s*([\w-]+:\s*)?[^\s"',]*\$\{\{""", line):
        hint = ': within [ ] or { }, put "${{ … }}" in quotes'
    elif "mapping values are not allowed" in str(error.problem):
        hint = ": check the indentation, and put text that holds ': ' in quotes"
    elif error.context and error.context_mark:
        hint = f" ({error.context} from line {error.context_mark.line + 1})"
    return DefinitionError(
        SourceLocation(file, number + 1), f"is not valid YAML: {error.problem}{hint}"
    )


class _Open(Struct):
    node: Node
    anchor: str | None
    key: Node | None = None
    merged: list[Node] = []


class _Builder:
    """Builds nodes from the parser's events, so that limits apply before memory is spent."""

    def __init__(self, file: str) -> None:
        self.root: Node | None = None
        self._file = file
        self._place = SourceLocation(file)
        self._open: list[_Open] = []
        self._anchors: dict[str, Node] = {}

    def take(self, event: Any) -> None:
        if (line := event.start_mark.line + 1) != self._place.line:
            self._place = SourceLocation(self._file, line)
        place = self._place
        if isinstance(event, yaml.ScalarEvent):
            if event.tag and not event.tag.startswith(TAG):
                raise DefinitionError(
                    place, f"{event.tag} reads as a YAML tag: put the text in quotes"
                )
            plain = (not event.style and event.tag != f"{TAG}str") or event.tag == f"{TAG}null"
            if (
                plain
                and NO_BREAK in event.value
                and re.search(f"^-?{NO_BREAK}|:{NO_BREAK}", event.value)
            ):
                raise DefinitionError(place, NO_BREAK_HINT)
            self._add(Node(place, event.value, plain, NODE_WEIGHT + len(event.value)), event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DefinitionError(place, f"the alias *{event.anchor} has no anchor before it")
            self._add(self._anchors[event.anchor], None)
        elif isinstance(event, yaml.CollectionStartEvent):
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(place, []) if is_list else Node(place, {}, key_places={})
            self._open.append(_Open(node, event.anchor))
            self._check_limits(node)
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            _merge(closed.node, closed.merged)
            self._add(closed.node, closed.anchor)

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        if not self._open:
            if self.root and not self.root.is_null and not node.is_null:
                raise DefinitionError(
                    node.place, "a second YAML document starts here; there must be one"
                )
            self.root = self.root if node.is_null else node
            return
        parent = self._open[-1]
        parent.node.weight += node.weight
        if node.depth >= parent.node.depth or parent.node.weight > MAX_BYTES:
            parent.node.depth = max(parent.node.depth, node.depth + 1)
            self._check_limits(parent.node)
        if isinstance(parent.node.value, list):
            parent.node.value.append(node)
            if len(parent.node.value) > MAX_ACTIONS:
                message = f"this list is over the limit of {MAX_ACTIONS} actions or items"
                raise DefinitionError(parent.node.place, message)
        elif parent.key is None:
            parent.key = node
        else:
            _set(parent, parent.key, node)
            parent.key = None

    def _check_limits(self, node: Node) -> None:
        if node.weight > MAX_BYTES:
            limit = MAX_BYTES // 2**20
            raise DefinitionError(
                node.place, f"is larger than the limit of {limit} MiB, aliases expanded"
            )
        if len(self._open) + node.depth > MAX_DEPTH:
            raise DefinitionError(node.place, f"is nested deeper than the limit of {MAX_DEPTH}")


def _set(mapping: _Open, key: Node, value: Node) -> None:
    entries, places = mapping.node.value, mapping.node.key_places
    assert isinstance(entries, dict) and places is not None
    if not isinstance(key.value, str):
        raise DefinitionError(
            key.place, "a key must be text; put text that begins with { or [ in quotes"
        )
    if key.plain and key.value == "<<":
        mapping.merged += value.value if isinstance(value.value, list) else [value]
    elif key.value in entries:
        first = places[key.value].line
        raise DefinitionError(
            key.place, f"the key {key.value!r} is given twice, first on line {first}"
        )
    else:
        entries[key.value], places[key.value] = value, key.place


def _merge(node: Node, sources: list[Node]) -> None:
    for source in sources:
        assert isinstance(node.value, dict) and node.key_places is not None
        if not isinstance(source.value, dict):
            raise DefinitionError(source.place, "only a mapping can be merged with <<")
        for key, value in source.value.items():
            node.value.setdefault(key, value)
            node.key_places.setdefault(key, source.place_of(key))
