"""What the importer reads, writes and reports."""

import copy
import json
import random
from pathlib import Path

import pytest
import yaml

from leader.app.import_argo import import_argo
from leader.errors import BadInput, Conflict
from tests.docs.manual import blocks
from tests.support.argo import OTHERS, SALES, TRUE, imported, workflow
from tests.support.jobs import compiled


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_manuals_example(tmp_path):
    (_, argo), (_, leader), _ = blocks("docs/argo.md", "yaml")

    assert imported(tmp_path, yaml.safe_load(argo))[1] == leader


def test_the_other_kinds_of_template_and_artifact(tmp_path):
    outcome, text = imported(tmp_path, yaml.safe_load(OTHERS.read_text()))
    specs = {spec.local_name: spec for spec in compiled(text).specs}
    work = specs["work"]

    assert outcome.problems == []
    assert specs["ask"].approval
    assert specs["pause"].policy.allow_failure
    assert specs["running"].secrets == {"HEADER_TOKEN": "chat/token"}
    assert specs["apply"].argv == ("kubectl", "apply", "--filename", "./apply.yaml")
    assert specs["fetch-rows"].argv[2:7] == ("s3", "get", "s3://b/k", "to", "rows")
    assert specs["upload-out"].layout.copies[0].source == "work/out"
    assert (work.entry_point, work.argv) == (True, ("$(CONFIG_KEY)", "$(POD_NAME)"))
    assert (work.policy.attempts, work.policy.retry_on, work.policy.timeout) == (3, (75, 76), 5400)
    assert [(each.path, each.mode) for each in work.layout.copies] == [
        ("/in/page", 0o755), ("/in/code", None), ("/in/rows", None),
    ]  # fmt: skip
    pod = work.patches[-1]["spec"]
    assert pod["nodeSelector"] == {"$patch": "replace", "disk": "ssd"}
    assert pod["volumes"] == [{"name": "scratch", "emptyDir": {}}]
    assert [each["volumeMounts"][0] for each in pod["containers"]] == [
        {"name": "leader-workspace", "mountPath": "/work", "subPath": "work"}
    ] * 2


@pytest.mark.parametrize(
    ("template", "marker", "message"),
    [
        ({"container": TRUE, "daemon": True}, "daemon:", "as a sidecar"),
        ({"container": {**TRUE, "novel": 1}}, "novel:", "is not translated"),
        (
            {"container": {**TRUE, "args": ["{{inputs.parameters.x}}"]}},
            "args:",
            "has no value here",
        ),
        ({"container": {**TRUE, "env": "A=b"}}, "env:", "must be a list"),
        ({"steps": [[{"name": "a", "templateRef": {"name": "x"}}]]}, "templateRef:", "--templates"),
        ({"steps": [[{"name": "a", "template": "main"}]]}, "- name: main", "calls itself"),
        ({"container": {**TRUE, "image": "two words"}}, "apiVersion", "is not an image's name"),
    ],
)
def test_a_problem_has_its_line_and_keeps_the_job_from_running(template, marker, message, tmp_path):
    outcome, text = imported(tmp_path, workflow({"name": "main", **template}))
    (problem,) = outcome.problems

    assert marker in Path(problem.place.file).read_text().splitlines()[problem.place.line - 1]
    assert message in problem.message
    assert f"# TODO: not translated from workflow.yaml:{problem.place.line}" in text
    with pytest.raises(BadInput, match=f"todo: workflow.yaml:{problem.place.line}"):
        compiled(text)


def test_any_form_of_the_input_gives_the_same_jobs(tmp_path):
    objects = list(yaml.safe_load_all(text := SALES.read_text()))
    forms = {
        "plain.yaml": text.encode(),
        "windows.YML": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "wide.yaml": text.encode("utf-16"),
        "list.json": json.dumps({"kind": "List", "items": objects}, indent="\t").encode(),
    }
    results = []
    for name, data in forms.items():
        (folder := tmp_path / name / "in").mkdir(parents=True)
        (folder / name).write_bytes(data)
        (folder / "broken.yaml").write_text("a: [")
        outcomes = import_argo([str(folder)], str(tmp_path / name / "out"))
        assert [(each.name, each.problems) for each in outcomes] == [("tools", []), ("sales", [])]
        results.append(contents(tmp_path / name / "out"))

    assert all(each == results[0] for each in results)
    assert b"uses: ../tools/count\n" in results[0]["sales/maki.yml"]
    assert b'os.environ["PARAM_LABEL"]' in results[0]["tools/count/src/count.py"]


def test_nothing_is_replaced_without_force(tmp_path):
    import_argo([str(SALES)], str(tmp_path))
    first = contents(tmp_path)
    (tmp_path / "sales/maki.yml").write_text("mine")
    (tmp_path / "tools/maki.yml").unlink()

    with pytest.raises(Conflict, match=r"sales/maki\.yml: add --force"):
        import_argo([str(SALES)], str(tmp_path))
    assert not (tmp_path / "tools/maki.yml").exists()
    import_argo([str(SALES)], str(tmp_path), force=True)
    assert contents(tmp_path) == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Workflow\nmetadata:\n  name: {{ .Release.Name }}", "helm template"),
        ("kind: Workflow\nspec:\n  entrypoint: {{x}}", "in quotes"),
        ("kind: Workflow\nspec: &a\n  b: *a", "too large"),
        ("kind: Workflow\nspec: " + "[" * 150, "nested deeper"),
    ],
)
def test_a_file_that_cannot_be_read_stops_no_other(text, message, tmp_path):
    (file := tmp_path / "bad.yaml").write_text(text)
    *good, bad = import_argo([str(file), str(SALES)], str(tmp_path / "jobs"))

    assert [each.translated for each in good] == [True, True]
    assert message in bad.problems[0].message


def test_names_and_images(tmp_path):
    document = workflow(
        {"name": "main", "container": {**TRUE, "image": "docker.io/library/busybox:1"}}
    )
    document["metadata"]["name"] = "../../out"
    outcome, text = imported(tmp_path, document, images=["busybox=mirror/box:2"])

    assert Path(outcome.folder) == tmp_path / "jobs/out"
    assert "image: mirror/box:2" in text


def test_a_default_may_read_a_parameter_below_it(tmp_path):
    listed = [{"name": "a", "value": "{{workflow.parameters.b}}!"}, {"name": "b", "value": "x"}]
    document = workflow({"name": "main", "container": TRUE}, arguments={"parameters": listed})

    assert compiled(imported(tmp_path, document)[1]).params == {"a": "x!", "b": "x"}


def test_no_default_request_exceeds_that_of_the_whole_pod(tmp_path):
    small = {"requests": {"memory": "64Mi"}}
    text = imported(tmp_path, workflow({"name": "main", "container": TRUE}, podResources=small))[1]

    (main,) = compiled(text).specs[0].patches[-1]["spec"]["containers"]
    assert main["resources"]["requests"] == {"cpu": None, "memory": None}


@pytest.mark.parametrize(
    ("command", "last"),
    [
        (["bash", "load.sh", "-c"], "in/${{ params.db }}"),
        (["sh", "-e", "load.sh", "-bucket"], "in/${{ params.db }}"),
        (["env", "bash", "-euo", "pipefail", "-c"], 'in/"$PARAM_DB"'),
    ],
)
def test_only_a_shells_own_c_option_takes_a_script(command, last, tmp_path):
    container = {**TRUE, "command": command, "args": ["in/{{workflow.parameters.db}}"]}
    given = {"parameters": [{"name": "db", "value": "sales"}]}
    text = imported(tmp_path, workflow({"name": "main", "container": container}, arguments=given))[
        1
    ]

    assert yaml.safe_load(text)["flow"][0]["command"] == [*command, last]


def test_a_value_gets_no_variable_that_means_something_else(tmp_path):
    def from_map(name):
        return {"name": "host", "valueFrom": {"configMapKeyRef": {"name": name, "key": "host"}}}

    script = (
        'echo "{{workflow.parameters.db}} {{workflow.parameters.host}} {{inputs.parameters.host}}"'
    )
    container = {
        **TRUE,
        "command": ["sh", "-c", script],
        "env": [{"name": "PARAM_DB", "value": "x"}],
    }
    document = workflow(
        {"name": "main", "steps": [[{"name": "copy", "template": "copy"}]]},
        {"name": "copy", "inputs": {"parameters": [from_map("new")]}, "container": container},
        arguments={"parameters": [{"name": "db", "value": "sales"}, from_map("old")]},
    )
    (action,) = yaml.safe_load(imported(tmp_path, document)[1])["flow"]

    assert action["run"] == 'echo "$INPUT_DB $CONFIG_HOST $CONFIG_HOST_2"'
    assert action["env"] == {"PARAM_DB": "x", "INPUT_DB": "${{ params.db }}"}
    assert action["pod"]["containers"][0]["env"] == [
        {**from_map("old"), "name": "CONFIG_HOST"},
        {**from_map("new"), "name": "CONFIG_HOST_2"},
    ]


ODD_VALUES = (
    None, "", 0, -1, 1.5, True, [], {}, [[]], [None], ["a"], {"a": "b"}, [{"name": None}], "a b\n", "main",
    "{{", "{{item}}", "{{=1 +}}", "${{ x }}", "{{workflow.parameters.new}}", "{{pod.name}}", "\0", "é/..",
)  # fmt: skip


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(2))
def test_no_mutation_crashes_it_or_leaves_a_problem_unmarked(seed, tmp_path):
    dice = random.Random(seed)
    original = list(yaml.safe_load_all((SALES, OTHERS)[seed % 2].read_text()))
    for number in range(25):
        objects = copy.deepcopy(original)
        for _ in range(dice.randint(1, 6)):
            spots = [spot for each in objects for spot in places(each.get("spec", {}))]
            (holder, key), (other, other_key) = dice.choices(spots, k=2)
            holder[key] = copy.deepcopy(dice.choice((*ODD_VALUES, *[other[other_key]] * 8)))
        (file := tmp_path / "in.json").write_text(json.dumps(objects, indent=1))
        outcomes = import_argo([str(file)], str(to := tmp_path / str(number)))

        written = "".join(each.read_text() for each in to.rglob("maki.yml"))
        assert ("todo:" in written) == any(each.problems for each in outcomes)
