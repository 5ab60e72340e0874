"""Translates a `when`. Argo fills in its tags as text, and has govaluate read the result.

A tag that stands without quotes is therefore whatever its value looks like. Here it is taken for
what the other side of its comparison is.
"""

import re
from typing import NamedTuple

from leader.argo.expressions import tags, values
from leader.argo.expressions.tokens import QUOTED, Tokens
from leader.argo.expressions.values import PRODUCT, SUM, Expr, Lookup, Text

_HOLE = "\0"
_TOKEN = rf"{QUOTED}|\[[^\]]*\]|[\w.\0]+|==|!=|<=|>=|=~|!~|&&|\|\|"
_NUMBER = r"[0-9]+(\.[0-9]+)?"


class _Operand(NamedTuple):
    expr: Expr
    is_bare: bool = False
    """Is true for a tag without quotes."""

    @property
    def is_number(self) -> bool:
        return self.expr.kind in ("int", "float")

    @property
    def text(self) -> Expr:
        if self.expr.code in ("true", "false"):
            return values.literal(self.expr.code)
        return values.to_text(self.expr)

    @property
    def number(self) -> Expr:
        return values.to_number(self.expr, "float")

    @property
    def truth(self) -> Expr:
        if self.expr.kind == "bool":
            return self.expr
        return values.compare(self.text, "==", values.literal("true"))


def translate(text: str, lookup: Lookup) -> Expr:
    parts = tags.translate(text.replace(_HOLE, ""), lookup)
    source = "".join(part if isinstance(part, str) else _HOLE for part in parts)
    if not source.strip():
        return values.TRUE
    parser = _Parser(source, [part for part in parts if not isinstance(part, str)])
    found = parser.either().truth
    parser.tokens.finish()
    return found


def _comparison(left: _Operand, sign: str, right: _Operand) -> Expr:
    if sign in ("=~", "!~"):
        found = values.call("matches", left.text, right.text, kind="bool")
        return found if sign == "=~" else values.negated(found)
    is_order = sign not in ("==", "!=")
    kinds = {left.expr.kind, right.expr.kind}
    if left.is_number or right.is_number or (is_order and left.is_bare and right.is_bare):
        return values.compare(left.number, sign, right.number)
    if kinds == {"bool"}:
        if right.expr.code == "true" and sign == "==":
            return left.expr
        return values.compare(left.expr, sign, right.expr)
    if left.is_bare and not is_order and right.expr.code == "''":
        # govaluate reads [] as a word with no letters.
        empty = values.literal(["", "[]", '""'])
        return values.compare(left.text, "in" if sign == "==" else "not in", empty)
    return values.compare(left.text, sign, right.text)


class _Parser:
    def __init__(self, source: str, holes: list[Expr | values.Variable]) -> None:
        self.tokens = Tokens(_TOKEN, source)
        self._holes = holes[::-1]

    def either(self) -> _Operand:
        found = [self._both()]
        while self.tokens.take("||"):
            found.append(self._both())
        return found[0] if len(found) == 1 else _Operand(values.any_of(e.truth for e in found))

    def _both(self) -> _Operand:
        found = [self._compared()]
        while self.tokens.take("&&"):
            found.append(self._compared())
        return found[0] if len(found) == 1 else _Operand(values.all_of(e.truth for e in found))

    def _compared(self) -> _Operand:
        left = self._sum()
        if self.tokens.take("in", "IN"):
            self.tokens.expect("(")
            tests = [_comparison(left, "==", self._sum())]
            while self.tokens.take(","):
                tests.append(_comparison(left, "==", self._sum()))
            self.tokens.expect(")")
            return _Operand(values.any_of(tests))
        if sign := self.tokens.take("==", "!=", "<", "<=", ">", ">=", "=~", "!~"):
            return _Operand(_comparison(left, sign, self._sum()))
        return left

    def _sum(self) -> _Operand:
        left = self._product()
        while sign := self.tokens.take("+", "-"):
            left = _Operand(values.binary(left.number, sign, self._product().number, SUM, "float"))
        return left

    def _product(self) -> _Operand:
        left = self._operand()
        while sign := self.tokens.take("*", "/", "%"):
            right = self._operand().number
            left = _Operand(values.binary(left.number, sign, right, PRODUCT, "float"))
        return left

    def _operand(self) -> _Operand:
        with self.tokens:
            token = self.tokens.next()
            if token == "!":
                return _Operand(values.negated(self._operand().truth))
            if token == "-":
                return _Operand(
                    Expr(f"-{self._operand().number.at(values.ATOM)}", "float", values.UNARY)
                )
            if token == "(":
                inner = self.either()
                self.tokens.expect(")")
                return inner
        if len(token) > 1 and token[0] in "\"'[":
            return _Operand(values.as_expr(self._filled(re.sub(r"(?s)\\(.)", r"\1", token[1:-1]))))
        if token in ("true", "false"):
            return _Operand(values.literal(token == "true"))
        if re.fullmatch(_NUMBER, token):
            return _Operand(Expr(re.sub(r"^0+(?=\d)", "", token), "float"))
        if not re.fullmatch(r"[\w.\0]+", token):
            raise Tokens.unexpected(token)
        text = self._filled(token)
        return _Operand(values.only_expr(text) or values.as_expr(text), is_bare=_HOLE in token)

    def _filled(self, token: str) -> Text:
        pieces = re.split(f"({_HOLE})", token)
        return values.joined(
            self._holes.pop() if each == _HOLE and self._holes else each for each in pieces
        )
