"""An action's output as text that can do nothing to what shows it."""

import re

_SEQUENCE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]{0,60}m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)"
    r"|\x1b[ -/]{0,4}[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)


def plain_line(line: bytes, *, colours: bool = False) -> str:
    """Of a line that rewrites itself, as a progress bar does, what it said last."""
    text = line.decode(errors="replace")
    if text.isprintable():
        return text
    shown = _SEQUENCE.sub(lambda found: (found["colour"] or "") if colours else "", text)
    last = shown.rstrip("\r").rpartition("\r")[2]
    return last + "\x1b[0m" * ("\x1b" in last)
