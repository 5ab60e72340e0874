"""Translates the `{{…}}` and `{{=…}}` tags in a text."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from leader.argo.expressions import expr, values
from leader.argo.expressions.values import Lookup, Text
from leader.argo.report import Untranslatable

# As in Argo, a tag ends at the first }}, and of several opening braces the last two count.
_TAG = re.compile(r"\{\{(?!\{)(=.*?|[^{}]*)\}\}", re.DOTALL)

# Argo fills in the inner tag first, and the outer one on a later pass.
_NESTED = re.compile(r"\{\{\s*(?:workflow|inputs|steps|tasks|item)\.[\w.-]*(?=\{\{)")


class Tag(NamedTuple):
    name: str
    """Names the variable that it reads, or is empty for an expression that does more."""
    value: Text


def split(text: str, lookup: Lookup) -> Iterator[str | Tag]:
    """Yield the literal text and the tags. A tag that isn't Argo's, as in a Go template, is text."""
    position = 0
    if nested := _NESTED.search(text):
        raise Untranslatable(
            f"the name `{nested[0][2:].strip()}…` is chosen at run time: write an expression for it"
        )
    for match in _TAG.finditer(text, 0, text.rfind("}}") + 2):
        inner = match[1].strip()
        if inner.startswith("="):
            value: Text | None = of_expression(inner[1:], lookup)
        else:
            value = lookup(inner.split("."))
        if value is not None:
            yield text[position : match.start()]
            name = inner.removeprefix("=").strip()
            yield Tag(name if re.fullmatch(r"[\w.-]+", name) else "", value)
            position = match.end()
    yield text[position:]


def of_expression(source: str, lookup: Lookup) -> Text:
    found = expr.translate(source, lookup)
    if (text := values.literal_text(found)) is not None:
        return values.joined([text])
    if found.kind == "float":
        raise Untranslatable("Go and Leader spell a fraction differently: round it with int()")
    return (values.to_json(found) if found.kind == "list" else found,)


def flattened(pieces: list[str | Tag]) -> Text:
    parts = ((piece,) if isinstance(piece, str) else piece.value for piece in pieces)
    return values.joined(each for part in parts for each in part)


def translate(text: str, lookup: Lookup) -> Text:
    return flattened(list(split(text, lookup)))


def render(text: str, lookup: Lookup) -> str:
    return values.render(translate(text, lookup))


def filled(value: Any, lookup: Lookup) -> Any:
    """Return nested lists and mappings with the tags of each text translated."""
    if isinstance(value, dict):
        if any("{{" in key for key in value):
            raise Untranslatable("a key can't hold an expression: write it out")
        return {key: filled(each, lookup) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [filled(each, lookup) for each in value]
    return render(value, lookup) if isinstance(value, str) else value
