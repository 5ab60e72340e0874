"""Translates an action's input artifacts, and its output parameters and artifacts."""

from leader.argo.actions import locations
from leader.argo.actions.variables import Variables
from leader.argo.expressions import values
from leader.argo.model.scope import Raw, Remote, Scope
from leader.argo.model.steps import Body, Keys, Stored
from leader.argo.reading.catalog import file_name, unused
from leader.argo.reading.fields import Fields

_HOUSEKEEPING = {"artifactGC": "Leader removes a job's artifacts with the job, by `retention`"}


def add_inputs(
    body: Body, artifacts: dict[str, Fields], variables: Variables, scope: Scope
) -> list[Keys]:
    """Put each input artifact at its path, and return the actions that must fetch any first."""
    fetches = []
    for name, artifact in artifacts.items():
        source, is_optional = scope.artifacts.get(name), artifact.flag("optional")
        path, mode = scope.rendered(artifact, "path"), artifact.raw("mode")
        if mode is not None and type(mode) is not int:
            artifact.problem("mode", "must be a number, such as 0755")
        if not path or source is None:
            continue
        with artifact.translating("path"):
            if isinstance(source, Raw):
                _add_text(body, path, variables.word(source.text), artifact)
                continue
            if isinstance(source, Remote):
                step = unused(f"fetch-{file_name(name)}", scope.reserved)
                may_fail = {"allow-failure": True} if is_optional else {}
                fetches.append({"name": step, **source.keys(file_name(name)), **may_fail})
                source = (f"{step}/{file_name(name)}",)
            copy: Keys = {"from": values.render(source)}
            if is_optional:
                copy["optional"] = True
            if isinstance(mode, int):
                copy["mode"] = f"{mode & 0o777:03o}"
            body.keys.setdefault("copy", {})[path] = copy if len(copy) > 1 else copy["from"]
    return fetches


def _add_text(body: Body, path: str, text: str, artifact: Fields) -> None:
    mode = artifact.raw("mode")
    if isinstance(mode, int) and mode & 0o111 and not text.startswith("#!"):
        artifact.problem(
            "mode", "only a text that begins with #! is made executable: add that line"
        )
    if not path.startswith("/"):
        artifact.problem("path", "make it an absolute path")
    body.keys.setdefault("files", {})[path] = text


def add_outputs(
    body: Body, outputs: Fields, step: str, variables: Variables, scope: Scope
) -> list[Keys]:
    """Declare an action's outputs and artifacts, and return the actions that upload any of them."""
    for name, parameter in outputs.by_name("parameters").items():
        _add_parameter(body, name, parameter, variables, scope)
    uploads = []
    for name, artifact in outputs.by_name("artifacts").items():
        kept, path = file_name(name), scope.rendered(artifact, "path")
        if upload := locations.upload(artifact, kept, f"{step}/{kept}", scope):
            uploads.append({"name": f"upload-{kept}", **upload})
        source = {"path": path, "optional": True} if artifact.flag("optional") else path
        body.keys.setdefault("artifacts", {})[kept] = source
        body.artifacts[name] = Stored(kept)
        if "globalName" in artifact:
            body.global_artifacts[artifact.text("globalName")] = Stored(kept)
        artifact.finish("archive", "mode", "recurseMode", notes=_HOUSEKEEPING)
    outputs.finish()
    return uploads


def _add_parameter(
    body: Body, name: str, parameter: Fields, variables: Variables, scope: Scope
) -> None:
    origin = parameter.child("valueFrom")
    source: Keys = {"value": variables.word(scope.text(parameter, "value"))}
    if "path" in origin:
        source = {"file": scope.rendered(origin, "path")}
        if "default" in origin:
            source["default"] = scope.rendered(origin, "default")
    body.keys.setdefault("outputs", {})[name] = source
    declare(body, name, parameter, origin, scope)


def declare(body: Body, name: str, parameter: Fields, origin: Fields, scope: Scope) -> None:
    """Record that a step has an output, once its source has been read."""
    body.outputs[name] = (
        values.constant(scope.text(origin, "default")) if "default" in origin else None
    )
    if "globalName" in parameter:
        body.global_outputs[parameter.text("globalName")] = name
    origin.finish()
    parameter.finish("description", "enum", "default", "value")
