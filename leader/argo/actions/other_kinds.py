"""Translates the templates that start no pod in Argo: `http` and `suspend`."""

import re

from leader.argo.actions import locations
from leader.argo.actions.variables import Variables
from leader.argo.expressions import values
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields, dig
from leader.argo.report import Untranslatable

_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def seconds(text: str) -> float:
    """Read one of Go's durations, or a number of seconds."""
    amount = r"([0-9]{1,12}(?:\.[0-9]+)?)(ms|h|m|s|$)"
    if not re.fullmatch(f"(?:{amount})+", text := text.strip()):
        raise Untranslatable(f"{text[:40]!r} is no duration")
    return sum(float(count) * _UNITS[unit or "s"] for count, unit in re.findall(amount, text))


def duration(fields: Fields, key: str, scope: Scope) -> str:
    """Return a duration in Leader's spelling."""
    with fields.translating(key):
        if (text := values.constant(value := scope.text(fields, key))) is None:
            return values.render(value)
        left, parts = seconds(text), []
        for unit in "hm":
            count, left = divmod(left, _UNITS[unit])
            parts += [f"{int(count)}{unit}"] * bool(count)
        return "".join(parts) + (f"{left:g}s" if left or not parts else "")
    return "1s"


def http(request: Fields, variables: Variables, scope: Scope) -> Keys:
    given: Keys = {
        key: variables.word(scope.text(request, key))
        for key in ("url", "method", "body")
        if key in request
    }
    with request.translating("headers"):
        if headers := locations.headers(request, variables, scope):
            given["headers"] = headers
    if condition := request.text("successCondition"):
        test = r"\s*response\.statusCode\s*==\s*([1-5][0-9][0-9])\s*"
        if re.fullmatch(rf"{test}(\|\|{test})*", condition):
            given["status"] = [int(code) for code in re.findall(test, condition)]
        else:
            request.problem(
                "successCondition",
                "only statuses can be listed: check the response in a later action",
            )
    keys: Keys = {"http": given.get("url", "") if len(given) == 1 else given}
    if "timeoutSeconds" in request:
        keys["timeout"] = duration(request, "timeoutSeconds", scope)
    request.finish()
    return keys


def suspend(pause: Fields, template: Fields, scope: Scope) -> Keys:
    if dig(template.data, "outputs", "parameters"):
        template.problem(
            "outputs",
            "an approval carries no values: use a parameter, or let a rejection stop the job",
        )
    if "duration" not in pause:
        return {"approval": "Continue?"}
    pause.note("duration", "the pause is a `sleep`, which `leader action mark-complete` ends early")
    with pause.translating("duration"):
        if (text := values.constant(value := scope.text(pause, "duration"))) is not None:
            return {"run": f"sleep {seconds(text):.10g}"}
        return {"command": ["sleep", values.render(value)]}
    return {"run": "false"}
