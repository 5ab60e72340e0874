"""Translates `withItems`, `withParam` and `withSequence` into `for-each`."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from leader.argo.expressions import tags, values
from leader.argo.expressions.values import Expr, Lookup, Text
from leader.argo.model.scope import Scope
from leader.argo.reading.fields import Fields, scalar_text
from leader.argo.report import Untranslatable

KEYS = ("withItems", "withParam", "withSequence")
MAX_LISTED = 1000


class FanOut(NamedTuple):
    for_each: Any
    item: Lookup
    is_computed: bool = False
    """Is true if the list may turn out to be empty."""


def translate(step: Fields, scope: Scope, name: str) -> FanOut | None:
    """Return a step's fan-out, whose item has this name."""
    for key in (key for key in KEYS if step.raw(key) not in (None, "", [])):
        with step.translating(key):
            if key == "withItems":
                return _written(step.listed(key), step, scope, name)
            if key == "withSequence":
                return _sequence(step.child(key), step, scope, name)
            return _from_json(scope.translate(step.text(key)), step, scope, name)
        return FanOut([], _any_item(name), is_computed=True)
    return None


def _member(name: str, path: Sequence[str]) -> str:
    return values.member(name, ".".join(path), hyphens=False) if path else name


def _any_item(name: str, known: Sequence[Any] = ()) -> Lookup:
    return lambda path: (Expr(_member(name, path), "any", samples=_values(known, path)),)


def _values(items: Sequence[Any], path: Sequence[str]) -> tuple[str, ...]:
    key = ".".join(path)
    found = (
        (each[key] for each in items if isinstance(each, dict) and key in each) if path else items
    )
    return tuple(dict.fromkeys(map(scalar_text, found)))


def _written(items: list[Any], step: Fields, scope: Scope, name: str) -> FanOut:
    """Return a list in YAML, whose scalars Leader takes for text, as Argo's tags do."""
    is_read_whole = re.search(
        r"\{\{(\s*item\s*\}\}|=[^}]*\bitem\b(?![.\[]))", scalar_text(step.data)
    )
    as_mappings = all(isinstance(each, dict) for each in items) and not is_read_whole

    def written(value: Any) -> Any:
        return value if type(value) is int else tags.render(scalar_text(value), scope.lookup)

    def item(path: Sequence[str]) -> Text | None:
        if path and not all(isinstance(each, dict) for each in items):
            return None
        code = _member(name if as_mappings or not path else f"json({name})", path)
        known = _values(items, path)
        is_closed = not any("{{" in each for each in known)
        kind = "text" if as_mappings or not path else "any"
        return (
            Expr(
                code,
                kind,
                samples=tuple(re.sub(r"\{\{.*?\}\}", "", e) for e in known),
                is_closed=is_closed,
            ),
        )

    if as_mappings:
        return FanOut([{key: written(value) for key, value in e.items()} for e in items], item)
    return FanOut([written(each) for each in items], item, is_computed=not items)


def _from_json(text: Text, step: Fields, scope: Scope, name: str) -> FanOut:
    if (whole := values.constant(text)) is not None:
        if not isinstance(listed := _parsed(whole), list):
            raise Untranslatable("is no JSON list")
        return _written(listed, step, scope, name)
    listed = values.as_expr(text)
    known = [
        each for sample in listed.samples if isinstance(p := _parsed(sample), list) for each in p
    ]
    as_json = re.fullmatch(r"to_json\((.*), compact=true\)", listed.code, re.DOTALL)
    if as_json and listed.rank == values.ATOM:
        listed, known = Expr(as_json[1]), []
    return FanOut(values.render((listed,)), _any_item(name, known), is_computed=True)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _sequence(sequence: Fields, step: Fields, scope: Scope, name: str) -> FanOut:
    start, end, count = (
        values.to_number(values.as_expr(scope.text(sequence, key) or ("0",)), "int").code
        for key in ("start", "end", "count")
    )
    form = values.constant(scope.text(sequence, "format") or ("%d",)) or ""
    sequence.finish()
    has_end = "end" in sequence
    last = end if has_end else count
    is_written = all(re.fullmatch(r"-?[0-9]+", each) for each in (start, last))
    if not re.fullmatch(r"[^%]*%0?[0-9]?[dxXo][^%]*", form):
        raise Untranslatable("its format is not translated: format the item in the action")
    if is_written:
        first = int(start)
        final = int(end) if has_end else first + int(count) - 1
        stride = 1 if first <= final or (last == "0" and not has_end) else -1
        numbers = range(first, final + stride, stride)
        if form != "%d" and abs(final - first) < MAX_LISTED:
            return _written([form % number for number in numbers], step, scope, name)
        bounds = [first] * (first != 0 or stride < 0) + [numbers.stop] + [-1] * (stride < 0)
        listed = f"range({', '.join(map(str, bounds))})"
    elif has_end:
        listed = f"range({start}, {end} + 1) if {start} <= {end} else range({start}, {end} - 1, -1)"
    else:
        listed = f"range({count})" if start == "0" else f"range({start}, {start} + {count})"
    item = _formatted(Expr(name, "int", samples=("0",), is_closed=True), form)
    return FanOut(
        listed, lambda path: None if path else item, not has_end and (not is_written or last == "0")
    )


def _formatted(number: Expr, form: str) -> Text:
    if not (match := re.fullmatch(r"(.*)%(?:0([1-9]))?d(.*)", form, re.DOTALL)):
        raise Untranslatable("its format is not translated: format the item in the action")
    if match[2]:
        zeros = f"{'0' * int(match[2])!r}[len(str({number.code})):]"
        return values.joined((match[1], Expr(zeros, is_closed=True), number, match[3]))
    return values.joined((match[1], number, match[3]))
