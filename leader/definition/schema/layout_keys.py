"""Reads the keys that say where in its container an action runs, and finds and leaves its files."""

import re
from typing import Any, NamedTuple

from leader.core.model.plan import Copy
from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import TEXT, TRUTH, Expressions, Key, Table, either
from leader.definition.parsing.node import Node
from leader.definition.schema import action_values
from leader.definition.schema.scope import Scope
from leader.expressions.syntax import OPENING

BY_READER = Expressions.BY_READER


class Source(NamedTuple):
    """Says where an output or a named artifact comes from."""

    path: str | None
    default: str | None = None
    is_optional: bool = False


def _path(node: Node) -> str:
    if not readers.text(node).strip():
        raise DefinitionError(node.place, "a path can't be empty")
    return readers.template(node)


def _working_dir(node: Node) -> str:
    if (path := _path(node)) != "image" and not path.startswith(("/", OPENING)):
        raise DefinitionError(node.place, f"must be `image` or an absolute path, not {path[:80]!r}")
    return path


def _mode(node: Node) -> int:
    if not re.fullmatch(r"(0o?)?[0-7]{3}", text := readers.text(node).strip()):
        raise DefinitionError(node.place, f"must be like 755, not {text[:80]!r}")
    return int(text, 8)


def _names(node: Node) -> tuple[str, ...]:
    for each in readers.one_or_more(node):
        if re.search(r"[\s=$(),]", name := readers.name(each)):
            raise DefinitionError(
                each.place, f"must list variables' names, as in [TOKEN, HOST], not {name[:80]!r}"
            )
    return tuple(map(readers.name, readers.one_or_more(node)))


_OPTIONAL = Key(readers.truth, TRUTH, "It may be missing.")
COPY_KEYS = {
    "from": Key(readers.template, TEXT, "A path below $LEADER_INPUTS.", BY_READER),
    "optional": _OPTIONAL,
    "mode": Key(_mode, TEXT, "The mode of each file, such as 755."),
}
NAMED_KEYS = {"path": Key(_path, TEXT, "The file or folder.", BY_READER), "optional": _OPTIONAL}
OUTPUT_KEYS = {
    "file": Key(_path, TEXT, "The file that holds the output's value.", BY_READER),
    "default": Key(readers.template, TEXT, "The value if that file is missing.", BY_READER),
    "value": Key(readers.template, TEXT, "The value, in place of a file.", BY_READER),
}
_OUTPUT_FORMS = [
    fields.object_of({key: OUTPUT_KEYS[key] for key in form}, form[0])
    for form in (("file", "default"), ("value",))
]


def keys(scope: Scope) -> Table:
    return {
        "working-dir": Key(
            _working_dir, TEXT, "Where the command starts: a path, or `image`.", BY_READER
        ),
        "copy": Key(
            lambda node: _copies(node, scope),
            fields.by_name(either(TEXT, fields.object_of(COPY_KEYS, "from"))),
            "Paths to fill with earlier actions' artifacts.",
            BY_READER,
        ),
        "artifacts": Key(
            lambda node: _artifacts(node, scope),
            either(
                *fields.one_or_more(TEXT)["anyOf"],
                fields.by_name(either(TEXT, fields.object_of(NAMED_KEYS, "path"))),
            ),
            "Files, folders and patterns to keep, or a path for each name.",
            BY_READER,
        ),
        "outputs": Key(
            lambda node: _outputs(node, scope),
            fields.by_name(either({"enum": ["stdout"]}, *_OUTPUT_FORMS)),
            "Outputs that come from {file: PATH} or from stdout.",
            BY_READER,
        ),
        "expand": Key(
            _names, fields.one_or_more(TEXT), "Variables to put in place of $(NAME) in arguments."
        ),
    }


def _with_keys(node: Node, scope: Scope, table: Table, main: str) -> dict[str, Any]:
    """Read a mapping, or a text that stands for its main key."""
    if isinstance(node.value, str):
        return {main: table[main].read(node)}
    found: dict[str, Any] = action_values.complete(scope.reader(table), main)(node)
    return {main: "", **found}


def _copies(node: Node, scope: Scope) -> tuple[Copy, ...]:
    found = []
    for path, source in readers.mapping(node).items():
        given = _with_keys(source, scope, COPY_KEYS, "from")
        if given["from"].startswith("/") or ".." in given["from"].split("/"):
            raise DefinitionError(
                source.place, "must be a path below $LEADER_INPUTS, as in build/out"
            )
        found.append(
            Copy(
                path=str(_path(Node(node.place_of(path), path))),
                source=str(given["from"]),
                optional=given.get("optional", False),
                mode=given.get("mode"),
            )
        )
    return tuple(found)


def _artifacts(node: Node, scope: Scope) -> dict[str, Any]:
    if not isinstance(node.value, dict):
        return action_values.paths(scope.filled(node))
    found = {}
    for name, source in node.value.items():
        if not re.fullmatch(r"\w[\w.-]{0,199}", name):
            raise DefinitionError(
                node.place_of(name), f"{name[:80]!r} can't be a name: use letters, digits, _ and -"
            )
        given = _with_keys(source, scope, NAMED_KEYS, "path")
        found[name] = Source(str(given["path"]), is_optional=given.get("optional", False))
    return found


def _outputs(node: Node, scope: Scope) -> dict[str, str | Source | None]:
    """Read where each output comes from. Text is a path in the folder, and None the standard output."""
    return {
        action_values.output_name(node, name): _output(name, source, scope)
        for name, source in readers.mapping(node).items()
    }


def _output(name: str, node: Node, scope: Scope) -> str | Source | None:
    if isinstance(node.value, str) and readers.text(scope.filled(node)).strip().lower() == "stdout":
        return None
    entries = node.value if isinstance(node.value, dict) else {}
    if set(entries) not in ({"file"}, {"file", "default"}, {"value"}):
        raise DefinitionError(node.place, f"{name} must be `stdout`, or like {{file: out.json}}")
    given = {key: str(OUTPUT_KEYS[key].read(each)) for key, each in entries.items()}
    if "value" in given:
        return Source(None, given["value"])
    if len(given) == 1 and not scope.is_late(node) and not given["file"].startswith("/"):
        path = scope.filled(entries["file"])
        if not readers.text(path).startswith("/"):
            return action_values.relative_path(path)
    return Source(given["file"], given.get("default"))
