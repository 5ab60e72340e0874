"""Translates the outputs of a template with steps, and passes global outputs up through it."""

import re

from leader.argo.actions import data, locations
from leader.argo.expressions import tags, values
from leader.argo.expressions.values import Text
from leader.argo.model.scope import Global, Scope
from leader.argo.model.steps import Body, Ended, Stored
from leader.argo.reading.catalog import unused
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable


def publish(step: Ended, scope: Scope) -> None:
    """Let later steps read a step's global outputs. Of several with one name, the last that ran counts."""
    if step.is_fan_out:
        return
    for name, key in step.body.global_outputs.items():
        value: Text = (step.output(key),)
        if earlier := scope.globals.maps[0].get(("parameters", name)):
            value = values.with_default(value, values.with_default(earlier.value, ("",)))
        scope.globals["parameters", name] = Global(value, step.name, scope.needs)
    for name, stored in step.body.global_artifacts.items():
        scope.globals["artifacts", name] = Global(step.path_of(stored), step.name, scope.needs)


def add(body: Body, outputs: Fields, scope: Scope) -> None:
    for (kind, name), found in scope.globals.maps[0].items():
        if kind == "artifacts":
            body.global_artifacts[name] = _stored(body, name, found.value)
        else:
            taken = {*outputs.by_name("parameters"), *body.outputs}
            key = body.global_outputs[name] = unused(name, taken)
            _set(body, key, values.with_default(found.value, ("",)))
    for name, parameter in outputs.by_name("parameters").items():
        origin = parameter.child("valueFrom")
        _set(body, name, ())
        with parameter.translating("valueFrom" if origin else "value"):
            _set(body, name, _value(parameter, origin, scope))
        data.declare(body, name, parameter, origin, scope)
    for name, artifact in outputs.by_name("artifacts").items():
        source = locations.source_of(artifact, scope)
        body.artifacts[name] = Stored(name)
        with artifact.translating("from"):
            written = artifact.text("from") + artifact.text("fromExpression")
            if not isinstance(source, tuple) or re.search(
                r"(inputs|workflow\W+outputs)\W+artifacts", written
            ):
                raise Untranslatable(
                    "a group shows only its own steps' artifacts: read this at its source"
                )
            body.artifacts[name] = _stored(body, name, source)
        if "globalName" in artifact:
            body.global_artifacts[artifact.text("globalName")] = body.artifacts[name]
        artifact.finish("optional", "path")
    outputs.finish()


def _value(parameter: Fields, origin: Fields, scope: Scope) -> Text:
    if "expression" in origin:
        value = tags.of_expression(origin.text("expression"), scope.lookup)
    elif "parameter" in origin:
        value = scope.translate(origin.text("parameter"))
    else:
        value = scope.translate(parameter.text("value"))
    return (
        values.with_default(value, scope.text(origin, "default")) if "default" in origin else value
    )


def _set(body: Body, name: str, value: Text) -> None:
    body.keys.setdefault("outputs", {})[name] = values.render(value)
    body.outputs[name] = None


def _stored(body: Body, name: str, path: Text) -> Stored:
    if (known := values.constant(path)) is not None:
        return Stored(known)
    _set(body, key := unused(f"{name}-path", body.outputs), path)
    return Stored("", key)
