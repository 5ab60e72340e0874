"""Translates the artifacts that come from outside the job, or leave it, each into an action."""

import re

from leader.argo.actions import clients
from leader.argo.actions.clients import GCLOUD_IMAGE, GIT_IMAGE
from leader.argo.actions.images import helper_image
from leader.argo.actions.variables import Variables, variable_name
from leader.argo.expressions import tags, values
from leader.argo.model.scope import Artifact, Raw, Remote, Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.fields import Fields, Map, dig, merged, only
from leader.argo.report import Untranslatable

OTHER_STORES = ("azure", "oss", "hdfs", "artifactory", "plugin")
KINDS = ("raw", "http", "git", "s3", "gcs", *OTHER_STORES)
_NO_BUCKET = (
    "its bucket is in Argo's own configuration: add the ConfigMap of the artifact repository with "
    "--templates, or pass it on as an artifact"
)


def source_of(artifact: Fields, scope: Scope) -> Artifact | None:
    """Return where an argument or an input comes from, or None if it doesn't say."""
    artifact.raw("archive")
    for key in (key for key in ("from", "fromExpression", *KINDS) if key in artifact):
        with artifact.translating(key):
            return _source(artifact, key, scope)
        return ("unknown",)
    return None


def _source(artifact: Fields, key: str, scope: Scope) -> Artifact | None:
    if key == "raw":
        return Raw(scope.translate(artifact.child("raw").text("data")))
    if key not in ("from", "fromExpression"):
        return _remote(artifact, key, scope)
    found: Artifact | None
    written = artifact.text(key)
    if passed := re.fullmatch(r"\s*\{\{\s*inputs\.artifacts\.([\w-]+)\s*\}\}\s*", written):
        if passed[1] not in scope.artifacts:
            raise Untranslatable(f"the template has no input artifact {passed[1]!r}")
        found = scope.artifacts[passed[1]]
    elif key == "from":
        found = scope.translate(written.strip())
    else:
        found = tags.of_expression(written, scope.lookup)
    if "subPath" not in artifact or found is None:
        return found
    if not isinstance(found, tuple):
        raise Untranslatable("`subPath` is translated only for an earlier step's artifact")
    return values.joined((*found, "/", *scope.text(artifact, "subPath")))


def _remote(artifact: Fields, key: str, scope: Scope) -> Remote:
    if key in OTHER_STORES:
        raise Untranslatable(
            "Leader has no client for this store: fetch it in an action before this"
        )
    if dig(artifact.data, "archive", "zip") is not None:
        raise Untranslatable("a zip file is not unpacked: unpack it in the action")
    unpack = {} if dig(artifact.data, "archive", "none") is not None else {"unpack": True}
    location, variables = artifact.child(key), Variables(scope)
    if key == "git":
        return _by_client(clients.clone(location, variables, scope), GIT_IMAGE, variables, scope)
    if key == "gcs":
        location = _whole(location, key, scope)
        script = clients.gcs_get(location, variables, scope, unpack=bool(unpack))
        return _by_client(script, GCLOUD_IMAGE, variables, scope)
    if key == "http":
        request = _http(location, variables, scope)
        return Remote(lambda name: {
            "http": {**request, "to": name, **unpack}, **_settings(variables), "artifacts": [name],
        })  # fmt: skip
    address, store = _s3(location, variables, scope)
    return Remote(lambda name: {
        "s3": {"get": address, "to": name, **store, **unpack}, "requirements": ["boto3"],
        **_settings(variables), "artifacts": [name],
    })  # fmt: skip


def _by_client(script: str, image: str, variables: Variables, scope: Scope) -> Remote:
    return Remote(lambda name: {
        "image": helper_image(image, scope), "run": script.replace(clients.NAME, name),
        **_settings(variables), "artifacts": [name],
    })  # fmt: skip


def upload(artifact: Fields, name: str, path: str, scope: Scope) -> Keys | None:
    """Return the action that stores an output artifact where it says, if it names a place."""
    for key in (key for key in KINDS if key in artifact):
        with artifact.translating(key):
            if key not in ("s3", "gcs") or dig(artifact.data, "archive", "zip") is not None:
                raise Untranslatable(
                    "Leader can't store it there: upload it in an action after this"
                )
            if artifact.data.get("optional"):
                raise Untranslatable("an optional artifact is not uploaded: do that in the action")
            file = re.sub(r".*/", "", artifact.text("path").rstrip("/"))
            file = file if re.fullmatch(r"\w[\w.-]*", file) else name
            keys = _put(artifact, key, file, variables := Variables(scope), scope)
            return {**keys, "copy": {f"upload/{file}": path}, **_settings(variables)}
    return None


def _put(artifact: Fields, key: str, file: str, variables: Variables, scope: Scope) -> Keys:
    is_packed = dig(artifact.data, "archive", "none") is None
    if key == "gcs":
        location = _whole(artifact.child(key), key, scope)
        script = clients.gcs_put(location, variables, scope, file, pack=is_packed)
        return {"image": helper_image(GCLOUD_IMAGE, scope), "run": script}
    address, store = _s3(artifact.child(key), variables, scope)
    put = {"put": f"upload/{file}", "to": address, **store, **({"pack": True} if is_packed else {})}
    return {"s3": put, "requirements": ["boto3"]}


def _settings(variables: Variables) -> Keys:
    entries = variables.pod_entries()
    return {
        **variables.keys(),
        "pod": {"containers": [{"name": "main", "env": entries}]} if entries else {},
    }


def _s3(location: Fields, variables: Variables, scope: Scope) -> tuple[str, Keys]:
    location = _whole(location, "s3", scope)
    bucket, key, endpoint = (scope.text(location, each) for each in ("bucket", "key", "endpoint"))
    store: Keys = {}
    scheme = "http://" if location.flag("insecure") else "https://"
    if endpoint and endpoint != ("s3.amazonaws.com",):
        store["endpoint"] = variables.word((scheme, *endpoint))
    if "region" in location:
        store["region"] = variables.word(scope.text(location, "region"))
    logins = {
        "accessKeySecret": "AWS_ACCESS_KEY_ID",
        "secretKeySecret": "AWS_SECRET_ACCESS_KEY",
        "sessionTokenSecret": "AWS_SESSION_TOKEN",
    }
    for field in (field for field in logins if field in location):
        variables.secret(logins[field], location.child(field))
    location.finish("useSDKCreds", "keyFormat", "keyPrefix")
    return variables.word(("s3://", *bucket, "/", *key)), store


def _whole(location: Fields, kind: str, scope: Scope) -> Fields:
    """Return a location with its bucket. A key by itself is in the workflow's artifact repository."""
    if "bucket" in location:
        return location
    workflow = scope.workflow
    reference = workflow.spec.data.get("artifactRepositoryRef")
    store = dig(workflow.catalog.config_maps.artifact_repository(reference), kind)
    if not isinstance(store, Map) or "bucket" not in store:
        raise Untranslatable(_NO_BUCKET)
    return Fields(merged(store, only(location.data, "key")), location.report)


def _http(location: Fields, variables: Variables, scope: Scope) -> Keys:
    request: Keys = {"url": variables.word(scope.text(location, "url"))}
    if found := headers(location, variables, scope):
        request["headers"] = found
    location.finish()
    return request


def headers(request: Fields, variables: Variables, scope: Scope) -> dict[str, str]:
    found = {}
    for name, header in request.by_name("headers").items():
        value = scope.text(header, "value")
        if secret := header.child("valueFrom").child("secretKeyRef"):
            value = (variables.secret(f"HEADER_{variable_name(name)}", secret),)
        found[name] = variables.word(value)
        header.finish()
    return found
