"""Writes the commands that move an artifact with a store's own client: git's, or Google's."""

import shlex

from leader.argo.actions.variables import Variables
from leader.argo.expressions import values
from leader.argo.expressions.values import Text
from leader.argo.model.scope import Scope
from leader.argo.reading.fields import Fields

GIT_IMAGE = "alpine/git:2.49.1"
GCLOUD_IMAGE = "gcr.io/google.com/cloudsdktool/google-cloud-cli:stable"
NAME = "\0"
"""Stands in the commands for the name under which the artifact is kept."""
_LOGIN = (
    "-c credential.helper="
    """'!f() { echo "username=$GIT_USERNAME"; echo "password=$GIT_PASSWORD"; }; f'"""
)
# As in Argo, a .tar.gz gives way to what it holds, and a single entry in it gets the path itself.
_UNPACK = """\
if [ -f "$got" ] && [ -n "$(tar -tzf "$got" 2> /dev/null)" ]; then
  mkdir .unpacked
  tar -xzf "$got" -C .unpacked
  got=.unpacked
  if [ "$(ls -A $got | wc -l)" -eq 1 ]; then got=$got/$(ls -A $got); fi
fi"""


def clone(location: Fields, variables: Variables, scope: Scope) -> str:
    def word(key: str) -> str:
        return _word(key.upper(), scope.text(location, key), variables)

    lines, options = _git_login(location, variables)
    if "depth" in location:
        options += ["--depth", word("depth"), "--no-single-branch"]
    if location.flag("singleBranch"):
        options += ["--single-branch", "--branch", word("branch")]
    lines.append(" ".join(["git clone", *options, "--", word("repo"), NAME]))
    with location.translating("fetch"):
        for number, each in enumerate(location.texts("fetch"), 1):
            refs = _word(f"REFS_{number}", scope.translate(each), variables)
            lines.append(f"git -C {NAME} fetch --update-head-ok -- origin {refs}")
    if "revision" in location:
        lines.append(f"git -C {NAME} checkout {word('revision')}")
    if not location.flag("disableSubmodules"):
        lines.append(f"git -C {NAME} submodule update --init --recursive")
    location.finish("branch", "insecureIgnoreHostKey", "usernameSecret", "passwordSecret")
    return _script(lines)


def _git_login(location: Fields, variables: Variables) -> tuple[list[str], list[str]]:
    """Return the commands before a clone, and its options."""
    lines = ["export GIT_SSL_NO_VERIFY=true"] * location.flag("insecureSkipTLS")
    if "sshPrivateKeySecret" in location:
        if not (takes_any_host := location.flag("insecureIgnoreHostKey")):
            location.problem(
                "sshPrivateKeySecret",
                "the host's key is in Argo's own image: mount your known_hosts with `pod`",
            )
        variables.secret("GIT_SSH_KEY", location.child("sshPrivateKeySecret"))
        ssh = "ssh -i '$PWD/.key'" + " -o StrictHostKeyChecking=no" * takes_any_host
        return [*lines, _key_file("GIT_SSH_KEY"), f'export GIT_SSH_COMMAND="{ssh}"'], []
    names = {"usernameSecret": "GIT_USERNAME", "passwordSecret": "GIT_PASSWORD"}
    for key in (given := [key for key in names if key in location]):
        variables.secret(names[key], location.child(key))
    return lines, [_LOGIN] * bool(given)


def gcs_get(location: Fields, variables: Variables, scope: Scope, *, unpack: bool) -> str:
    lines, address = _gcs(location, variables, scope)
    lines += [
        "mkdir .fetched",
        f"gcloud storage cp --recursive {address} .fetched/",
        "got=.fetched/$(ls -A .fetched)",
        *[_UNPACK] * unpack,
        f'mv "$got" {NAME}',
    ]
    return _script(lines)


def gcs_put(location: Fields, variables: Variables, scope: Scope, file: str, *, pack: bool) -> str:
    """Return the commands that store upload/FILE."""
    lines, address = _gcs(location, variables, scope)
    if pack:
        lines += [
            f"tar -czf upload.tgz -C upload {file}",
            f"gcloud storage cp upload.tgz {address}",
        ]
    else:
        lines += [
            f"if [ -d upload/{file} ]; then gcloud storage rsync --recursive upload/{file} {address}",
            f"else gcloud storage cp upload/{file} {address}; fi",
        ]
    return _script(lines)


def _gcs(location: Fields, variables: Variables, scope: Scope) -> tuple[list[str], str]:
    """Return the commands that log in, and the object's address as a word of a command."""
    lines = ["export CLOUDSDK_CONFIG=.gcloud"]
    if "serviceAccountKeySecret" in location:
        variables.secret("GCS_KEY", location.child("serviceAccountKeySecret"))
        lines += [_key_file("GCS_KEY"), "export CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=.key"]
    *key, last = scope.text(location, "key") or ("",)
    key.append(last.rstrip("/") if isinstance(last, str) else last)
    address = values.joined(("gs://", *scope.text(location, "bucket"), "/", *key))
    location.finish("keyFormat")
    return lines, _word("ADDRESS", address, variables)


def _key_file(variable: str) -> str:
    return f"""(umask 077 && printf '%s\\n' "${variable}" > .key)"""


def _word(name: str, value: Text, variables: Variables) -> str:
    """Return a value as one word of a command, through this variable unless it is written out."""
    if (text := values.constant(value)) is not None and "${{" not in text:
        return shlex.quote(text.replace(NAME, ""))
    variables.set(name, value)
    return f'"${name}"'


def _script(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
