"""Implements the methods of text. A result that can be far larger than its source is sized first."""

from collections.abc import Callable
from typing import Any

from leader.expressions.errors import ExpressionError
from leader.expressions.functions import describe, members, null_among
from leader.expressions.meter import BYTES_AN_ITEM, CHARACTERS_A_STEP, Meter

_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
# `strip` compares each character that it removes with all that it was given, but very fast.
_PAIRS_A_STEP = 4096
_CHARACTERS_A_SLOW_STEP = 32
_BYTES_AN_ENCODING_STEP = 4
_URL_FORMS = [
    chr(byte) if bytes([byte]).isalnum() or byte in b"-._~" else f"%{byte:02X}"
    for byte in range(256)
]


def checked(value: Any, taker: str) -> str:
    if not isinstance(value, str):
        raise ExpressionError(f"{taker} takes text, not {describe(value)}")
    return value


def of_case(name: str) -> Callable[..., Any]:
    def apply(_: Meter, text: Any, /) -> Any:
        return getattr(checked(text, f"{name}()"), name)()

    return apply


def of_an_end(name: str) -> Callable[..., Any]:
    def apply(meter: Meter, text: Any, part: Any, /, *bounds: Any) -> Any:
        meter.work(len(checked(part, f"{name}()")) // CHARACTERS_A_STEP)
        return getattr(checked(text, f"{name}()"), name)(part, *bounds)

    return apply


def strip(meter: Meter, text: Any, characters: Any = None, /) -> str:
    meter.work(len(checked(text, "strip()")) // _CHARACTERS_A_SLOW_STEP)
    if characters is not None:
        meter.work((len(text) + 16) * len(checked(characters, "strip()")) // _PAIRS_A_STEP)
    return str.strip(text, characters)


def split(meter: Meter, text: Any, /, sep: Any = None, maxsplit: Any = -1) -> list[str]:
    meter.search(checked(text, "split()"), " " if sep is None else checked(sep, "split()"))
    if not isinstance(maxsplit, int):
        raise ExpressionError(f"split() takes a whole number of splits, not {describe(maxsplit)}")
    # One part more than there is room for is enough to have the list refused.
    room = meter.room_for_items
    return _parts(meter, text, str.split(text, sep, maxsplit if 0 <= maxsplit < room else room))


def splitlines(meter: Meter, text: Any, /) -> list[str]:
    if len(checked(text, "splitlines()")) > meter.room_for_items:
        meter.require((sum(map(text.count, _LINE_ENDS)) - text.count("\r\n")) * BYTES_AN_ITEM)
    return _parts(meter, text, text.splitlines())


def replace(meter: Meter, text: Any, old: Any, new: Any, /, count: Any = -1) -> str:
    for each in (text, old, new):
        checked(each, "replace()")
    if not isinstance(count, int):
        raise ExpressionError(f"replace() takes a whole number as its count, not {describe(count)}")
    meter.search(text, old)
    found = text.count(old)
    times = found if count < 0 else min(count, found)
    meter.work(found // _CHARACTERS_A_SLOW_STEP)
    meter.require(_bytes(len(text) + times * (len(new) - len(old)), text, new))
    return str.replace(text, old, new, times)


def join(meter: Meter, separator: Any, parts: Any, /) -> str:
    if not isinstance(separator, str):
        raise ExpressionError(f"{describe(separator)} has no join(): write it as ','.join(list)")
    meter.work(len(members(parts, "join()")))
    for each in parts:
        if each is None:
            raise null_among("join()")
        if not isinstance(each, str):
            raise ExpressionError(
                f"join() takes a list of text, but it holds {describe(each)}: "
                "write join(str(x) for x in …)"
            )
    length = sum(map(len, parts)) + len(separator) * (len(parts) - 1)
    meter.require(_bytes(length, separator, *parts))
    return separator.join(parts)


def url_encode(meter: Meter, text: Any, /) -> str:
    data = checked(text, "url_encode()").encode(errors="replace")
    meter.work(len(data) // _BYTES_AN_ENCODING_STEP)
    meter.require(3 * len(data))
    return "".join(map(_URL_FORMS.__getitem__, data))


def _parts(meter: Meter, text: str, parts: list[str]) -> list[str]:
    """Pay for the copy of a text that its parts hold, and return them."""
    meter.spend(len(text))
    return parts


def _bytes(length: int, *sources: str) -> int:
    # One wide character makes Python store every character of a text in up to four bytes.
    return length if all(map(str.isascii, sources)) else 4 * length
