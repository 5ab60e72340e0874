"""Reads `http` and `s3`, which make a request with no script."""

import re
from typing import Any

from leader.definition.parsing import fields, readers
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.parsing.fields import TEXT, TRUTH, Expressions, Key, Table, either
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Template
from leader.definition.schema.scope import Scope
from leader.expressions.syntax import OPENING

# HTTP allows this as a method, or as a header's name.
TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# A name and its value make one word, as that is how `leader status` recognises a login to mask.
ENTRIES = {"headers": ("header", ": "), "query": ("query", "=")}


def _text(help: str) -> Key:
    return Key(readers.template, TEXT, help, Expressions.BY_READER)


def _statuses(node: Node) -> str:
    if not (listed := readers.one_or_more(node)):
        raise DefinitionError(node.place, "lists no status")
    return ",".join(str(readers.whole(100, 599)(each)) for each in listed)


def _method(node: Node) -> str:
    if not TOKEN.fullmatch(method := readers.template(node)) and "$" not in method:
        raise DefinitionError(node.place, f"must be like GET or POST, not {method[:80]!r}")
    return method


def _headers(node: Node) -> dict[str, str]:
    for name in readers.mapping(node):
        if not TOKEN.fullmatch(name):
            raise DefinitionError(node.place_of(name), f"{name[:80]!r} can't be a header's name")
    return readers.variables(node)


def _query(node: Node) -> dict[str, str]:
    for name in readers.mapping(node):
        if not name or "=" in name or OPENING in name or not name.isprintable():
            raise DefinitionError(node.place_of(name), f"{name[:80]!r} can't be a name in a query")
    return {name: readers.template(each) for name, each in readers.mapping(node).items()}


_UNPACK = Key(readers.truth, TRUTH, "A download that is a .tar.gz is unpacked.")
HTTP_KEYS = {
    "url": _text("An http or https address."),
    "query": Key(
        _query, fields.by_name(TEXT), "Values to encode and add to `url`.", Expressions.BY_READER
    ),
    "method": Key(_method, TEXT, "The method. The default is GET.", Expressions.BY_READER),
    "headers": Key(_headers, fields.by_name(TEXT), "The headers.", Expressions.BY_READER),
    "body": _text("The text to send."),
    "status": Key(
        _statuses, fields.one_or_more(fields.whole(100, 599)), "The statuses that mean success."
    ),
    "to": _text("The file for the response, in place of the standard output."),
    "unpack": _UNPACK,
}
S3_KEYS = {
    "get": _text("The s3://BUCKET/KEY of an object or a prefix to download."),
    "put": _text("The file or folder to upload."),
    "to": _text("The path to download to, or the s3://BUCKET/KEY to upload to."),
    "endpoint": _text("The store's address, if it isn't Amazon's."),
    "region": _text("The bucket's region."),
    "pack": Key(readers.truth, TRUTH, "The upload is one .tar.gz."),
    "unpack": _UNPACK,
}


def keys(scope: Scope) -> Table:
    return {
        "http": Key(
            lambda node: _http(node, scope),
            either(TEXT, fields.object_of(HTTP_KEYS, "url")),
            "An HTTP request to make.",
            Expressions.BY_READER,
        ),
        "s3": Key(
            lambda node: _s3(node, scope),
            fields.object_of(S3_KEYS, "to"),
            "A download from a bucket, or an upload to one.",
            Expressions.BY_READER,
        ),
    }


def _http(node: Node, scope: Scope) -> tuple[str, ...]:
    if isinstance(node.value, str):
        node = Node(node.place, {"url": node})
    given = scope.reader(HTTP_KEYS)(node)
    if not given.wrong and not given.get("url", "").startswith(
        ("http://", "https://", OPENING, "$(")
    ):
        raise DefinitionError(node.place, "needs a `url` that begins with http:// or https://")
    if given.get("unpack") and "to" not in given and not given.wrong:
        raise DefinitionError(node.place, "`unpack` needs `to`")
    _check_path(node, given, "to")
    return _words(given)


def _s3(node: Node, scope: Scope) -> tuple[str, ...]:
    given = scope.reader(S3_KEYS)(node)
    address = given.get("get", given.get("to", ""))
    is_whole = ("get" in given) != ("put" in given) and "to" in given
    if not given.wrong and not (is_whole and address.startswith(("s3://", OPENING))):
        raise DefinitionError(
            node.place, "must be like {get: s3://BUCKET/KEY, to: PATH} or {put: PATH, to: s3://…}"
        )
    for key, needed in (("pack", "put"), ("unpack", "get")):
        if given.get(key) and needed not in given and not given.wrong:
            raise DefinitionError(node.place, f"`{key}` is only for `{needed}`")
    _check_path(node, given, "to" if "get" in given else "put")
    return _words(given)


def _check_path(node: Node, given: dict[str, Any], key: str) -> None:
    if key in given and (not given[key] or ".." in given[key].split("/")):
        raise DefinitionError(node.place, f"`{key}` must be a path without `..`")


def _words(given: dict[str, Any]) -> tuple[str, ...]:
    """Return the arguments of the program, which are pairs of a key and its value."""
    words: list[str] = []
    for key, value in given.items():
        if key in ENTRIES:
            option, separator = ENTRIES[key]
            for name, text in value.items():
                entry = f"{name}{separator}{text}"
                words += [
                    option,
                    Template(entry, text.place) if isinstance(text, Template) else entry,
                ]
        elif value is not False:
            words += [key, "true" if value is True else value]
    return tuple(words)
