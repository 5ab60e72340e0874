"""Says which of Python's syntax an expression may use, and which functions it may call."""

import ast

from leader.expressions.errors import ExpressionError, TooCostly

MAX_DEPTH = 32

CONSTANTS = {"true": True, "false": False, "null": None}
FUNCTIONS = (
    "int", "float", "str", "len", "date", "json", "to_json", "range", "abs", "round", "min", "max",
    "sum", "sorted", "zip", "enumerate", "any", "all", "matches", "extract", "url_encode",
)  # fmt: skip
METHODS = (
    "split", "splitlines", "startswith", "endswith", "lower", "upper", "strip", "removeprefix",
    "removesuffix", "replace", "join", "matches", "extract", "index", "count", "get", "keys",
    "values", "items",
)  # fmt: skip

_ALLOWED = (
    ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, ast.Add, ast.Sub,
    ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE,
    ast.Gt, ast.GtE, ast.In, ast.NotIn, ast.IfExp, ast.Call, ast.keyword, ast.Subscript, ast.Slice,
    ast.Attribute, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Load, ast.Store, ast.Dict,
    ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.comprehension,
)  # fmt: skip


def check(node: ast.AST, depth: int = 1, *, is_argument: bool = False) -> None:
    """Raise `ExpressionError` if a tree holds anything that an expression may not."""
    if depth > MAX_DEPTH:
        raise TooCostly(f"an expression is nested deeper than the limit of {MAX_DEPTH}")
    children, arguments = list(ast.iter_child_nodes(node)), []
    if isinstance(node, ast.Call):
        _check_callee(node.func)
        arguments = node.args
        children = [*node.args, *node.keywords, *ast.iter_child_nodes(node.func)]
    for child in children:
        check(child, depth + 1, is_argument=child in arguments)
    if isinstance(node, ast.comprehension):
        _check_target(node.target)
    if isinstance(node, ast.GeneratorExp) and not is_argument:
        raise ExpressionError(f"`{_shown(node)}` is no list: put it in [ ] instead of ( )")
    # An operator can't be shown on its own, so the node that holds it is refused.
    is_allowed = all(isinstance(each, _ALLOWED) for each in (node, *children))
    if _is_odd(node) or (not is_allowed and hasattr(node, "lineno")):
        raise ExpressionError(f"`{_shown(node)}` can't be used in an expression")


def _is_odd(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value=value):
            return not isinstance(value, str | int | float | None)
        case ast.Dict(keys=keys):
            return None in keys  # as in {**other}
        case ast.keyword(arg=None) | ast.comprehension(is_async=1):
            return True
    return False


def _check_callee(callee: ast.expr) -> None:
    if isinstance(callee, ast.Attribute):
        if callee.attr not in METHODS:
            raise ExpressionError(
                f"text has no {callee.attr}(), nor has a list or a mapping. "
                f"The methods are: {', '.join(METHODS)}"
            )
    elif not isinstance(callee, ast.Name) or callee.id not in FUNCTIONS:
        raise ExpressionError(
            f"there is no function {_shown(callee)}, only: {', '.join(FUNCTIONS)}"
        )


def _check_target(target: ast.expr) -> None:
    if isinstance(target, ast.Tuple | ast.List):
        for each in target.elts:
            _check_target(each)
    elif not isinstance(target, ast.Name) or target.id in CONSTANTS:
        raise ExpressionError(f"`{_shown(target)}` can't be a variable of `for`: choose a name")


def _shown(node: ast.AST) -> str:
    return ast.unparse(node).strip()[:80]
