"""Translates the artifacts that come from outside the job, or leave it, each into an action."""

import re
import shlex

from leader.argo.actions.images import bare_name
from leader.argo.actions.variables import Variables, variable_name
from leader.argo.expressions import tags, values
from leader.argo.model.scope import Artifact, Raw, Remote, Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import dig
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

GIT_IMAGE = "alpine/git:2.49.1"
OTHER_STORES = ("gcs", "azure", "oss", "hdfs", "artifactory", "plugin")
KINDS = ("raw", "http", "git", "s3", *OTHER_STORES)
_LOGIN = (
    "-c credential.helper="
    """'!f() { echo "username=$GIT_USERNAME"; echo "password=$GIT_PASSWORD"; }; f'"""
)
_NO_BUCKET = (
    "its bucket is in Argo's own configuration: add `bucket` and `endpoint`, "
    "or pass it on as an artifact"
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
        script, image = (
            _clone(location, variables, scope),
            scope.workflow.images.get(bare_name(GIT_IMAGE), GIT_IMAGE),
        )
        return Remote(lambda name: {
            "image": image, "run": script.replace("\0", name), **_settings(variables), "artifacts": [name],
        })  # fmt: skip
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


def upload(artifact: Fields, name: str, path: str, scope: Scope) -> Keys | None:
    """Return the action that stores an output artifact where it says, if it names a place."""
    is_packed = dig(artifact.data, "archive", "none") is None
    for key in (key for key in KINDS if key in artifact):
        with artifact.translating(key):
            if key != "s3" or dig(artifact.data, "archive", "zip") is not None:
                raise Untranslatable(
                    "Leader can't store it there: upload it in an action after this"
                )
            if artifact.data.get("optional"):
                raise Untranslatable("an optional artifact is not uploaded: do that in the action")
            address, store = _s3(artifact.child(key), variables := Variables(scope), scope)
            file = re.sub(r".*/", "", artifact.text("path").rstrip("/"))
            file = file if re.fullmatch(r"\w[\w.-]*", file) else name
            put = {
                "put": f"upload/{file}",
                "to": address,
                **store,
                **({"pack": True} if is_packed else {}),
            }
            return {
                "s3": put,
                "requirements": ["boto3"],
                "copy": {put["put"]: path},
                **_settings(variables),
            }
    return None


def _settings(variables: Variables) -> Keys:
    entries = variables.pod_entries()
    return {
        **variables.keys(),
        "pod": {"containers": [{"name": "main", "env": entries}]} if entries else {},
    }


def _s3(location: Fields, variables: Variables, scope: Scope) -> tuple[str, Keys]:
    if "bucket" not in location:
        raise Untranslatable(_NO_BUCKET)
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
    location.finish("useSDKCreds")
    return variables.word(("s3://", *bucket, "/", *key)), store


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


def _clone(location: Fields, variables: Variables, scope: Scope) -> str:
    """Return the commands that check a repository out, with NUL in place of the folder's name."""

    def word(key: str) -> str:
        if (text := values.constant(value := scope.text(location, key))) is not None:
            return shlex.quote(text.replace("\0", ""))
        variables.set(key.upper(), value)
        return f'"${key.upper()}"'

    clone = ["git clone"]
    if "usernameSecret" in location or "passwordSecret" in location:
        for field, name in (("usernameSecret", "GIT_USERNAME"), ("passwordSecret", "GIT_PASSWORD")):
            if field in location:
                variables.secret(name, location.child(field))
        clone.append(_LOGIN)
    if "depth" in location:
        clone += ["--depth", word("depth"), "--no-single-branch"]
    if location.flag("singleBranch"):
        clone += ["--single-branch", "--branch", word("branch")]
    lines = [" ".join([*clone, word("repo"), "\0"])]
    lines += (
        f"git -C \0 fetch origin {shlex.quote(each)}"
        for each in location.texts("fetch")
        if "{{" not in each
    )
    if "{{" in location.text("fetch"):
        location.problem("fetch", "a value in it is not translated: write the `git fetch` by hand")
    if "revision" in location:
        lines.append(f"git -C \0 checkout {word('revision')}")
    if not location.flag("disableSubmodules"):
        lines.append("git -C \0 submodule update --init --recursive")
    location.finish("branch", "insecureIgnoreHostKey")
    return "\n".join(lines) + "\n"
