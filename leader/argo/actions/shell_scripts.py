"""Puts variables in place of the tags in a shell script, where that means the same.

Argo pastes a value into the script's text. A variable gives the same result only if the value is
data there, so this follows the shell's quoting to see where each tag stands.
"""

import re
from collections.abc import Callable

from leader.argo.actions.variables import Pieces
from leader.argo.expressions import values
from leader.argo.expressions.tags import Tag

_HOLE = "\0"
# In each place, a value with one of these characters would be read as more than data.
_SYNTAX = {
    "bare": r"""[^\w\s@%+=:,./*?^-]|\n""",
    "double": r"""["$`\\]""",
    "single": "'",
    "here": r"[$`\\]",
    "comment": r"\n",
}
_HERE = re.compile(r"""<<(-?)[ \t]*(['"\\]?)([\w.-]+)['"]?""")
_BEFORE_COMMAND = re.compile(
    r"(^|[;&|({`!\n]|\b(then|do|else|if|elif|while|until|time))[ \t]*(\w+=\S*[ \t]+)*$"
)
_ASSIGNMENT = re.compile(r"(^|[\s;&|(])\w+=[^\s;&|(]*$")
# A value here would be escaped, or be part of a variable's name.
_JOINS_VALUE = re.compile(r"(\\|\$\w*)\Z")
# The shell expands {1..3} before it reads any variable.
_OPEN_BRACE = re.compile(r"\{[^\s{}]*\Z")


class _Unsure(Exception):
    pass


def with_variables(pieces: Pieces, variable_for: Callable[[Tag], str]) -> str | None:
    """Return the script, or None if some value has to be pasted into its text."""
    text = "".join(piece if isinstance(piece, str) else _HOLE for piece in pieces)
    found = [piece for piece in pieces if isinstance(piece, Tag)]
    try:
        places = _Scanner(text).places() if found else []
        if len(places) != len(found):
            return None
        forms = [
            _form(text, at, place, tag) for (at, place), tag in zip(places, found, strict=True)
        ]
    except _Unsure:
        return None
    first, *others = text.split(_HOLE) if found else [text]
    for form, tag, following in zip(forms, found, others, strict=True):
        name = variable_for(tag)
        needs_braces = not form.endswith(("'", '"')) and re.match(r"[\w\[]", following)
        first += form.replace("$", f"${{{name}}}" if needs_braces else f"${name}") + following
    # This drops the empty quotes that are left of '{{x}}'.
    return re.sub(r"""(?<=[\s=])''("\$\w+")''""", r"\1", first) if "'\"$\"'" in forms else first


def _form(text: str, at: int, place: str, tag: Tag) -> str:
    """Return how a variable is written in a place, with `$` standing for it."""
    known = values.samples(tag.value)
    before = text[max(0, at - 300) : at].replace("\\\n", " ")
    if any(re.search(_SYNTAX[place], each) for each in known) or _JOINS_VALUE.search(before):
        raise _Unsure
    if place != "bare":
        return "'\"$\"'" if place == "single" else "$"
    if _OPEN_BRACE.search(before):
        raise _Unsure
    has_spaces = any(re.search(r"[\s*?]", each) for each in known)
    if _ASSIGNMENT.search(before):
        if has_spaces:
            raise _Unsure
        return '"$"'
    if _BEFORE_COMMAND.search(before) or re.search(r"\[\[[^\]]*$", before):
        raise _Unsure
    is_closed = all(isinstance(p, str) or getattr(p, "is_closed", False) for p in tag.value)
    is_within_word = re.search(r"[\w/.:=>-]$", before) or re.match(
        r"[\w/.:-]", text[at + 1 : at + 2]
    )
    # A word of its own stays unquoted, since Argo's would be split, and vanish if it is empty.
    is_one_word = is_within_word or (is_closed and known and all(known))
    if is_one_word and not has_spaces:
        return '"$"'
    # IFS splits a variable's value, but not a script's own text.
    if re.search(r"\bIFS=\S*[ \t]*(?:$|;|&&)", text, re.MULTILINE):
        raise _Unsure
    return "$"


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._open = ["bare"]
        self._found: list[tuple[int, str]] = []
        self._here_documents: list[re.Match[str]] = []

    def places(self) -> list[tuple[int, str]]:
        """Return the position of each tag, and the kind of quoting around it."""
        while self._at < len(self._text):
            self._step()
        if self._open != ["bare"]:
            raise _Unsure
        return self._found

    def _step(self) -> None:
        text, at, top = self._text, self._at, self._open[-1]
        character = text[at]
        self._at += 1
        if character == _HOLE:
            if {"{", "`"} & set(self._open):
                raise _Unsure
            self._found.append((at, "double" if top == '"' or "((" in self._open else "bare"))
        elif character == "\\":
            self._at += 1
        elif (character in '"`' and top == character) or (top, character) in (
            ("(", ")"),
            ("{", "}"),
        ):
            self._open.pop()
        elif top == "((" and text.startswith("))", at):
            self._open.pop()
            self._at += 1
        elif text.startswith("$((", at):
            self._open.append("((")
            self._at += 2
        elif text.startswith(("$(", "${"), at):
            self._open.append(text[at + 1])
            self._at += 1
        elif character in '"`':
            self._open.append(character)
        elif top != '"' and top != "{":
            self._outside_quotes(character, at)

    def _outside_quotes(self, character: str, at: int) -> None:
        text = self._text
        if character == "'":
            end = text.find("'", at + 1)
            if end < 0 or (text[at - 1 : at] == "$" and re.search(r"\0|\\$", text[at:end])):
                raise _Unsure
            self._pass(end + 1, "single")
        elif character == "(":
            self._open.append("(")
        elif character == "#" and text[at - 1 : at] in ("", " ", "\t", "\n", ";"):
            self._pass(f"{text}\n".find("\n", at), "comment")
        elif text.startswith("<<<", at):
            self._at = at + 3
        elif here := _HERE.match(text, at):
            self._here_documents.append(here)
            self._at = here.end()
        elif character == "\n":
            while self._here_documents:
                self._pass_here_document(self._here_documents.pop(0))

    def _pass_here_document(self, start: re.Match[str]) -> None:
        tabs = r"\t*" if start[1] else ""
        end = re.compile(rf"^{tabs}{re.escape(start[3])}$", re.MULTILINE).search(
            self._text, self._at
        )
        body = self._text[self._at : end.start()] if end else ""
        if not end or (_HOLE in body and (start[2] or "$(" in body or "`" in body)):
            raise _Unsure
        self._pass(end.end(), "here")

    def _pass(self, end: int, place: str) -> None:
        holes = (at for at in range(self._at, end) if self._text[at] == _HOLE)
        self._found += ((at, place) for at in holes)
        self._at = end
