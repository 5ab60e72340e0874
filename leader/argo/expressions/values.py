"""Holds translated values, and writes them in Leader's syntax with no needless brackets."""

import json
import keyword
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leader.argo.report import Untranslatable

# These are the ranks of Python's operators, from the loosest.
CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(9)
MAX_CODE = 20_000


class Expr(NamedTuple):
    """Holds an expression in Leader's syntax."""

    code: str
    kind: str = "text"
    """Is text, int, float, bool or list, or `any` if only the run can tell."""
    rank: int = ATOM
    samples: tuple[str, ...] = ()
    """Lists values that it is known to take, such as a parameter's default."""
    is_closed: bool = False
    """Is true if it can take no other values."""
    or_else: str = ""
    """Holds the start of a call that gives the same value, and takes a default for a missing one."""
    equals: Mapping[str, "Expr"] | None = None
    """Holds, for a status, the plain test for each of Argo's phases."""

    def at(self, rank: int) -> str:
        """Return the code as the operand of an operator of this rank."""
        return self.code if self.rank >= rank else f"({self.code})"


class Variable(NamedTuple):
    """Stands for a value that only a variable of the container has, such as a ConfigMap's."""

    name: str
    origin: str
    source: Any = None
    """Holds the `valueFrom` that sets it, unless the container has it already."""


Text = tuple[str | Expr | Variable, ...]
Lookup = Callable[[Sequence[str]], Text | None]
"""Gives the value of one of Argo's variables, or None if Argo has no variables of that kind."""

TRUE, FALSE, NULL = Expr("true", "bool"), Expr("false", "bool"), Expr("null", "any")


def joined(parts: Iterable[str | Expr | Variable]) -> Text:
    found: list[str | Expr | Variable] = []
    for part in parts:
        if isinstance(part, str) and found and isinstance(found[-1], str):
            found[-1] += part
        elif part != "":
            found.append(part)
    if sum(len(each if isinstance(each, str) else each[0]) for each in found) > 50 * MAX_CODE:
        raise Untranslatable("its value is too long")
    return tuple(found)


def constant(text: Text) -> str | None:
    literal = [part for part in text if isinstance(part, str)]
    return "".join(literal) if len(literal) == len(text) else None


def only_expr(text: Text) -> Expr | None:
    return text[0] if len(text) == 1 and isinstance(text[0], Expr) else None


def samples(text: Text) -> tuple[str, ...]:
    """Return texts that show which characters a value is known to hold."""
    found = [(p,) if isinstance(p, str) else p.samples for p in text if not isinstance(p, Variable)]
    return tuple(dict.fromkeys(each for part in found for each in part))


def escaped(literal: str) -> str:
    return literal.replace("${{", "${{ '${{' }}")


def render(text: Text) -> str:
    """Return a value for a key that takes expressions."""
    return "".join(
        escaped(part) if isinstance(part, str) else f"${{{{ {_expr(part).code} }}}}"
        for part in joined(text)
    )


def as_expr(text: Text) -> Expr:
    """Return an expression whose value is this text."""
    parts = [literal(p) if isinstance(p, str) else to_text(_expr(p)) for p in joined(text) or ("",)]
    if len(parts) == 1:
        return parts[0]
    return Expr(" + ".join(part.at(PRODUCT) for part in parts), "text", SUM, samples(text))


def _expr(part: Expr | Variable) -> Expr:
    if isinstance(part, Variable):
        raise Untranslatable(
            f"{part.origin} reaches only a container's command, variables and files: make it a parameter"
        )
    return part


def literal(value: Any) -> Expr:
    if isinstance(value, str):
        return Expr(repr(value), samples=(value,), is_closed=True)
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, list):
        return Expr(f"[{', '.join(literal(each).code for each in value)}]", "list")
    if isinstance(value, dict):
        pairs = (f"{key!r}: {literal(each).code}" for key, each in sorted(value.items()))
        return Expr(f"{{{', '.join(pairs)}}}", "list")
    kind = {int: "int", float: "float"}.get(type(value), "any")
    return Expr(code := json.dumps(value), kind, UNARY if code[0] == "-" else ATOM)


def literal_text(expr: Expr) -> str | None:
    """Return the text that an expression spells out, if it is nothing else."""
    return expr.samples[0] if expr.samples and expr.code == repr(expr.samples[0]) else None


def member(owner: str, name: str, *, hyphens: bool = True) -> str:
    """Return the code that reads a key. Only some of Leader's names may be followed by hyphens."""
    pattern = r"[A-Za-z_]\w*(-\w+)*" if hyphens else r"[A-Za-z_]\w*"
    if re.fullmatch(pattern, name, re.ASCII) and (hyphens or not keyword.iskeyword(name)):
        return f"{owner}.{name}"
    return f"{owner}[{name!r}]"


def call(name: str, *arguments: Expr, kind: str = "text") -> Expr:
    return Expr(f"{name}({', '.join(each.code for each in arguments)})", kind)


def method(owner: Expr, name: str, *arguments: Expr, kind: str = "text") -> Expr:
    return call(f"{owner.at(ATOM)}.{name}", *arguments, kind=kind)._replace(samples=owner.samples)


def to_text(expr: Expr) -> Expr:
    if expr.kind == "text":
        return expr
    return call("str", expr)._replace(samples=expr.samples, is_closed=expr.is_closed)


def to_json(expr: Expr) -> Expr:
    """Return a value's JSON as Go spells it."""
    return Expr(f"to_json({expr.code}, compact=true)", samples=('["a"]',))


def to_number(expr: Expr, kind: str) -> Expr:
    if expr.kind in (kind, "int"):
        return expr
    if re.fullmatch(r"-?[1-9][0-9]{0,17}|0", text := literal_text(expr) or ""):
        return literal(int(text))
    inner = re.fullmatch(r"str\((\w+)\)", expr.code)
    return call(kind, Expr(inner[1]) if inner else expr, kind=kind)


def binary(left: Expr, sign: str, right: Expr, rank: int, kind: str) -> Expr:
    code = f"{left.at(rank + (rank == COMPARISON))} {sign} {right.at(rank + 1)}"
    if len(code) > MAX_CODE:
        raise Untranslatable("its expression would be too long: simplify it")
    return Expr(code, kind, rank)


def compare(left: Expr, sign: str, right: Expr) -> Expr:
    if sign in ("==", "!="):
        for one, other in ((left, right), (right, left)):
            if (text := literal_text(other)) is None:
                continue
            if one.equals is not None:
                test = one.equals.get(text, FALSE)
                return test if sign == "==" else negated(test)
            if (own := literal_text(one)) is not None:
                return literal((own == text) == (sign == "=="))
    return binary(left, sign, right, COMPARISON, "bool")


def negated(test: Expr) -> Expr:
    if test.code in ("true", "false"):
        return literal(test.code == "false")
    if test.rank == COMPARISON and (plain := re.fullmatch(r"(\S+) ([=!])= (\S+)", test.code)):
        sign = "!=" if plain[2] == "=" else "=="
        return Expr(f"{plain[1]} {sign} {plain[3]}", "bool", COMPARISON)
    return Expr(f"not {test.at(ATOM)}", "bool", NOT)


def all_of(tests: Iterable[Expr]) -> Expr:
    return _combined(tests, "and", AND, neutral=TRUE, deciding=FALSE)


def any_of(tests: Iterable[Expr]) -> Expr:
    return _combined(tests, "or", OR, neutral=FALSE, deciding=TRUE)


def _combined(
    tests: Iterable[Expr], word: str, rank: int, *, neutral: Expr, deciding: Expr
) -> Expr:
    kept = {each.code: each for each in tests if each.code != neutral.code}
    if deciding.code in kept:
        return deciding
    if len(kept) < 2:
        return next(iter(kept.values()), neutral)
    if sum(map(len, kept)) > MAX_CODE:
        raise Untranslatable("its condition would be too long: simplify it")
    # Brackets around an `and` within an `or` are not needed, but people write them.
    parts = (each.code if each.rank == rank else each.at(NOT) for each in kept.values())
    return Expr(f" {word} ".join(parts), "bool", rank)


def choice(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    if test.code in ("true", "false"):
        return then if test.code == "true" else otherwise
    code = f"{then.at(OR)} if {test.at(OR)} else {otherwise.code}"
    kind = then.kind if then.kind == otherwise.kind else "any"
    is_closed = then.is_closed and otherwise.is_closed
    return Expr(code, kind, CHOICE, (*then.samples, *otherwise.samples), is_closed)


def with_default(text: Text, default: Text) -> Text:
    """Return a value that falls back on a default, if it is an output that may be missing."""
    if not (expr := only_expr(text)) or not expr.or_else:
        return text
    return (Expr(f"{expr.or_else}, {as_expr(default).code})", samples=samples(default)),)
