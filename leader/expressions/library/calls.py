"""Finds a function or a method by its name, and pays for each call and for its result."""

from collections.abc import Callable
from typing import Any

from leader.expressions.errors import ExpressionError
from leader.expressions.library import (
    conversions,
    dates,
    lists,
    mappings,
    numbers,
    ordering,
    patterns,
    texts,
)
from leader.expressions.meter import Meter

Caller = Callable[[Meter, list[Any], dict[str, Any]], Any]

BY_NAME: dict[str, Callable[..., Any]] = {
    "int": conversions.to_int,
    "float": conversions.to_float,
    "str": conversions.to_text,
    "json": conversions.from_json,
    "to_json": conversions.to_json,
    "date": dates.date,
    "abs": numbers.absolute,
    "round": numbers.rounded,
    "sum": numbers.total,
    "range": numbers.sequence,
    "min": ordering.least,
    "max": ordering.greatest,
    "sorted": ordering.in_order,
    "len": lists.length,
    "zip": lists.zipped,
    "enumerate": lists.numbered,
    "any": lists.any_holds,
    "all": lists.all_hold,
    "index": lists.index,
    "count": lists.count,
    "get": mappings.get,
    "keys": mappings.keys,
    "values": mappings.values,
    "items": mappings.items,
    "matches": patterns.matches,
    "extract": patterns.extract,
    "split": texts.split,
    "splitlines": texts.splitlines,
    "strip": texts.strip,
    "replace": texts.replace,
    "join": texts.join,
    "url_encode": texts.url_encode,
    **{name: texts.of_case(name) for name in ("lower", "upper")},
    **{
        name: texts.of_an_end(name)
        for name in ("startswith", "endswith", "removeprefix", "removesuffix")
    },
}
_STEPS_A_CALL = 2
_SLOW = {"date": 16, "json": 10, "to_json": 10, "matches": 12, "extract": 12}
# These return a value that exists already, or pay for it themselves.
_MAKE_NOTHING = ("get", "min", "max", "json")


def caller(name: str) -> Caller:
    function, steps = BY_NAME[name], _SLOW.get(name, _STEPS_A_CALL)
    makes = name not in _MAKE_NOTHING

    def call(meter: Meter, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        meter.work(steps)
        try:
            result = function(meter, *arguments, **keywords)
        except TypeError:
            _check_arguments(name, [meter, *arguments], keywords)
            raise
        return meter.made(result) if makes else result

    return call


def _check_arguments(name: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
    """Name a missing or unknown argument, as Python's own message would count the meter."""
    import inspect

    try:
        inspect.signature(BY_NAME[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise ExpressionError(f"{name}(): {error}") from None
