"""Evaluates the expressions that are known while a job loads: `params`, `config` and `job`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from leader.core.model.formatting import valid_text
from leader.core.templating.names import ENDING_NAMES
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import (
    DefinitionError,
    Diagnostics,
    SourceLocation,
    suggest,
)
from leader.definition.parsing.fields import Expressions, Key, Table
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Fields, Reader, Unresolved
from leader.expressions import evaluation, syntax
from leader.expressions.syntax import OPENING, Expression, ExpressionError, Reference

ROOTS = ("params", "config", "job")
RUN_TIME_KEYS = (
    "env, args, command, files, image, resources, pod, lock, when, for-each, until, approval, "
    "with and a group's outputs"
)


def unknown_name(name: str, items: Iterable[str] = ()) -> ExpressionError:
    if name == "trigger":
        return ExpressionError(
            "there is no `trigger` here: only the `params` under `on` have one, so pass the value "
            "through a parameter"
        )
    hint = suggest(name, [*syntax.ROOTS, *items])
    return ExpressionError(f"{name!r} is unknown: put text in quotes{hint}")


class Scope(Struct, frozen=True, kw_only=True):
    problems: Diagnostics
    params: Mapping[str, str] = {}
    typed_params: Mapping[str, Any] = {}
    """Holds the same values, as expressions see them."""
    unset: frozenset[str] = frozenset()
    """Names the parameters that have no value, since a job can be checked without them."""
    late: frozenset[str] = frozenset()
    """Names the parameters that get their values from `with` only at run time."""
    config: Mapping[str, Any] = {}
    job: Mapping[str, str] = {}
    item_names: set[str] = set()
    """Collects the names that `as` gives in this file, so that a message can tell them from a typo."""
    meter: evaluation.Meter = field(default_factory=lambda: evaluation.Meter(2 * evaluation.BUDGET))
    """Limits the expressions of the whole job."""

    @property
    def names(self) -> evaluation.Names:
        return {"params": self.typed_params, "config": self.config, "job": self.job}

    def knows(self, expression: Expression) -> bool:
        return not any(
            self._is_late(each) or _reads(each, self.unset) for each in expression.references
        )

    def is_late(self, node: Node) -> bool:
        """Tell whether a value reads anything that is known only at run time."""
        return any(self._is_late(reference) for _, reference in _references(node))

    def reads_late_params(self, node: Node) -> bool:
        return any(_reads(reference, self.late) for _, reference in _references(node))

    def check(self, reference: Reference) -> None:
        """Raise `ExpressionError` for a parameter or a field of the job that doesn't exist."""
        root, *path = reference
        if not path or root not in ("params", "job") or (root == "job" and path[0] in ENDING_NAMES):
            return
        known = list(self.job) if root == "job" else [*self.params, *self.unset, *self.late]
        if path[0] not in known:
            hint = suggest(path[0], known) or f"; there are: {', '.join(known[:10]) or 'none'}"
            raise ExpressionError(f"there is no {root}.{path[0]}{hint}")

    def check_late_default(self, node: Node) -> None:
        """Check a default that reads a late parameter. It may read nothing else that is late."""
        for place, reference in _references(node):
            try:
                self.check(reference)
                if reference[0] != "params":
                    self._refuse_if_late(reference)
            except ExpressionError as error:
                raise DefinitionError(place, str(error)) from None

    def error(self, place: SourceLocation, message: str) -> DefinitionError:
        """Return an error, or end the load if the budget is spent, as all later expressions would fail."""
        if self.meter.is_spent:
            self.problems.stop(place, message)
        return DefinitionError(place, message)

    def reader(self, table: Table) -> Reader:
        """Return a reader for a mapping with these keys."""
        by_key = {name: self._reader(key) for name, key in table.items()}

        def read(node: Node) -> Fields:
            return readers.fields(node, by_key, self.problems)

        return read

    def filled(self, node: Node) -> Node:
        """Return a node in which every expression is replaced by its value."""
        if not _has_expressions(node):
            return node
        if isinstance(node.value, list):
            return node.holding([self.filled(each) for each in node.value])
        if isinstance(node.value, dict):
            entries = {key: self.filled(each) for key, each in node.value.items()}
            return node.holding(entries)
        try:
            for expression in syntax.expressions_in([node.value]):
                self._require(expression)
            text = evaluation.render(node.value, self.names, self.meter)
        except ExpressionError as error:
            raise self.error(node.place, str(error)) from None
        if valid_text(text) != text:
            raise DefinitionError(node.place, "its value holds invalid Unicode")
        return Node(node.place, text, plain=node.plain and bool(text))

    def _require(self, expression: Expression) -> None:
        for reference in sorted(expression.references):
            self.check(reference)
            self._refuse_if_late(reference)
        if not self.knows(expression):
            raise Unresolved

    def _is_late(self, reference: Reference) -> bool:
        if reference[0] == "job":
            return len(reference) > 1 and reference[1] in ENDING_NAMES
        return reference[0] not in ROOTS or _reads(reference, self.late)

    def _refuse_if_late(self, reference: Reference) -> None:
        root = reference[0]
        if not self._is_late(reference):
            return
        if root not in syntax.ROOTS and root not in self.item_names:
            raise unknown_name(root)
        name = ".".join(reference[:2]) if root in ROOTS else root
        cause = ", which gets its value from `with` at run time" if root == "params" else ""
        raise ExpressionError(
            f"is settled when the job starts, so it can't use `{name}`{cause}: "
            f"only {RUN_TIME_KEYS} can"
        )

    def _reader(self, key: Key) -> Reader:
        def literal(node: Node) -> Any:
            if _has_expressions(node):
                raise DefinitionError(node.place, "can't hold an expression")
            return key.read(node)

        if key.expressions is Expressions.AT_LOAD:
            return lambda node: key.read(self.filled(node))
        return literal if key.expressions is Expressions.NEVER else key.read


def _reads(reference: Reference, params: frozenset[str]) -> bool:
    if not params or reference[0] != "params":
        return False
    return len(reference) == 1 or reference[1] in params


def _references(node: Node) -> Iterator[tuple[SourceLocation, Reference]]:
    if not isinstance(node.value, str):
        for child in node.value if isinstance(node.value, list) else node.value.values():
            yield from _references(child)
        return
    try:
        expressions = list(syntax.expressions_in([node.value]))
    except ExpressionError:  # it is reported when the value is read
        return
    yield from ((node.place, each) for one in expressions for each in sorted(one.references))


def _has_expressions(node: Node) -> bool:
    if isinstance(node.value, str):
        return OPENING in node.value
    return any(
        map(_has_expressions, node.value if isinstance(node.value, list) else node.value.values())
    )
