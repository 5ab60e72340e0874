"""Translates a call of a shared template into `uses`, and the template into a folder of its own.

In Argo, such a template runs with its caller's parameters, volumes and defaults. So it is translated
for each call, and calls for which it comes out the same share one folder.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from leader.argo.actions import locations
from leader.argo.expressions import values
from leader.argo.expressions.values import Expr, Text
from leader.argo.flows import arguments, inline, jobs
from leader.argo.flows.arguments import Arguments
from leader.argo.flows.calling import Call, Translate
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.model.workflow import Folder
from leader.argo.reading.catalog import Document, file_name, unused
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

# A job's folder gives these names a meaning.
_RESERVED = ("src", "env", "deps")


def path_of(owner: Document, template: str) -> str:
    return f"{owner.folder}/{unused(file_name(template), _RESERVED)}"


def is_shared(call: Call, scope: Scope) -> bool:
    owner, name, data = call.template
    if call.must_be_inline or not call.arguments.fit_with or owner.templates.get(name) is not data:
        return False
    is_repeated = call.template.is_group and owner.local_calls[name] > 1
    return is_repeated or (owner, name) in scope.workflow.catalog.referenced


def translate(call: Call, caller: Scope, translate_call: Translate) -> Body:
    workflow, (owner, name, data) = caller.workflow, call.template
    origin = f"the template {name} of the {owner.kind} {owner.name}"
    folder = Folder(path_of(owner, name), origin)
    inputs = Fields(data, workflow.report).child("inputs")
    passed = _Passed(folder, caller, {*inputs.by_name("parameters"), *inputs.by_name("artifacts")})
    scope = Scope(
        workflow,
        folder,
        caller.callers,
        reserved=frozenset(caller.needs),
        from_caller=passed.lookup,
    )
    given = passed.declare(inputs, call)
    wants_result = (owner, name) in workflow.catalog.with_result or call.wants_result
    inner = Call(call.template, name, given, wants_result and not call.template.is_group)
    body = jobs.at_the_top(inline.translate(inner, scope, translate_call), name)
    folder.keys = body.keys
    path = posixpath.relpath(
        f"/{workflow.add_library(folder, workflow.document.folder)}", f"/{caller.folder.path}"
    )
    keys: Keys = {
        "uses": path if path.startswith(".") else f"./{path}",
        "with": {key: values.render(value) for key, value in passed.values.items()},
        "pod": workflow.pod if caller.from_caller is None else {},
    }
    return replace(body, keys=keys)


class _Passed:
    """Collects a call's `with`, which also carries the workflow's variables that the library reads."""

    def __init__(self, folder: Folder, caller: Scope, inputs: set[str]) -> None:
        self.values: dict[str, Text] = {}
        self._folder = folder
        self._caller = caller
        self._inputs = inputs
        self._known: dict[tuple[str, ...], Text] = {}

    def declare(self, inputs: Fields, call: Call) -> Arguments:
        """Make a parameter of each input, and return the values that the template then gets."""
        caller, inside = self._caller, Arguments()
        declared = {
            "parameters": inputs.by_name("parameters"),
            "artifacts": inputs.by_name("artifacts"),
        }
        # A default that reads anything is worked out by the caller, so that the library needn't.
        outside = replace(
            caller, callers=(*caller.callers, call.template), inputs={}, artifacts={}, steps={}
        )
        own = Scope(caller.workflow, self._folder, from_caller=self.lookup)
        is_called = bool(caller.callers or call.arguments.parameters or call.arguments.artifacts)
        if is_called:
            arguments.bind(inputs, call.arguments, outside)
        for name, parameter in declared["parameters"].items():
            written = next(
                (parameter.text(key) for key in ("value", "default") if key in parameter), None
            )
            default = None if written is None or "{{" in written else (written,)
            value = outside.inputs.get(name, ())
            if not Arguments({name: value}).fit_with:
                continue
            jobs.declare(name, parameter, default, own)
            inside.parameters[name] = jobs.parameter(
                name, values.samples((*(default or ()), *value))
            )
            if is_called and (name in call.arguments.parameters or default is None):
                self.values[name] = value
        for name, artifact in declared["artifacts"].items():
            path = call.arguments.artifacts.get(name)
            if path or not any(key in artifact for key in locations.KINDS):
                inside.artifacts[name] = jobs.parameter(
                    key := jobs.declare_artifact(name, artifact, own)
                )
                self.values |= {key: path} if isinstance(path, tuple) else {}
        return inside

    def lookup(self, path: Sequence[str]) -> Text | None:
        if (key := tuple(path)) not in self._known:
            value = self._caller.lookup(path)
            if value is None or not any(isinstance(part, Expr) for part in value):
                return value
            if not Arguments({"": value}).fit_with:
                raise Untranslatable(
                    "`with` can't carry a value from a ConfigMap: make it a parameter"
                )
            is_taken = path[-1] in self._inputs or jobs.is_spelled_alike(path[-1], self._inputs)
            is_parameter = len(path) == 3 and path[1] == "parameters" and not is_taken
            name = unused(
                path[2] if is_parameter else f"workflow-{path[-1]}",
                {*self._inputs, *self._folder.params},
            )
            self._folder.params[name] = None
            self.values[name] = value
            self._known[key] = jobs.parameter(name, values.samples(value))
        return self._known[key]
