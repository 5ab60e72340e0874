"""Parses `depends`, which is a formula over the phases that other tasks end in."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from leader.argo.expressions import values
from leader.argo.expressions.tokens import Tokens
from leader.argo.expressions.values import Expr
from leader.argo.report import Untranslatable

SUCCEEDED, FAILED, SKIPPED, OMITTED = "Succeeded", "Failed", "Skipped", "Omitted"
ANY_SUCCEEDED, ALL_FAILED = "AnySucceeded", "AllFailed"
RESULTS = (SUCCEEDED, FAILED, SKIPPED, OMITTED, "Errored", "Daemoned", ANY_SUCCEEDED, ALL_FAILED)


class Test(NamedTuple):
    """Holds if a task has one of these results."""

    task: str
    results: frozenset[str]


class Operation(NamedTuple):
    sign: str
    operands: tuple["Test | Operation", ...]


Formula = Test | Operation


def plain(task: str, *, continues: bool = False) -> Test:
    """Return what a task's name means by itself. `continues` is its `continueOn.failed`."""
    return Test(task, frozenset((SUCCEEDED, SKIPPED, *[FAILED] * continues)))


def parse(text: str, plain_test: Callable[[str], Test]) -> Formula:
    tokens = Tokens(r"[\w.-]+|&&|\|\|", text)

    def joined(sign: str, operand: Callable[[], Formula]) -> Formula:
        found = [operand()]
        while tokens.take(sign):
            found.append(operand())
        return Operation(sign, tuple(_merged(found) if sign == "||" else found))

    def either() -> Formula:
        return joined("||", lambda: joined("&&", single))

    def single() -> Formula:
        with tokens:
            if tokens.take("!"):
                return Operation("!", (single(),))
            if tokens.take("("):
                inner = either()
                tokens.expect(")")
                return inner
        task, _, result = tokens.next().partition(".")
        if result and result not in RESULTS:
            raise Untranslatable(f"{result!r} is no result of a task")
        return Test(task, frozenset([result])) if result else plain_test(task)

    found = either()
    tokens.finish()
    return found


def _merged(operands: list[Formula]) -> list[Formula]:
    """Return alternatives with all the tests of one task as one test."""
    results: dict[str, frozenset[str]] = {}
    others: list[Formula] = []
    for written in operands:
        each = written
        while isinstance(each, Operation) and each.sign != "!" and len(each.operands) == 1:
            each = each.operands[0]
        if isinstance(each, Test):
            results[each.task] = results.get(each.task, frozenset()) | each.results
        else:
            others.append(each)
    return [*(Test(*each) for each in results.items()), *others]


def tests_in(formula: Formula) -> Iterator[Test]:
    if isinstance(formula, Test):
        yield formula
    else:
        for operand in formula.operands:
            yield from tests_in(operand)


def can_be(wanted: bool, formula: Formula, phases: Mapping[str, Collection[str]]) -> bool:
    """Tell whether a formula may have a value, if the listed tasks end in one of those phases."""
    if isinstance(formula, Test):
        if formula.task not in phases:
            return True
        maybe = {ANY_SUCCEEDED, ALL_FAILED} & formula.results
        return any(
            (phase in formula.results) == wanted or (bool(maybe) and phase in (SUCCEEDED, FAILED))
            for phase in phases[formula.task]
        )
    if formula.sign == "!":
        return can_be(not wanted, formula.operands[0], phases)
    each = (can_be(wanted, operand, phases) for operand in formula.operands)
    return all(each) if (formula.sign == "&&") == wanted else any(each)


def to_expr(formula: Formula, translate: Callable[[Test], Expr]) -> Expr:
    if isinstance(formula, Test):
        return translate(formula)
    operands = [to_expr(each, translate) for each in formula.operands]
    if formula.sign == "!":
        return values.negated(operands[0])
    return values.all_of(operands) if formula.sign == "&&" else values.any_of(operands)
