"""Translates the functions of expr, of Sprig and of Argo itself."""

import re
from collections.abc import Callable

from leader.argo.expressions import values
from leader.argo.expressions.values import ATOM, CHOICE, COMPARISON, Expr, call, literal, method
from leader.argo.report import Untranslatable

_GO_LAYOUT = {
    "2006": "%Y", "01": "%m", "02": "%d", "15": "%H", "04": "%M", "05": "%S", "06": "%y",
    "January": "%B", "Jan": "%b", "Monday": "%A", "Mon": "%a",
}  # fmt: skip
_PATH_STEP = re.compile(r"""\.([\w-]+)|\[(-?\d+)\]|\[['"]([^'"]*)['"]\]|(\[\*\])""")


def _written(expr: Expr, what: str) -> str:
    if (text := values.literal_text(expr)) is None:
        raise Untranslatable(f"{what} is translated only if it is written out")
    return text


def _from_json(text: Expr) -> Expr:
    return call("json", text, kind="any")


def _json_path(text: Expr, path: Expr) -> Expr:
    written = _written(path, "a JSONPath")
    rest = written.removeprefix("$")
    if _PATH_STEP.sub("", rest) or rest.count("[*]") > 1:
        raise Untranslatable(f"the JSONPath {written} is not translated: write a comprehension")
    code, listed = _from_json(text).code, ""
    for name, index, quoted, every in _PATH_STEP.findall(rest):
        if every:
            code, listed = "each", code
        else:
            code = f"{code}[{index}]" if index else f"{code}[{name or quoted!r}]"
    return Expr(f"[{code} for each in {listed}]", "list") if listed else Expr(code, "any")


def _date(layout: Expr, moment: Expr) -> Expr:
    pattern = "|".join(_GO_LAYOUT)
    written = _written(layout, "a date's layout")
    if re.search(r"\d|MST|PM", re.sub(pattern, "", written)):
        raise Untranslatable(f"the layout {written!r} is not translated: use date()")
    if moment.code != "job.slot":
        raise Untranslatable(
            "sprig.date is translated only for the workflow's own time: use date()"
        )
    form = re.sub(pattern, lambda match: _GO_LAYOUT[match[0]], written.replace("%", "%%"))
    return call("date", moment, literal(form))


def _text(expr: Expr) -> Expr:
    if expr.kind != "text":
        raise Untranslatable("this function is translated only for text")
    return expr


def _default(fallback: Expr, value: Expr) -> Expr:
    if value.or_else:
        value = Expr(f"{value.or_else}, '')")
    return values.choice(values.compare(_text(value), "!=", literal("")), value, fallback)


def _truncated(count: Expr, text: Expr) -> Expr:
    if not re.fullmatch(r"-?\d+", count.code):
        raise Untranslatable("sprig.trunc is translated only with a written length")
    bounds = f"{count.code}:" if count.code.startswith("-") else f":{count.code}"
    return Expr(f"{text.at(ATOM)}[{bounds}]")


def _find(pattern: Expr, text: Expr) -> Expr:
    whole = values.as_expr(("(", values.literal_text(pattern) or pattern, ")"))
    found = call("extract", text, whole)
    return values.choice(call("matches", text, pattern, kind="bool"), found, literal(""))


def _join(listed: Expr, separator: Expr) -> Expr:
    return method(separator, "join", Expr(f"str(each) for each in {listed.at(CHOICE + 1)}"))


def _method(name: str, kind: str = "text") -> Callable[..., Expr]:
    return lambda owner, *arguments: method(owner, name, *arguments, kind=kind)


def _piped(name: str, kind: str = "text") -> Callable[..., Expr]:
    """Return a Sprig function, which takes last what a method is called on."""
    return lambda first, *others: _method(name, kind)(
        *(first, *others)[-1:], *(first, *others)[:-1]
    )


def _contains(part: Expr, whole: Expr) -> Expr:
    return values.binary(part, "in", whole, COMPARISON, "bool")


def _of_all(name: str, kind: str) -> Callable[..., Expr]:
    return lambda *arguments: call(name, *arguments, kind=kind)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("asInt", "int", "sprig.int", "sprig.atoi"), lambda x: values.to_number(x, "int")),
    **dict.fromkeys(("asFloat", "float", "sprig.float64"), lambda x: values.to_number(x, "float")),
    **dict.fromkeys(("string", "sprig.toString"), values.to_text),
    **dict.fromkeys(("toJson", "toJSON", "sprig.toJson", "sprig.toRawJson"), values.to_json),
    **dict.fromkeys(("fromJSON", "sprig.fromJson", "sprig.mustFromJson"), _from_json),
    **dict.fromkeys(("trim", "sprig.trim"), _method("strip")),
    **dict.fromkeys(("lower", "sprig.lower"), _method("lower")),
    **dict.fromkeys(("upper", "sprig.upper"), _method("upper")),
    **dict.fromkeys(("first", "sprig.first"), lambda listed: Expr(f"{listed.at(ATOM)}[0]", "any")),
    **dict.fromkeys(("last", "sprig.last"), lambda listed: Expr(f"{listed.at(ATOM)}[-1]", "any")),
    **{name: _of_all(name, "any") for name in ("min", "max", "abs", "sum")},
    "len": _of_all("len", "int"),
    "jsonpath": _json_path,
    "trimPrefix": _method("removeprefix"),
    "trimSuffix": _method("removesuffix"),
    "hasPrefix": _method("startswith", "bool"),
    "hasSuffix": _method("endswith", "bool"),
    "replace": _method("replace"),
    "split": lambda text, separator: method(text, "split", separator, kind="list"),
    "join": lambda listed, separator=None: _join(listed, separator or literal("")),
    "sprig.trimAll": _piped("strip"),
    "sprig.trimPrefix": _piped("removeprefix"),
    "sprig.trimSuffix": _piped("removesuffix"),
    "sprig.hasPrefix": _piped("startswith", "bool"),
    "sprig.hasSuffix": _piped("endswith", "bool"),
    "sprig.replace": _piped("replace"),
    "sprig.splitList": _piped("split", "list"),
    "sprig.join": lambda separator, listed: _join(listed, separator),
    "sprig.contains": _contains,
    "sprig.has": _contains,
    "sprig.empty": lambda text: values.compare(_text(text), "==", literal("")),
    "sprig.default": _default,
    "sprig.ternary": lambda then, otherwise, test: values.choice(test, then, otherwise),
    "sprig.trunc": _truncated,
    "sprig.date": _date,
    "sprig.regexMatch": lambda pattern, text: call("matches", text, pattern, kind="bool"),
    "sprig.regexFind": _find,
}  # fmt: skip
# These take a list and a predicate, in which `#` is the member.
WITH_PREDICATE = {
    "map": ("[{body} for {name} in {listed}]", "list"),
    "filter": ("[{name} for {name} in {listed} if {body}]", "list"),
    "all": ("all({body} for {name} in {listed})", "bool"),
    "any": ("any({body} for {name} in {listed})", "bool"),
    "count": ("len([{name} for {name} in {listed} if {body}])", "int"),
}


def apply(name: str, arguments: list[Expr]) -> Expr:
    if name not in FUNCTIONS:
        raise Untranslatable(
            f"Leader's expressions have nothing like {name}(): compute it in an action"
        )
    try:
        return FUNCTIONS[name](*arguments)
    except TypeError:
        raise Untranslatable(f"{name}() doesn't take {len(arguments)} arguments") from None
