"""Translates a `resource` template into an action that runs `kubectl`."""

import re
import shlex
from collections.abc import Collection

from leader.argo.actions import commands, data
from leader.argo.actions.images import helper_image
from leader.argo.actions.variables import Variables, variable_name
from leader.argo.expressions import values
from leader.argo.expressions.values import Text
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Body, Keys
from leader.argo.reading.catalog import file_name, unused
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

KUBECTL_IMAGE = "registry.k8s.io/kubectl:v1.34.1"
# This one has a shell and jq too.
SCRIPT_IMAGE = "alpine/k8s:1.34.1"
_GET = "kubectl get --filename object.json --output"
_HOLE = "\0"
_VALUE = r"[\w.\0-]*"
_REQUIREMENT = re.compile(
    rf"\s*(\w[\w-]*(?:\.[\w-]+)*)\s*(?:(==?|!=|[<>])\s*({_VALUE})"
    rf"|\s(in|notin)\s*\((\s*{_VALUE}(?:\s*,\s*{_VALUE})*)\s*\))\s*(?:,|\Z)",
    re.ASCII,
)
_NO_OBJECT = "a job is no Kubernetes object"
_ONE_TRY = "a request that fails while the object is watched fails the attempt"


def translate(template: Fields, variables: Variables, scope: Scope) -> Body:
    given, outputs = template.child("resource"), template.child("outputs")
    action, manifest = given.text("action"), given.text("manifest")
    argv = ["kubectl", action, *(["--ignore-not-found"] if action == "delete" else [])]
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
    watch = _watch(given, variables, scope) if action != "delete" else []
    reads = _outputs(body, outputs, scope, is_deleted=action == "delete")
    given.finish("mergeStrategy", "successCondition", "failureCondition")
    flags = keys.pop("args", [])
    if not watch and not reads and len(options) < 2:
        keys |= {"command": [*argv, *flags, *options], "image": helper_image(KUBECTL_IMAGE, scope)}
        return body
    if "file" in keys:
        path = keys.pop("file") if "files" in keys else f"src/{keys.pop('file')}"
        argv += (word for option in options for word in (option, path))
    first = shlex.join(argv) + ' "$@"' * bool(flags) + " --output json > object.json"
    keys |= {
        "run": "\n".join([first, *watch, *reads]) + "\n",
        "args": flags,
        "image": helper_image(SCRIPT_IMAGE, scope),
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


def _outputs(body: Body, outputs: Fields, scope: Scope, *, is_deleted: bool) -> list[str]:
    """Declare the action's outputs, and return the commands that write their files."""
    lines: list[str] = []
    for name, parameter in outputs.by_name("parameters").items():
        origin = parameter.child("valueFrom")
        key = next((key for key in ("jsonPath", "jqFilter") if key in origin), "")
        source = {"value": scope.rendered(parameter, "value")}
        if key and is_deleted:
            origin.raw(key)
            source = {"value": scope.rendered(origin, "default")}
        elif key:
            source = {"file": unused(f"{file_name(name)}.out", " ".join(lines).split())}
            if (query := values.constant(scope.text(origin, key))) is None or "${{" in query:
                origin.problem(key, "a value in it is not translated: pass that through `env`")
            elif key == "jsonPath":
                lines.append(f"{_GET} {shlex.quote(f'jsonpath={query}')} > {source['file']}")
            else:
                lines.append(
                    f"{_GET} json | jq -r -c --sort-keys {shlex.quote(query)} > {source['file']}"
                )
        body.keys.setdefault("outputs", {})[name] = source
        data.declare(body, name, parameter, origin, scope)
    outputs.finish()
    return lines


def _watch(given: Fields, variables: Variables, scope: Scope) -> list[str]:
    """Return a loop that ends when all of the success conditions hold, or one of the failure ones."""
    fields: dict[str, str] = {}
    tests: dict[str, list[str]] = {"successCondition": [], "failureCondition": []}
    # The failure's fields are read last, so that they are never older than those of the success.
    for key in tests:
        with given.translating(key):
            tests[key] = _tests(scope.translate(given.text(key)), fields, variables)
    success, failure = tests.values()
    if not success and not failure:
        return []
    lines = [f"{name}=$({_GET} 'jsonpath={{{path}}}')" for path, name in fields.items()]
    if failure:
        lines += [
            f"if {_joined(failure, '||')}; then",
            f"  {_GET} yaml",
            "  echo 'the object meets the failure condition' >&2",
            "  exit 1",
            "fi",
        ]
    if not success:
        return lines
    given.note("successCondition", _ONE_TRY)
    lines += [f"if {_joined(success, '&&')}; then break; fi", "sleep 5"]
    return ["while true; do", *(f"  {line}" for line in lines), "done"]


def _joined(tests: list[str], sign: str) -> str:
    other = "] || [" if sign == "&&" else "] && ["
    return f" {sign} ".join(f"{{ {t}; }}" if other in t and len(tests) > 1 else t for t in tests)


def _tests(condition: Text, fields: dict[str, str], variables: Variables) -> list[str]:
    """Return a shell test for each requirement of a label selector, and add its path to `fields`."""
    holes = [part for part in condition if not isinstance(part, str)]
    text = "".join(
        p.replace(_HOLE, "?") if isinstance(p, str) else _HOLE for p in condition
    ).strip()

    def word(value: str) -> str:
        if _HOLE not in value:
            return shlex.quote(value)
        pieces = re.split(f"({_HOLE})", value)
        name = _unused_variable("WANTED", variables.env)
        variables.set(name, values.joined(holes.pop(0) if p == _HOLE else p for p in pieces))
        return f'"${name}"'

    found, position = [], 0
    while position < len(text):
        if not (match := _REQUIREMENT.match(text, position)):
            raise Untranslatable("only comparisons of a field are translated: use `kubectl wait`")
        position, sign = match.end(), match[2] or match[4]
        path = re.sub(r"\.([0-9]+)(?=\.|$)", r"[\1]", f".{match[1]}")
        stem = "_".join(("object", variable_name(match[1].rpartition(".")[2]).lower()))
        field = '"$' + fields.setdefault(path, _unused_variable(stem, fields.values())) + '"'
        wanted = [word(each.strip()) for each in (match[3] or match[5] or "").split(",")]
        if sign in "<>":
            if not re.fullmatch(r"[0-9]+|\0", match[3]):
                raise Untranslatable(f"`{sign}` needs a whole number: correct it")
            found.append(
                f"[ -n {field} ] && [ {field} {'-gt' if sign == '>' else '-lt'} {wanted[0]} ]"
            )
        elif sign in ("!=", "notin"):
            found.append(" && ".join(f"[ {field} != {each} ]" for each in wanted))
        else:
            found.append(" || ".join(f"[ {field} = {each} ]" for each in wanted))
    return found


def _unused_variable(name: str, taken: Collection[str]) -> str:
    return unused(name, {each.replace(f"{name}_", f"{name}-") for each in taken}).replace("-", "_")
