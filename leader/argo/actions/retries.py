"""Translates a `retryStrategy`."""

import re
from collections.abc import Sequence

from leader.argo.actions.other_kinds import duration, seconds
from leader.argo.expressions import expr, values
from leader.argo.expressions.values import Expr, Text
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable
from leader.expressions import evaluation, syntax

MAX_ATTEMPTS = 1000
_NOTES = {"affinity": "a later attempt may run on the same node"}


def translate(strategy: Fields | None, scope: Scope, *, is_group: bool) -> Keys:
    """Return a step's keys. Argo never starts a command again unless it has a strategy."""
    never: Keys = {} if is_group else {"rerun-if-lost": False}
    if strategy is None:
        return never
    codes = None
    with strategy.translating("expression"):
        codes = _exit_codes(strategy.text("expression"))
    attempts = _attempts(strategy, scope)
    only_errors = strategy.text("retryPolicy") in ("OnError", "OnTransientError")
    backoff = _backoff(strategy.child("backoff"), scope, is_group=is_group)
    strategy.finish(notes=_NOTES)
    if attempts == 1 or codes == []:
        return never
    if only_errors:
        strategy.note("retryPolicy", "Leader relaunches a pod that is lost or doesn't start")
        return {} if is_group or isinstance(attempts, str) else {"relaunches": attempts - 1}
    if codes and is_group:
        strategy.problem("expression", "a group has no exit code: put `retry-on` on its actions")
    return {
        "attempts": attempts,
        **backoff,
        **({"retry-on": codes} if codes and not is_group else {}),
    }


def _attempts(strategy: Fields, scope: Scope) -> int | str:
    if "limit" not in strategy:
        strategy.note("limit", f"with none, the step gets {MAX_ATTEMPTS} attempts")
        return MAX_ATTEMPTS
    with strategy.translating("limit"):
        if (text := values.constant(limit := scope.text(strategy, "limit"))) is None:
            return values.render((Expr(f"int({values.as_expr(limit).code}) + 1"),))
        if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
            raise Untranslatable("must be a whole number")
        return min(int(text) + 1, MAX_ATTEMPTS)
    return 1


def _backoff(backoff: Fields, scope: Scope, *, is_group: bool) -> Keys:
    keys: Keys = {}
    if "duration" in backoff:
        keys["backoff"] = first = duration(backoff, "duration", scope)
        if (factor := backoff.text("factor", "1")) in ("0", "1"):
            keys["max-backoff"] = first
        elif factor != "2":
            backoff.note("factor", "the pause between attempts doubles, whatever the factor was")
        if "cap" in backoff and "max-backoff" not in keys:
            keys["max-backoff"] = duration(backoff, "cap", scope)
        elif "max-backoff" not in keys and ("${{" in first or seconds(first) >= 60):
            keys["max-backoff"] = "24h"
    if "maxDuration" in backoff and is_group:
        backoff.note("maxDuration", "a group uses all of its attempts, however long they take")
    elif "maxDuration" in backoff:
        keys["retry-within"] = duration(backoff, "maxDuration", scope)
    backoff.finish("cap", "factor")
    return keys


def _exit_codes(source: str) -> list[int] | None:
    """Return the exit codes for which an expression allows a retry, or None for all of them."""

    def lookup(path: Sequence[str]) -> Text:
        if list(path) == ["lastRetry", "exitCode"]:
            return (Expr("item"),)
        if list(path) == ["lastRetry", "status"]:
            return ("Failed",)
        raise Untranslatable(
            f"`retry-on` knows only exit codes, and not {'.'.join(path)}: list those"
        )

    if not source.strip():
        return None
    try:
        test = syntax.parse(expr.translate(source, lookup).code)
        codes = [n for n in range(1, 256) if evaluation.evaluate(test, {"item": str(n)}) is True]
    except syntax.ExpressionError as error:
        raise Untranslatable(str(error)) from None
    return None if len(codes) == 255 else codes
