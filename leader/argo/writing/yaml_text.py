"""Writes YAML as a person would: short things on one line, scripts as blocks, and few quotes."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

WIDTH = 100
_NOT_TEXT = re.compile(
    r"(?i)(true|false|yes|no|on|off|null|~|=|<<|[-+]?\.(inf|nan)|[-+.]?[0-9][0-9_:.e+-]*|0[xob][0-9a-f_]+"
    r"|[0-9]{4}-[0-9].*)"
)
_UNPRINTABLE = re.compile(
    "[^\n\t -~\xa1-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]"
)


class Anchor(NamedTuple):
    name: str
    value: Any


class Alias(NamedTuple):
    name: str


class Comment(NamedTuple):
    """Stands as a key, with any value, for lines of comment in that place."""

    text: str


def dump(mapping: dict[Any, Any]) -> str:
    return "".join(f"{line}\n" for line in _mapping(mapping, 0))


def _mapping(mapping: dict[Any, Any], indent: int) -> Iterator[str]:
    pad = " " * indent
    for key, value in mapping.items():
        if isinstance(key, Comment):
            lines = _UNPRINTABLE.sub("?", key.text).split("\n")
            yield from (f"{pad}# {line}".rstrip() for line in lines)
        else:
            name = key if key == "on" or isinstance(value, Alias) else _scalar(key)
            yield from _entry(f"{pad}{name}:", value, indent, is_steps=key in ("flow", "finally"))


def _entry(start: str, value: Any, indent: int, *, is_steps: bool = False) -> Iterator[str]:
    if isinstance(value, Anchor):
        start, value = f"{start} &{value.name}", value.value
    is_spread = is_steps or (indent == 0 and start in ("on:", "params:", "defaults:"))
    line = None if is_spread and value else _one_line(value)
    if isinstance(value, str) and _fits_block(value):
        yield from _block(start, value, indent + 2)
    elif line is not None and (
        len(start) + len(line) < WIDTH or not isinstance(value, dict | list) or not value
    ):
        yield f"{start} {line}".rstrip()
    elif isinstance(value, dict):
        yield start
        yield from _mapping(value, indent + 2)
    elif all(type(each) is int for each in value):
        yield f"{start} {value}"
    else:
        yield start
        for each in value:
            yield from _item(each, indent + 2, is_step=is_steps)


def _item(value: Any, indent: int, *, is_step: bool) -> Iterator[str]:
    dash, line = f"{' ' * indent}-", _one_line(value)
    if (
        isinstance(value, dict)
        and value
        and (is_step or line is None or indent + len(line) >= WIDTH)
    ):
        first, *others = _mapping(value, indent + 2)
        yield f"{dash} {first.lstrip()}"
        yield from others
    else:
        yield from _entry(dash, value, indent)


def _one_line(value: Any, depth: int = 0) -> str | None:
    """Return a value in flow style, or None if it is better written over several lines."""
    if isinstance(value, Alias):
        return f"*{value.name}"
    if not isinstance(value, dict | list):
        if depth and isinstance(value, str) and _fits_block(value):
            return None
        return "" if value is None and not depth else _scalar(value, in_flow=depth > 0)
    members = [
        _one_line(each, depth + 1)
        for each in (value.values() if isinstance(value, dict) else value)
    ]
    if depth > 2 or None in members:
        return None
    if isinstance(value, list):
        return f"[{', '.join(map(str, members))}]"
    if any(isinstance(key, Comment) for key in value) or (
        not depth and len(value) > 1 and "${{" in str(value)
    ):
        return None
    pairs = (
        f"{_scalar(key, in_flow=True)}: {text}" for key, text in zip(value, members, strict=True)
    )
    return f"{{{', '.join(pairs)}}}"


def _fits_block(text: str) -> bool:
    return (
        "\n" in text.strip("\n")
        and not _UNPRINTABLE.search(text)
        and not text.lstrip("\n")[:1].isspace()
    )


def _block(start: str, text: str, indent: int) -> Iterator[str]:
    ending = "+" if text.endswith("\n\n") else "" if text.endswith("\n") else "-"
    yield f"{start} |{ending}"
    yield from (" " * indent + line if line else "" for line in text.removesuffix("\n").split("\n"))


def _scalar(value: Any, *, in_flow: bool = False) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    needs_escapes = _UNPRINTABLE.search(value) or re.search(r"[\n\t]", value)
    is_odd = re.search(r"""^[\s!"#%&'*,:>?@\[\]`{|}]|^-(\s|$)|^(---|\.\.\.)|[\s:]$|: | #""", value)
    ends_flow = in_flow and re.search(r"[,?\[\]{}]", value)
    if value and not (needs_escapes or is_odd or ends_flow or _NOT_TEXT.fullmatch(value)):
        return value
    if ('"' in value or "\\" in value) and not needs_escapes:
        return "'" + value.replace("'", "''") + "'"
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\U{ord(match[0]):08x}", quoted)
