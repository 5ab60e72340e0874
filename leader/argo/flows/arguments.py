"""Reads the arguments of a call, and binds them to the inputs of its template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from leader.argo.actions import locations
from leader.argo.actions.variables import variable_name
from leader.argo.expressions import values
from leader.argo.expressions.values import Text, Variable
from leader.argo.model.scope import Artifact, Remote, Scope
from leader.argo.reading.catalog import Template, maps_in
from leader.argo.reading.fields import Fields, dig, scalar_text
from leader.argo.report import Untranslatable

_STEP_IN_CODE = re.compile(r"""actions(?:\.([\w-]+)|\[\\?'([^'\\]+))""")


@dataclass
class Arguments:
    parameters: dict[str, Text] = field(default_factory=dict)
    artifacts: dict[str, Artifact | None] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """Return a text that holds all of their expressions."""
        fetched = [each.keys("") for each in self.artifacts.values() if isinstance(each, Remote)]
        return repr([self.parameters, self.artifacts, fetched])

    @property
    def steps(self) -> set[str]:
        return {plain or quoted for plain, quoted in _STEP_IN_CODE.findall(self.code)}

    @property
    def fit_with(self) -> bool:
        """Tell whether `with` can carry all of them."""
        parts = (part for text in self.parameters.values() for part in text)
        are_paths = all(each is None or isinstance(each, tuple) for each in self.artifacts.values())
        return are_paths and not any(isinstance(part, Variable) for part in parts)


def read(given: Fields, template: Template, scope: Scope) -> Arguments:
    """Return the arguments for a template's inputs. As in Argo, any others have no effect."""
    found = Arguments()
    for name, parameter in _for_inputs(given, "parameters", template).items():
        if (value := value_of(parameter, scope, ("value", "valueFrom"))) is not None:
            found.parameters[name] = value
        parameter.finish("description", "enum", "default", "globalName")
    found.artifacts = read_artifacts(_for_inputs(given, "artifacts", template), scope)
    given.finish()
    return found


def _for_inputs(given: Fields, kind: str, template: Template) -> dict[str, Fields]:
    inputs = {scalar_text(each.get("name")) for each in maps_in(dig(template.data, "inputs", kind))}
    return {name: each for name, each in given.by_name(kind).items() if name in inputs}


def read_artifacts(given: dict[str, Fields], scope: Scope) -> dict[str, Artifact | None]:
    found = {}
    for name, artifact in given.items():
        found[name] = locations.source_of(artifact, scope)
        artifact.finish("path", "optional", "mode", "recurseMode")
    return found


def value_of(parameter: Fields, scope: Scope, keys: Sequence[str]) -> Text | None:
    """Return a parameter's value from the first of these fields that it has."""
    for key in keys:
        parameter.raw(key)
    itself = "{{inputs.parameters." + parameter.text("name") + "}}"
    for key in (key for key in keys if key in parameter):
        if "default" in keys and parameter.text(key).replace(" ", "") == itself:
            continue
        if key != "valueFrom":
            return scope.text(parameter, key)
        with parameter.translating(key):
            return _from_source(parameter.text("name"), parameter.child(key), scope)
        return ()
    return None


def _from_source(name: str, source: Fields, scope: Scope) -> Text:
    if "parameter" in source:
        return scope.text(source, "parameter")
    if not (reference := source.child("configMapKeyRef")):
        raise Untranslatable("only a ConfigMap is translated as a source: give it a `value`")
    if "default" in source:
        raise Untranslatable("a value from a ConfigMap can't have a default: give it a `value`")
    where = {key: scope.rendered(reference, key) for key in ("name", "key")}
    origin = f"a value from the ConfigMap {where['name']}"
    return (Variable(f"CONFIG_{variable_name(name)}", origin, {"configMapKeyRef": where}),)


def bind(inputs: Fields, given: Arguments, scope: Scope) -> dict[str, Fields]:
    """Give a template's scope its inputs, and return the fields of its input artifacts."""
    declared = inputs.by_name("parameters")
    scope.inputs.update(
        {name: given.parameters[name] for name in declared if name in given.parameters}
    )
    # A default may read another input, so those that do come last.
    for name, parameter in sorted(declared.items(), key=lambda each: "inputs" in str(each[1].data)):
        value = given.parameters.get(name)
        may_be_missing = value is not None and (expr := values.only_expr(value)) and expr.or_else
        default = None
        if value is None or may_be_missing:
            default = value_of(parameter, scope, ("value", "valueFrom", "default"))
        if default is not None:
            scope.inputs[name] = default if value is None else values.with_default(value, default)
        elif value is None:
            parameter.problem("name", f"no value is given for the input {name}: give it one")
            scope.inputs[name] = ()
        parameter.finish("description", "enum", "value", "valueFrom", "default", "globalName")
    scope.inputs = {name: scope.inputs[name] for name in declared}
    artifacts = inputs.by_name("artifacts")
    for name, artifact in artifacts.items():
        is_given = name in given.artifacts
        scope.artifacts[name] = (
            given.artifacts[name] if is_given else locations.source_of(artifact, scope)
        )
        if scope.artifacts[name] is None and not artifact.flag("optional") and not is_given:
            artifact.problem(
                "name", f"nothing is given for the input artifact {name}: add it to `copy`"
            )
        artifact.finish(
            "path", "optional", "mode", "recurseMode", "archive", *locations.KINDS, "from"
        )
    inputs.finish()
    return artifacts
