"""Translates a `resource` template into an action that runs `kubectl`."""

import re

from leader.argo.actions import commands, data
from leader.argo.actions.images import helper_image
from leader.argo.actions.variables import Variables
from leader.argo.expressions import values
from leader.argo.expressions.values import Text
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

KUBECTL_IMAGE = "registry.k8s.io/kubectl:v1.34.1"
# This one has Python and jq too.
WATCHING_IMAGE = "alpine/k8s:1.34.1"
_HOLE = "\0"
_VALUE = r"[\w.\0-]*"
_REQUIREMENT = re.compile(
    rf"\s*(\w[\w-]*(?:\.[\w-]+)*)\s*(?:(==?|!=|[<>])\s*({_VALUE})"
    rf"|\s(in|notin)\s*\((\s*{_VALUE}(?:\s*,\s*{_VALUE})*)\s*\))\s*(?:,|\Z)",
    re.ASCII,
)
_NO_OBJECT = "a job is no Kubernetes object"


def translate(template: Fields, variables: Variables, scope: Scope) -> Body:
    given, outputs = template.child("resource"), template.child("outputs")
    action, manifest = given.text("action"), given.text("manifest")
    argv = [action, *(["--ignore-not-found"] if action == "delete" else [])]
    keys: Keys = {}
    with given.translating("flags"):
        flags = [variables.word(scope.translate(flag)) for flag in given.texts("flags")]
        keys["args"] = flags
    with given.translating("manifest"):
        if manifest:
            text = scope.translate(manifest)
            keys |= commands.script_file(scope, variables, scope.callers[-1].name, ".yaml", text)
    options = ["--filename"] * ("file" in keys)
    if action == "patch":
        argv += ["--type", strategy := given.text("mergeStrategy", "strategic")]
        has_kind = re.search(r"""(?m)^(\{.*)?["']?kind["']?\s*:""", manifest)
        names_itself = strategy != "json" and (has_kind or not keys.get("args"))
        options = ["--patch-file", *options * bool(names_itself)]
    _report_ties_to_argo(given)
    body = Body(keys)
    # Argo neither watches an object that it has deleted, nor reads from it.
    watch = _conditions(given, variables, scope) if action != "delete" else {}
    reads = _outputs(body, outputs, variables, scope, is_deleted=action == "delete")
    given.finish("mergeStrategy", "successCondition", "failureCondition")
    argv += keys.pop("args", [])
    if not watch and not reads and len(options) < 2:
        keys |= {
            "command": ["kubectl", *argv, *options],
            "image": helper_image(KUBECTL_IMAGE, scope),
        }
        return body
    if "file" in keys:
        path = keys.pop("file") if "files" in keys else f"src/{keys.pop('file')}"
        argv += (word for option in options for word in (option, path))
    keys |= {
        "kubectl": {"command": argv, **watch, **({"outputs": reads} if reads else {})},
        "image": helper_image(WATCHING_IMAGE, scope),
    }
    return body


def _report_ties_to_argo(given: Fields) -> None:
    manifest, flags = given.text("manifest"), " ".join(given.texts("flags"))
    if given.flag("setOwnerReference"):
        given.problem("setOwnerReference", f"{_NO_OBJECT}: delete this under `finally`")
    # Kubernetes at once deletes an object whose owner doesn't exist.
    if "ownerReferences" in manifest and re.search(r"uid\W+workflow\.uid", manifest):
        given.problem(
            "manifest", f"{_NO_OBJECT}: remove the owner, and delete this under `finally`"
        )
    elif re.search(r"""(?m)^kind: *["']?(Cron)?Workflow""", manifest):
        given.note(
            "manifest", "this object needs Argo: to run the imported job instead, write `uses`"
        )
    if re.search(r"\b(wf|workflows?)[ /]\{\{\s*workflow\.name", flags):
        given.problem("flags", f"{_NO_OBJECT}: remove this step")


def _outputs(
    body: Body, outputs: Fields, variables: Variables, scope: Scope, *, is_deleted: bool
) -> Keys:
    """Declare the action's outputs, and return those that are read from the object."""
    reads: Keys = {}
    for name, parameter in outputs.by_name("parameters").items():
        origin = parameter.child("valueFrom")
        key = next((key for key in ("jsonPath", "jqFilter") if key in origin), "")
        if key and not is_deleted:
            query = variables.word(scope.text(origin, key))
            reads[name] = query if key == "jsonPath" else {"jq": query}
        else:
            origin.raw(key)
            value = scope.rendered(origin, "default") if key else scope.rendered(parameter, "value")
            body.keys.setdefault("outputs", {})[name] = {"value": value}
        data.declare(body, name, parameter, origin, scope)
    outputs.finish()
    return reads


def _conditions(given: Fields, variables: Variables, scope: Scope) -> Keys:
    found: Keys = {}
    for key, own in (("successCondition", "until"), ("failureCondition", "fail-if")):
        with given.translating(key):
            if listed := [*map(variables.word, _requirements(scope.translate(given.text(key))))]:
                found[own] = listed if len(listed) > 1 else listed[0]
    return found


def _requirements(selector: Text) -> list[Text]:
    """Split a label selector at the commas between its requirements."""
    holes = [part for part in selector if not isinstance(part, str)]
    text = "".join(
        part.replace(_HOLE, "?") if isinstance(part, str) else _HOLE for part in selector
    ).strip()
    found, position = [], 0
    while position < len(text):
        if not (match := _REQUIREMENT.match(text, position)):
            raise Untranslatable("only comparisons of a field are translated: use `kubectl wait`")
        if match[2] in ("<", ">") and not re.fullmatch(r"[0-9]+|\0", match[3]):
            raise Untranslatable(f"`{match[2]}` needs a whole number: correct it")
        position = match.end()
        pieces = re.split(f"({_HOLE})", match[0].removesuffix(",").strip())
        found.append(values.joined(holes.pop(0) if each == _HOLE else each for each in pieces))
    return found
