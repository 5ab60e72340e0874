"""Splits an expression into tokens, for the parsers of Argo's three small languages."""

import re

from leader.argo.report import Untranslatable

MAX_TOKENS = 2000
MAX_DEPTH = 40
QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""


class Tokens:
    def __init__(self, pattern: str, text: str) -> None:
        """Split a text. A character that the pattern doesn't match is a token of its own."""
        self._tokens: list[str] = re.findall(rf"(?s){pattern}|\S", text)
        self._at = 0
        self._depth = 0
        if len(self._tokens) > MAX_TOKENS:
            raise Untranslatable("its expression is too long: simplify it")

    def peek(self, ahead: int = 0) -> str:
        return "".join(self._tokens[self._at + ahead : self._at + ahead + 1])

    def next(self) -> str:
        if not (token := self.peek()):
            raise Untranslatable("its expression ends too early")
        self._at += 1
        return token

    def take(self, *wanted: str) -> str:
        """Return the next token and pass it if it is one of these, or else return empty text."""
        return self.next() if self.peek() in wanted else ""

    def expect(self, wanted: str) -> None:
        if not self.take(wanted):
            raise self.unexpected(self.next())

    def finish(self) -> None:
        if self.peek():
            raise self.unexpected(self.peek())

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Untranslatable("its expression is nested too deep: simplify it")

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    @staticmethod
    def unexpected(token: str) -> Untranslatable:
        shown = token.replace("\0", "{{…}}")[:40]
        return Untranslatable(f"`{shown}` is not understood here: write the expression by hand")
