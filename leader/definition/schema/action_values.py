"""Reads the values that only an action's keys take. Each reader raises `DefinitionError`."""

import re
from pathlib import PurePosixPath
from typing import Any

from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields, Reader

PRESTART_SECONDS = 600.0
EXPORT_FORMATS = ("parquet", "orc", "json", "csv")


def command(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, str):
        raise DefinitionError(
            node.place, "must be a list, as in [echo, hello]; for a shell script use `run`"
        )
    if not (argv := readers.templates(node)) or not argv[0]:
        raise DefinitionError(node.place, "names no program")
    return argv


def todo(node: Node) -> None:
    """Refuse the job, and say what is left to do."""
    texts = "; ".join(readers.text(each).strip() for each in readers.one_or_more(node))
    raise DefinitionError(node.place, f"{texts} (settle this, and then remove the `todo`)")


def limit(read: Reader) -> Reader:
    """Return a reader for a limit of a container, which gives None for `none`."""
    return lambda node: None if readers.text(node).strip().lower() == "none" else read(node)


def needs(node: Node) -> dict[str, Node]:
    return {readers.name(item): item for item in readers.one_or_more(node)}


def exit_codes(node: Node) -> tuple[int, ...]:
    return tuple(map(readers.whole(1, 255), readers.one_or_more(node)))


def paths(node: Node) -> dict[str, Node]:
    return {relative_path(item): item for item in readers.one_or_more(node)}


def relative_path(node: Node) -> str:
    path = PurePosixPath(written := readers.word(node).strip())
    if not written or path.is_absolute() or ".." in path.parts:
        raise DefinitionError(node.place, f"{written!r} must be a path within the job's folder")
    return str(path)


def files(node: Node) -> dict[str, str]:
    found: dict[str, str] = {}
    for written, text in readers.mapping(node).items():
        place = node.place_of(written)
        is_absolute = written.startswith("/")
        path = str(PurePosixPath(written)) if is_absolute else relative_path(Node(place, written))
        if "${{" in path:
            raise DefinitionError(place, "a path can't hold an expression")
        if path == "." or written.endswith("/") or path.partition("/")[0] == ".leader":
            raise DefinitionError(place, f"{written!r} can't be written: name a file of your own")
        if path in found:
            raise DefinitionError(place, f"{path!r} is given twice")
        found[path] = readers.template(text)
    for path in found:
        if folder := next((p for p in map(str, PurePosixPath(path).parents) if p in found), None):
            raise DefinitionError(node.place, f"{folder!r} can't be both a file and a folder")
    return found


def requirements(node: Node) -> str | tuple[str, ...]:
    """Read a file's path, or the lines of a list."""
    if isinstance(node.value, str):
        return relative_path(node)
    if not isinstance(node.value, list):
        raise DefinitionError(node.place, "must be a file's path, or a list such as [dbt-duckdb]")
    lines = (line for item in node.value for line in readers.word(item).splitlines())
    return tuple(filter(None, map(str.strip, lines)))


def output_name(node: Node, name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", name):
        raise DefinitionError(
            node.place_of(name),
            f"{name[:80]!r} can't be an output's name: use letters, digits, _ and -",
        )
    return name


def secrets(node: Node) -> dict[str, str]:
    found = {}
    for name, reference in readers.mapping(node).items():
        if not re.fullmatch(r"(?!LEADER_)[A-Za-z_]\w*", name, re.ASCII):
            raise DefinitionError(
                node.place_of(name), f"{name!r} can't be the name of a secret's variable"
            )
        found[name] = readers.text(reference).strip()
        # The message doesn't quote the value, because it may be the secret itself.
        if not re.fullmatch(
            r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/[\w.-]{1,253}", found[name], re.ASCII
        ):
            raise DefinitionError(
                reference.place, f"{name} must name a Secret and its key, as in db/password"
            )
    return found


def exports(node: Node) -> dict[str, str]:
    exports = {}
    for variable, form in readers.mapping(node).items():
        exports[variable] = "parquet" if form.is_null else readers.text(form).strip().lower()
        if not variable.isidentifier():
            raise DefinitionError(node.place_of(variable), f"{variable!r} is no variable's name")
        if exports[variable] not in EXPORT_FORMATS:
            raise DefinitionError(
                form.place, f"the format of {variable} must be one of {', '.join(EXPORT_FORMATS)}"
            )
    return exports


def coordinate(node: Node) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", value := readers.text(node).strip()):
        raise DefinitionError(node.place, f"{value[:80]!r} is no part of a Maven coordinate")
    return value


def repository(node: Node) -> str:
    if not re.fullmatch(r"(https?://[^/@\s]+|file://)(/\S*)?", url := readers.word(node).strip()):
        raise DefinitionError(node.place, "must be an http, https or file URL, with no login")
    return url


def complete(read: Reader, *required: str) -> Reader:
    def read_all(node: Node) -> dict[str, Any]:
        found: Fields = read(node)
        if missing := [key for key in required if key not in found and key not in found.wrong]:
            raise DefinitionError(node.place, f"needs {', '.join(missing)}")
        return dict(found)

    return read_all


def prestart(node: Node) -> float:
    """Read for how many seconds a standby container may wait."""
    if (text := readers.text(node)).lower() in readers.TRUTH:
        return PRESTART_SECONDS if readers.truth(node) else 0.0
    if not text[:1].isdigit():
        raise DefinitionError(
            node.place, f"must be true, false or a time such as 30m, not {text!r}"
        )
    return readers.duration(node)
