"""Workflows whose meaning is easily lost: each keeps it, or is reported."""

import json

import pytest
import yaml

from leader.app.import_argo import import_argo
from leader.expressions import evaluation
from tests.support.argo import TRUE, imported, workflow
from tests.support.jobs import compiled


def job(tmp_path, *templates, **spec):
    outcome, text = imported(tmp_path, workflow(*templates, **spec))
    assert outcome.problems == []
    return yaml.safe_load(text)


def outcomes(tmp_path, *objects):
    (file := tmp_path / "in.json").write_text(json.dumps(objects))
    return {each.name: each for each in import_argo([str(file)], str(tmp_path / "jobs"))}


def named(kind, name, **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


def given(**values):
    return {"parameters": [{"name": name, "value": value} for name, value in values.items()]}


def echo(*words, name="main", **more):
    return {"name": name, "container": {"image": "busybox", "command": ["echo", *words], **more}}


def test_a_fan_out_gathers_nothing_from_its_failed_items(tmp_path):
    each = {"name": "each", "template": "one", "withItems": [1], "continueOn": {"failed": True}}
    last = {
        "name": "last",
        "template": "say",
        "arguments": given(m="{{steps.each.outputs.result}}"),
    }
    say = {**echo("{{inputs.parameters.m}}", name="say"), "inputs": given(m="")}
    flow = job(tmp_path, {"name": "main", "steps": [[each], [last]]}, echo(name="one"), say)["flow"]

    ended = {
        "outputs": {"result": '["1", "oops", "3"]'},
        "states": ["complete", "failed", "complete"],
    }
    assert evaluation.render(flow[1]["command"][1], {"actions": {"each": ended}}) == "[1,3]"


def test_kubernetes_reads_the_references_in_a_pasted_value(tmp_path):
    secret = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    say = {**echo("{{inputs.parameters.m}}", name="say", env=secret), "inputs": given(m="")}
    step = {"name": "say", "template": "say", "arguments": given(m="$(KEY) $$ $(date)")}
    (action,) = job(tmp_path, {"name": "main", "steps": [[step]]}, say)["flow"]
    late = workflow(echo("{{workflow.parameters.m}}", env=secret), arguments=given(m="$(KEY)"))

    assert (action["command"], action["expand"]) == (["echo", "$(KEY) $ $(date)"], ["KEY"])
    assert "`$(NAME)` in its value" in imported(tmp_path, late)[0].problems[0].message


def test_a_tag_within_a_name_is_reported(tmp_path):
    document = workflow(echo("{{workflow.parameters.{{workflow.name}}}}"))

    assert "chosen at run time" in imported(tmp_path, document)[0].problems[0].message


@pytest.mark.parametrize(
    ("program", "source", "written"),
    [
        ("sh", "IFS=,\nls {{workflow.parameters.m}}", "IFS=,\nls ${{ params.m }}"),
        ("sh", "IFS= read x; ls {{workflow.parameters.m}}", "IFS= read x; ls $PARAM_M"),
        ("python", "f(u'{{workflow.parameters.m}}')", 'import os\nf(os.environ["PARAM_M"])'),
    ],
)
def test_values_in_scripts(program, source, written, tmp_path):
    script = {"image": "busybox", "command": [program], "source": source}
    (action,) = job(tmp_path, {"name": "main", "script": script}, arguments=given(m="a,b"))["flow"]

    texts = [each.read_text() for each in tmp_path.glob("jobs/job/src/*")]
    assert [*texts, *action.get("files", {}).values()] == [written]


def test_a_shell_option_may_be_a_value(tmp_path):
    command = ["sh", "{{workflow.parameters.o}}", "xtrace", "-c", 'ls "{{workflow.parameters.o}}"']
    template = {"name": "main", "container": {**TRUE, "command": command}}

    assert job(tmp_path, template, arguments=given(o="+o"))["flow"][0]["command"] == [
        "sh", "${{ params.o }}", "xtrace", "-c", 'ls "$PARAM_O"',
    ]  # fmt: skip


def test_a_script_with_no_command_goes_to_the_entry_point(tmp_path):
    script = {"image": "busybox", "args": ["-u"], "source": "go {{workflow.name}}"}
    (action,) = job(tmp_path, {"name": "main", "script": script})["flow"]

    assert action["args"] == ["-u", "/tmp/main"]
    assert action["files"] == {"/tmp/main": "go ${{ job.id }}"}


def test_what_only_a_submitter_supplies_is_a_required_parameter(tmp_path):
    listed = given(a="{{workflow.parameters.a}}")
    listed["parameters"].append({"name": "b", "valueFrom": {"supplied": {}}})
    found = job(
        tmp_path,
        echo("{{workflow.labels.x.io/team}}", "{{workflow.labels.made}}"),
        arguments=listed,
        workflowMetadata={"labelsFrom": {"made": {"expression": "workflow.parameters.a"}}},
    )

    assert found["params"] == {"a": None, "b": None, "label-x-io-team": None}
    assert found["flow"][0]["command"][1:] == ["${{ params.label-x-io-team }}", "${{ params.a }}"]


def test_a_workflows_volume_reads_the_inputs_of_the_entry_point(tmp_path):
    step = {"name": "use", "template": "use", "arguments": given(key="inner")}
    use = echo(name="use", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    found = job(
        tmp_path,
        {"name": "main", "inputs": given(key="outer"), "steps": [[step]]},
        {**use, "inputs": given(key="")},
        volumes=[{"name": "v", "secret": {"secretName": "{{inputs.parameters.key}}"}}],
    )

    assert found["params"] == {"key": "outer"}
    assert found["flow"][0]["pod"]["volumes"][0]["secret"] == {"secretName": "${{ params.key }}"}


@pytest.mark.parametrize("callers", ["a", "ab"])
def test_a_lock_that_workflows_share_through_their_template_is_reported(callers, tmp_path):
    lock = {"mutexes": [{"name": "db"}]}
    base = named(
        "WorkflowTemplate", "base", entrypoint="main", templates=[echo()], synchronization=lock
    )
    users = [named("Workflow", name, workflowTemplateRef={"name": "base"}) for name in callers]
    found = outcomes(tmp_path, base, *users)

    assert found["base"].translated
    assert found["a"].translated == (callers == "a")


def test_config_maps_that_differ_give_no_limit(tmp_path):
    lock = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "db"}}]}
    limits = [{**named("ConfigMap", "limits"), "data": {"db": each}} for each in "15"]
    found = outcomes(tmp_path, *limits, workflow({**echo(), "synchronization": lock}))

    assert "several ConfigMaps limits" in found["job"].problems[0].message


def test_a_template_whose_entry_point_is_missing_is_a_library(tmp_path):
    spec = {"entrypoint": "gone", "templates": [echo(name="one"), echo(name="two")]}
    found = outcomes(
        tmp_path, named("WorkflowTemplate", "lib", **spec), named("Workflow", "w", **spec)
    )

    assert (found["lib"].translated, found["w"].translated) == (True, False)
    assert "no template 'gone'" in found["lib"].notes[0].message
    assert (tmp_path / "jobs/lib/two/maki.yml").exists()


def test_a_helm_template_of_another_kind_is_passed_over(tmp_path):
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(workflow(echo())))
    (tmp_path / "sensor.yaml").write_text(
        "kind: Sensor\nspec:\n  kind: Workflow\n  a: {{ .Values.a }}"
    )

    assert [each.name for each in import_argo([str(tmp_path)], str(tmp_path / "jobs"))] == ["job"]


def test_a_kubectl_action_stays_in_the_folder_with_its_manifest(tmp_path):
    watched = {"action": "create", "manifest": "a: b", "successCondition": "a == b"}
    steps = [[{"name": f"{each}{n}", "template": each} for n in "123"] for each in ("make", "say")]
    main = {"name": "main", "steps": steps}
    found = job(tmp_path, main, {"name": "make", "resource": watched}, echo(name="say"))

    assert "working-dir" not in {**found["defaults"], **found["flow"][0]}
    assert found["flow"][-1]["working-dir"] == "image"


@pytest.mark.parametrize("mode", ["0750", "0o750", "488"])
def test_an_artifacts_mode(mode, tmp_path):
    artifact = {"name": "a", "path": "/a", "mode": "MODE", "http": {"url": "http://a.invalid"}}
    text = yaml.safe_dump(workflow({**echo(), "inputs": {"artifacts": [artifact]}}))
    (file := tmp_path / "in.yaml").write_text(text.replace("MODE", mode))
    import_argo([str(file)], str(tmp_path))

    assert 'mode: "750"' in (tmp_path / "job/maki.yml").read_text()


def test_a_shared_exit_handler_takes_the_ending_as_parameters(tmp_path):
    tell = echo("{{workflow.status}}", "{{workflow.failures}}")
    found = outcomes(
        tmp_path, named("WorkflowTemplate", "tell", entrypoint="main", templates=[tell])
    )

    params = yaml.safe_load((tmp_path / "jobs/tell/maki.yml").read_text())["params"]
    assert found["tell"].translated
    assert params == {"workflow-status": None, "workflow-failures": None}


def test_pod_settings_override_each_other_in_argos_order(tmp_path):
    template = {**echo(imagePullPolicy="Never"), "affinity": {}, "nodeSelector": {"a": "own"}}
    patch = "{containers: [{name: main, imagePullPolicy: Always}], nodeSelector: {b: patch}}"
    settings = {"affinity": {"nodeAffinity": {"x": "y"}}, "nodeSelector": {"c": "whole"}}
    text = imported(tmp_path, workflow(template, podSpecPatch=patch, **settings))[1]

    assert compiled(text).specs[0].patches[-1]["spec"] == {
        "affinity": None,
        "nodeSelector": {"$patch": "replace", "a": "own", "b": "patch"},
        "containers": [{"name": "main", "imagePullPolicy": "Always"}],
    }


def test_a_step_is_placed_as_the_template_that_calls_it_says(tmp_path):
    calls = [{"name": name, "template": name} for name in ("plain", "own", "inner")]
    placed = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu"}]}
    plain, own, inner = job(
        tmp_path,
        {"name": "main", "dag": {"tasks": calls}, **placed},
        {"name": "inner", "steps": [[{"name": "deep", "template": "plain"}]]},
        echo(name="plain"),
        {**echo(name="own"), "nodeSelector": {"pool": "cpu"}},
    )["flow"]

    assert plain["pod"] == placed
    assert own["pod"] == {**placed, "nodeSelector": {"pool": "cpu"}}
    assert "pod" not in inner["flow"][0]


def test_on_exit_takes_the_place_of_an_exit_hook(tmp_path):
    ends = {"onExit": "a", "hooks": {"exit": {"template": "b"}}}
    found = job(tmp_path, echo(), echo(name="a"), echo(name="b"), **ends)

    assert [step["name"] for step in found["finally"]] == ["a"]


def test_what_only_argos_pods_have(tmp_path):
    def reading(field):
        source = {"fieldRef": {"fieldPath": f"metadata.labels['workflows.argoproj.io/{field}']"}}
        return echo(env=[{"name": "A", "valueFrom": source}])

    assert job(tmp_path, reading("workflow"))["flow"][0]["env"] == {"A": "${{ job.id }}"}
    for template in (reading("node-name"), echo("$ARGO_NODE_ID")):
        assert "only Argo" in imported(tmp_path, workflow(template))[0].problems[0].message


@pytest.mark.parametrize(
    "given",
    [
        {"manifest": 'metadata: {ownerReferences: [{uid: "{{workflow.uid}}"}]}'},
        {"flags": ["workflow", "{{workflow.name}}"]},
    ],
)
def test_an_object_that_names_the_workflows_own_is_reported(given, tmp_path):
    document = workflow({"name": "main", "resource": {"action": "get", **given}})

    assert "no Kubernetes object" in imported(tmp_path, document)[0].problems[0].message


def test_an_input_may_be_spelled_like_a_parameter(tmp_path):
    inputs = given(**{"a-b": "{{workflow.parameters.a_b}}!"})
    say = {**echo("{{inputs.parameters.a-b}}", "{{workflow.parameters.a_b}}"), "inputs": inputs}
    base = named("WorkflowTemplate", "base", templates=[say], arguments=given(a_b="x"))
    step = {"name": "say", "templateRef": {"name": "base", "template": "main"}}
    caller = workflow({"name": "main", "steps": [[step]]}, arguments=given(a_b="y"))

    assert all(each.translated for each in outcomes(tmp_path, base, caller).values())
    assert yaml.safe_load((tmp_path / "jobs/job/maki.yml").read_text())["flow"][0]["with"] == {
        "a-b": "${{ params.a_b }}!",
        "workflow-a_b": "${{ params.a_b }}",
    }
