"""Turns a template into the top of a job: its inputs into parameters, and its steps into the flow."""

from collections.abc import Iterable
from typing import Any

from leader.argo.actions import locations
from leader.argo.actions.variables import variable_name
from leader.argo.expressions import values
from leader.argo.expressions.values import Expr, Text
from leader.argo.flows import arguments
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.reading.catalog import unused
from leader.argo.reading.fields import Fields

_AT_THE_TOP = {"flow", "outputs", "fail-fast", "todo"}


def parameter(name: str, known: tuple[str, ...] = ()) -> Text:
    return (Expr(values.member("params", name), samples=known),)


def is_spelled_alike(name: str, others: Iterable[str]) -> bool:
    """Tell whether a parameter would have another's variable, as `a-b` and `a_b` do."""
    return any(each != name and variable_name(each) == variable_name(name) for each in others)


def declare(name: str, declared: Fields, default: Text | None, scope: Scope) -> Text:
    """Add a parameter to the scope's folder, and return the value by which it is read."""
    keys: Keys = {}
    with declared.translating("value"):
        keys |= {} if default is None else {"default": values.render(default)}
    choices = declared.texts("enum")
    # Argo only offers these in its form, and takes any other value too.
    if choices and keys.get("default", choices[0]) in choices and not scope.from_caller:
        keys["choices"] = choices
    if description := " ".join(declared.text("description").split()):
        keys["help"] = description
    written: Any = keys["default"] if list(keys) == ["default"] else keys or None
    scope.folder.params[name] = written
    return parameter(name, (*values.samples(default or ()), *choices))


def declare_artifact(name: str, declared: Fields, scope: Scope) -> str:
    """Add a parameter for the path of an input artifact, and return its name."""
    own = unused(name, scope.folder.params)
    default = {"default": ""} if declared.flag("optional") else {}
    scope.folder.params[own] = {**default, "help": "The path of an artifact, below $LEADER_INPUTS."}
    return own


def declare_inputs(inputs: Fields, given: arguments.Arguments, scope: Scope) -> None:
    """Make a parameter of each input of the entry point that the workflow's arguments lack."""
    for name, declared in inputs.by_name("parameters").items():
        if name not in given.parameters:
            default = arguments.value_of(declared, scope, ("value", "valueFrom", "default"))
            if default is not None and is_spelled_alike(name, scope.workflow.params):
                scope.inputs[name] = default
            elif arguments.Arguments({name: default or ()}).fit_with:
                value = scope.workflow.params.get(name) or declare(name, declared, default, scope)
                given.parameters[name] = scope.inputs[name] = scope.workflow.params[name] = value
    for name, declared in inputs.by_name("artifacts").items():
        if name not in given.artifacts and not any(key in declared for key in locations.KINDS):
            declared.note(
                "name", f"only a job that `uses` this one can give it the artifact {name}"
            )
            given.artifacts[name] = parameter(declare_artifact(name, declared, scope))


def at_the_top(body: Body, name: str) -> Body:
    """Return a group whose keys can stand at the top of maki.yml."""
    is_flat = (
        "flow" in body.keys and {key for key, value in body.keys.items() if value} <= _AT_THE_TOP
    )
    return body if is_flat else body.in_group(name)
