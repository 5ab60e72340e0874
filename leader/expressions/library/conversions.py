"""Converts between text, numbers and JSON."""

from collections.abc import Callable
from typing import Any

from leader.expressions import functions
from leader.expressions.errors import ExpressionError
from leader.expressions.meter import BYTES_A_JSON_CHARACTER, Meter

_DIGITS_A_STEP = 8
_STEPS_TO_WRITE_JSON = 8


def to_int(meter: Meter, /, value: Any) -> Any:
    return _number(meter, value, int, "whole number")


def to_float(meter: Meter, /, value: Any) -> Any:
    return _number(meter, value, float, "number")


def to_text(meter: Meter, value: Any, /) -> str:
    text = functions.as_text(value)
    if type(value) is int:
        meter.work(len(text) // _DIGITS_A_STEP)
    elif not isinstance(value, str):
        meter.work(_STEPS_TO_WRITE_JSON)
    return _written(meter, value, text)


def to_json(meter: Meter, value: Any, /, compact: Any = False) -> str:
    pieces = functions.json_pieces(value)
    if functions.truth(compact):
        # Only the pieces that separate values end in a space, or begin with a comma.
        pieces = [
            each.removesuffix(" ").replace(", ", ",", each.startswith(",")) for each in pieces
        ]
    if odd := {"NaN", "Infinity", "-Infinity"}.intersection(pieces):
        raise ExpressionError(f"JSON has no number {min(odd)}")
    return _written(meter, value, "".join(pieces))


def from_json(meter: Meter, /, text: Any) -> Any:
    if isinstance(text, str):
        meter.spend(len(text) * BYTES_A_JSON_CHARACTER)
    return functions.from_json(text)


def _number(meter: Meter, value: Any, convert: Callable[[Any], Any], wanted: str) -> Any:
    if isinstance(value, str):
        meter.work(len(value) // _DIGITS_A_STEP)
    try:
        return convert(value)
    except (TypeError, ValueError):
        hint = ": leave it out, as in [… if x != null]" if value is None else ""
        raise ExpressionError(f"{functions.describe(value)} is no {wanted}{hint}") from None


def _written(meter: Meter, value: Any, text: str) -> str:
    # Writing a list out as text is slow. The caller pays the last byte for each character.
    if isinstance(value, (list, dict)):
        meter.spend(len(text) * (BYTES_A_JSON_CHARACTER - 1))
    return text
