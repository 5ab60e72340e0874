"""The commands that the importer writes for git and `gcloud`, run against stand-ins."""

import json
import os
import subprocess
import tarfile

import pytest
import yaml

from leader.app.import_argo import import_argo
from tests.support.argo import TRUE, imported, workflow

GCLOUD = r"""
shift; verb=$1; shift; [ "$1" != --recursive ] || shift
from=$(echo "$1" | sed "s|gs:/|$STORE|"); to=$(echo "$2" | sed "s|gs:/|$STORE|")
if [ "$verb" = rsync ]; then mkdir -p "$to"; from=$from/.; fi
cp -r "$from" "$to"
"""


def run(action, folder, programs, **variables):
    (tools := folder / "bin").mkdir(exist_ok=True)
    for name, text in {"sleep": "", **programs}.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}")
        (tools / name).chmod(0o755)
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(folder), **variables}
    argv = ["sh", "-ec", action["run"], "sh", *action.get("args", ())]
    return subprocess.run(argv, cwd=folder, env=env, capture_output=True, check=False).returncode


def steps(tmp_path, template, **spec):
    outcome, text = imported(tmp_path, workflow({"name": "main", **template}, **spec))
    assert outcome.problems == []
    return yaml.safe_load(text)["flow"][0]


def test_an_objects_conditions_and_outputs_become_keys(tmp_path):
    conditions = {
        "successCondition": "a.0.n in (x, y),b.n>{{workflow.parameters.n}}",
        "failureCondition": "status.phase == Bad",
    }
    patch = {"action": "patch", "manifest": "kind: Job", "flags": ["-n", "a b"], **conditions}
    reads = {"name": {"jsonPath": "{.metadata.name}"}, "all": {"jqFilter": "."}}
    outputs = {"parameters": [{"name": k, "valueFrom": v} for k, v in reads.items()]}
    arguments = {"parameters": [{"name": "n", "value": "2"}]}

    action = steps(tmp_path, {"resource": patch, "outputs": outputs}, arguments=arguments)

    assert action["kubectl"] == {
        "command": [
            "patch", "--type", "strategic", "-n", "a b",
            "--patch-file", "src/main.yaml", "--filename", "src/main.yaml",
        ],
        "until": ["a.0.n in (x, y)", "b.n>${{ params.n }}"],
        "fail-if": "status.phase == Bad",
        "outputs": {"name": "{.metadata.name}", "all": {"jq": "."}},
    }  # fmt: skip


def test_a_clone_over_ssh_uses_the_key(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@b"]
    subprocess.run([*git, "init", "-q", "origin"], check=True)
    subprocess.run([*git, "-C", "origin", "commit", "-qm.", "--allow-empty"], check=True)
    source = {
        "repo": "git@host.invalid:origin",
        "sshPrivateKeySecret": {"name": "git", "key": "key"},
        "insecureIgnoreHostKey": True,
    }
    inputs = {"artifacts": [{"name": "code", "path": "/code", "git": source}]}
    fetch = steps(tmp_path, {"container": TRUE, "inputs": inputs})
    ssh = 'cp -p "$2" used; for last; do :; done; eval "$last"'

    assert fetch["secrets"] == {"GIT_SSH_KEY": "git/key"}
    assert run(fetch, tmp_path, {"ssh": ssh}, GIT_SSH_KEY="one\ntwo") == 0
    assert (tmp_path / "code/.git").is_dir()
    assert (tmp_path / "used").read_text() == "one\ntwo\n"
    assert (tmp_path / "used").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("archive", [{}, {"archive": {"none": {}}}])
@pytest.mark.parametrize("file", ["", "/inner"])
def test_an_artifact_comes_back_from_gcs_as_it_went(archive, file, tmp_path):
    artifact = {"name": "rows", "path": "/rows", "gcs": {"bucket": "b", "key": "it's"}, **archive}
    both = {side: {"artifacts": [artifact]} for side in ("inputs", "outputs")}
    group = steps(tmp_path, {"container": TRUE, **both})
    (tmp_path / "b").mkdir()
    (sent := tmp_path / f"upload/rows{file}").parent.mkdir(parents=True)
    sent.write_text("1,2")

    # Under `finally`, it is stored even if the command has failed.
    for action in (group["finally"][0], group["flow"][0]):
        assert run(action, tmp_path, {"gcloud": GCLOUD}, STORE=str(tmp_path)) == 0
    assert (tmp_path / f"rows{file}").read_text() == "1,2"
    assert archive or tarfile.is_tarfile(tmp_path / "b/it's")


@pytest.mark.parametrize(
    ("name", "key", "reference"),
    [
        ("artifact-repositories", "usual", None),
        ("mine", "other", {"configMap": "mine", "key": "other"}),
        ("workflow-controller-configmap", "artifactRepository", None),
    ],
)
def test_a_key_with_no_bucket_is_in_the_artifact_repository(name, key, reference, tmp_path):
    default = {"workflows.argoproj.io/default-artifact-repository": "usual"}
    settings = {
        "kind": "ConfigMap",
        "metadata": {"name": name, "annotations": default},
        "data": {key: "s3: {bucket: b, endpoint: store, insecure: true, keyFormat: x}"},
    }
    inputs = {"artifacts": [{"name": "rows", "path": "/rows", "s3": {"key": "k"}}]}
    job = workflow(
        {"name": "main", "container": TRUE, "inputs": inputs}, artifactRepositoryRef=reference
    )
    (file := tmp_path / "in.json").write_text(json.dumps([settings, job]))
    import_argo([str(file)], str(tmp_path))

    request = yaml.safe_load((tmp_path / "job/maki.yml").read_text())["flow"][0]["s3"]
    assert (request["get"], request["endpoint"]) == ("s3://b/k", "http://store")
