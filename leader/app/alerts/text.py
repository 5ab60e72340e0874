"""Writes an alert's text so that it fits a service, and so that users' text stays text there."""

import re
import unicodedata
from enum import Enum, auto

from leader.app.alerts.alert import Alert

FENCE = "```"
ZERO_WIDTH_SPACE = "\u200b"
MAX_LINE = 300
MAX_LENGTH = 3000

# These begin a mention, a tag, an entity, a link with its own words, or the end of a code block.
_ACTIVE = re.compile(r"[@<`]|&(?=#?\w+;)|\](?=[(\[:])")
_MARKDOWN = re.compile(r"[\\`*_~\[\]<>|]|^[#+=-]|(?<=\d)[.)](?= )")


class Style(Enum):
    EXACT = auto()
    """Suits a service that acts on nothing in a text."""
    CODE_BLOCK = auto()
    """Suits a chat that shows Markdown's code blocks."""
    PARAGRAPHS = auto()
    """Suits a chat whose Markdown has no code blocks, and joins lines that no empty one parts."""
    LINES = auto()


def body_of(alert: Alert, link: str, style: Style, limit: int) -> str:
    """Return the text below the title, in at most `limit` characters if the link leaves room."""
    separator = "\n\n" if style is Style.PARAGRAPHS else "\n"
    room = min(limit, MAX_LENGTH) - len(link) - 2 * len(FENCE) - 4 * len(separator)
    facts, log = ([_line(each, style) for each in lines] for lines in (alert.facts, alert.log))
    # Many facts must not push out the line that names the error.
    reserved = min(sum(len(line) + len(separator) for line in log), room // 3)
    facts = _fitting(facts, room - reserved, separator)
    log = _fitting(log[::-1], room - len(separator.join(facts)), separator)[::-1]
    lines = [*facts, "", *log] if facts and log and separator == "\n" else facts + log
    if lines and style is Style.CODE_BLOCK:
        lines = [FENCE, *lines, FENCE]
    if style is Style.PARAGRAPHS:
        lines = [_MARKDOWN.sub(r"\\\g<0>", line.lstrip()) for line in lines]
        link = link and f"[Open in Leader]({link})"
    return separator.join([*lines, link] if link else lines) or alert.title


def _line(text: str, style: Style) -> str:
    # Control characters could end a line or reverse its direction.
    kept = "".join(
        " " if unicodedata.category(each) in ("Cc", "Cf", "Cs", "Zl", "Zp") else each
        for each in _cut(text.expandtabs(4), MAX_LINE)
    )
    return kept if style is Style.EXACT else _ACTIVE.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", kept)


def _fitting(lines: list[str], room: int, separator: str) -> list[str]:
    """Return as many of the first lines as fit, or else the beginning of the very first."""
    kept: list[str] = []
    for line in lines:
        if len(line) > room:
            return kept if kept or room < 1 else [_cut(line, room)]
        kept.append(line)
        room -= len(line) + len(separator)
    return kept


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
