"""Translates the expr language, which Argo uses in `{{=…}}` and in each field called `expression`."""

import re

from leader.argo.expressions import functions, values
from leader.argo.expressions.tokens import QUOTED, Tokens
from leader.argo.expressions.values import ATOM, COMPARISON, OR, PRODUCT, SUM, UNARY, Expr, Lookup
from leader.argo.report import Untranslatable

_TOKEN = rf"{QUOTED}|`[^`]*`|\d+\.\d+|\w+|==|!=|<=|>=|&&|\|\||\?\?|\?\.|\.\.|\*\*"
_POWERS = {
    **dict.fromkeys(("or", "||"), 10),
    **dict.fromkeys(("and", "&&"), 15),
    **dict.fromkeys(("==", "!=", "<", ">", "<=", ">=", "in", "not", "matches"), 20),
    **dict.fromkeys(("contains", "startsWith", "endsWith"), 20),
    "..": 25,
    **dict.fromkeys("+-", 30),
    **dict.fromkeys("*/%", 60),
    "??": 500,
}
_CONSTANTS = {"true": values.TRUE, "false": values.FALSE, "nil": values.NULL}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


def translate(text: str, lookup: Lookup) -> Expr:
    parser = _Parser(text, lookup)
    found = parser.expression()
    parser.tokens.finish()
    return found


def _unquoted(token: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1] not in _ESCAPES:
            raise Tokens.unexpected(match[0])
        return _ESCAPES[match[1]]

    return token[1:-1] if token[0] == "`" else re.sub(r"(?s)\\(.)", character, token[1:-1])


def _is_quoted(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'`"


def _or_null(expr: Expr) -> Expr:
    return Expr(f"{expr.or_else})", "any") if expr.or_else else expr


def _arithmetic(left: Expr, sign: str, right: Expr) -> Expr:
    kinds = {left.kind, right.kind}
    kind = next((each for each in ("text", "float", "any", "list") if each in kinds), "int")
    found = values.binary(left, sign, right, SUM if sign in "+-" else PRODUCT, kind)
    samples = (*left.samples, *right.samples)
    return found._replace(kind="float") if sign == "/" else found._replace(samples=samples)


def _operation(left: Expr, sign: str, right: Expr) -> Expr:
    if sign in ("or", "||", "and", "&&"):
        return (values.any_of if _POWERS[sign] == 10 else values.all_of)([left, right])
    if sign in "+-*/%":
        return _arithmetic(left, sign, right)
    if sign == "??":
        if left.or_else:
            return Expr(f"{left.or_else}, {right.code})", samples=right.samples)
        is_there = values.compare(left, "!=", values.NULL)
        return left if left.kind == "text" else values.choice(is_there, left, right)
    if sign == "..":
        return values.call("range", left, _arithmetic(right, "+", values.literal(1)), kind="list")
    if sign == "matches":
        return values.call("matches", left, right, kind="bool")
    if sign in ("startsWith", "endsWith"):
        return values.method(left, sign.lower(), right, kind="bool")
    if sign == "contains":
        return values.binary(right, "in", left, COMPARISON, "bool")
    if values.NULL in (left, right):
        left, right = _or_null(left), _or_null(right)
    return values.compare(left, sign, right)


class _Parser:
    def __init__(self, text: str, lookup: Lookup) -> None:
        self.tokens = Tokens(_TOKEN, text)
        self._lookup = lookup
        self._members: list[str] = []

    def expression(self) -> Expr:
        with self.tokens:
            found = self._binary(0)
            while self.tokens.take("|"):
                name = self.tokens.next()
                self.tokens.expect("(")
                found = self._call(name, [found])
            if not self.tokens.take("?"):
                return found
            then = self.expression()
            self.tokens.expect(":")
            return values.choice(found, then, self.expression())

    def _binary(self, least: int) -> Expr:
        left = self._unary()
        while _POWERS.get(self.tokens.peek(), 0) > least:
            is_negated = self.tokens.take("not")
            if (sign := self.tokens.next()) not in _POWERS or sign == "not":
                raise Tokens.unexpected(sign)
            left = _operation(left, sign, self._binary(_POWERS[sign]))
            if is_negated:
                left = values.negated(left)
        return left

    def _unary(self) -> Expr:
        with self.tokens:
            if self.tokens.take("!", "not"):
                return values.negated(self._binary(50))
            if self.tokens.take("-"):
                operand = self._unary()
                return Expr(f"-{operand.at(ATOM)}", operand.kind, UNARY)
            return self._postfix(self._primary())

    def _primary(self) -> Expr:
        tokens = self.tokens
        if tokens.peek() == "." and self._members:
            return Expr(self._members[-1], "any")
        token = tokens.next()
        if _is_quoted(token):
            return values.literal(_unquoted(token))
        if re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.[0-9]+)?", token):
            return Expr(token, "float" if "." in token else "int")
        if token == "#" and self._members:
            return Expr(self._members[-1], "any")
        if token == "(":
            inner = self.expression()
            tokens.expect(")")
            return inner
        if token == "[":
            return Expr(f"[{', '.join(each.code for each in self._until(']'))}]", "list")
        if token == "{":
            return self._mapping()
        if not token.isidentifier():
            raise Tokens.unexpected(token)
        return _CONSTANTS.get(token) or self._name(token)

    def _name(self, first: str) -> Expr:
        tokens, path = self.tokens, [first]
        while True:
            if tokens.take(".", "?."):
                path.append(tokens.next())
            elif tokens.peek() == "[" and _is_quoted(tokens.peek(1)) and tokens.peek(2) == "]":
                path.append(_unquoted([tokens.next() for _ in range(3)][1]))
            else:
                break
        if tokens.take("("):
            return self._call(".".join(path), [])
        if (found := self._lookup(path)) is None:
            raise Untranslatable(f"`{'.'.join(path)}` is no variable that Leader has")
        return values.as_expr(found)

    def _call(self, name: str, given: list[Expr]) -> Expr:
        if name not in functions.WITH_PREDICATE:
            return functions.apply(name, [*given, *self._until(")")])
        if not given:
            given = [self.expression()]
            self.tokens.expect(",")
        self._members.append(member := "x" * (len(self._members) + 1))
        has_braces = self.tokens.take("{")
        body = self.expression()
        if has_braces:
            self.tokens.expect("}")
        self.tokens.expect(")")
        self._members.pop()
        form, kind = functions.WITH_PREDICATE[name]
        return Expr(form.format(body=body.at(OR), name=member, listed=given[0].at(OR)), kind)

    def _until(self, end: str) -> list[Expr]:
        found = []
        while not self.tokens.take(end):
            found.append(self.expression())
            if self.tokens.peek() != end:
                self.tokens.expect(",")
        return found

    def _mapping(self) -> Expr:
        pairs = []
        while not self.tokens.take("}"):
            key = self.tokens.next()
            self.tokens.expect(":")
            pairs.append(
                f"{_unquoted(key) if _is_quoted(key) else key!r}: {self.expression().code}"
            )
            self.tokens.take(",")
        return Expr(f"{{{', '.join(pairs)}}}", "list")

    def _postfix(self, owner: Expr) -> Expr:
        tokens = self.tokens
        while sign := tokens.take(".", "["):
            if sign == ".":
                key = tokens.next()
                owner = Expr(
                    f"{owner.at(ATOM)}[{key!r}]", "any", or_else=f"{owner.at(ATOM)}.get({key!r}"
                )
                continue
            start = "" if tokens.peek() == ":" else self.expression().code
            if tokens.take(":"):
                end = "" if tokens.peek() == "]" else self.expression().code
                owner = Expr(f"{owner.at(ATOM)}[{start}:{end}]", owner.kind)
            else:
                owner = Expr(f"{owner.at(ATOM)}[{start}]", "any")
            tokens.expect("]")
        return owner
