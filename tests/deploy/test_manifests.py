"""What the chart and the compose file say, with no cluster."""

import json

import pytest
import yaml

from leader.server.web.pages import PAGES
from tests.deploy.release import CHART, COMPOSE, HELM, ROOT, run
from tests.docs.manual import blocks

IMAGE = ("--set", "image.repository=example.com/leader")


def render(*flags, **options):
    return run(HELM, "template", "leader", CHART, "--namespace", "ours", *flags, **options)


def objects(*flags):
    return [each for each in yaml.safe_load_all(render(*IMAGE, *flags)) if each]


def rights(manifests, kind):
    return {
        (group, resource, verb)
        for manifest in manifests
        for rule in (manifest["rules"] if manifest["kind"] == kind else ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_chart_passes_the_linter():
    assert "0 chart(s) failed" in run(HELM, "lint", "--strict", CHART, *IMAGE)


def test_it_grants_the_documented_rights_and_only_among_the_jobs():
    documented = list(yaml.safe_load_all((ROOT / "deploy/rbac.yml").read_text()))
    granting = [each for each in objects() if "Role" in each["kind"]]

    assert {each["metadata"].get("namespace") for each in granting} == {"ours-jobs"}
    assert rights(granting, "Role") == rights(documented, "Role")
    with_nodes = objects("--set", "rbac.readNodes=true")
    assert rights(with_nodes, "ClusterRole") == rights(documented, "ClusterRole")
    assert rights(objects("--set", "jobs.spark=false"), "Role") < rights(documented, "Role")


def test_each_teams_namespace_is_set_up_like_the_one_for_jobs():
    teams = {"data": {"namespace": "etl"}, "bi": {"namespace": "etl"}, "web": {}}
    found = objects("--set-json", f"settings.teams={json.dumps(teams)}")
    by_kind = {kind: [o for o in found if o["kind"] == kind] for kind in {o["kind"] for o in found}}

    usual, etl = by_kind["Namespace"]
    assert etl["metadata"] == {**usual["metadata"], "name": "etl"}
    for usual, etl in (by_kind["Role"], by_kind["RoleBinding"]):
        assert etl == {**usual, "metadata": {**usual["metadata"], "namespace": "etl"}}
    (policy,) = (o for o in by_kind["NetworkPolicy"] if o["metadata"]["name"] == "leader-broker")
    selector = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "etl"}}}
    assert selector in policy["spec"]["ingress"][0]["from"]
    (settings,) = (o["data"] for o in by_kind["ConfigMap"] if o["metadata"]["name"] == "leader")
    assert yaml.safe_load(settings["leader.yml"])["teams"] == teams


def test_each_of_the_manuals_values_takes_effect():
    flags = (*IMAGE, "--set", "existingSecret=mine", "--values", "-")
    pieces = ["{}", *(text for _, text in blocks("docs/operations.md", "yaml"))]

    assert len({render(*flags, stdin=piece) for piece in pieces}) == len(pieces) > 1


def test_channels_come_only_from_a_secret_and_links_from_the_ingress():
    values = "channelsSecret=ours,ingress.host=leader.example.com,ingress.tlsSecret=tls"
    rendered = render(*IMAGE, "--set", values)

    assert 'LEADER_CHANNELS, valueFrom: {secretKeyRef: {name: "ours", key: channels}}' in rendered
    assert "public-url: https://leader.example.com\n" in rendered
    assert "channels" in render(*IMAGE, "--set", "settings.channels.a=slack://x", succeeds=False)


def test_with_a_secret_of_ones_own_each_rendering_is_the_same():
    flags = (*IMAGE, "--set", "existingSecret=mine")

    assert render(*flags) == render(*flags)


def test_replicas_that_must_share_a_node_do_and_let_it_be_drained():
    found = objects("--set", "storage.volume.accessMode=ReadWriteOnce")
    ours = {each["kind"]: each for each in found if each["metadata"]["name"] == "leader"}

    assert ours["Deployment"]["spec"]["template"]["spec"]["affinity"].keys() == {"podAffinity"}
    assert "PodDisruptionBudget" not in ours


@pytest.mark.parametrize("prefix", ["", "/leader"])
def test_the_ingress_passes_the_api_and_each_page_but_not_the_metrics(prefix):
    values = "ingress.host=a.test" + (f",settings.path-prefix={prefix}" if prefix else "")
    (ingress,) = (o for o in objects("--set", values) if o["kind"] == "Ingress")

    def passes(path):
        path = prefix + path
        return any(
            path == rule["path"]
            or (rule["pathType"] == "Prefix" and path.startswith(rule["path"].rstrip("/") + "/"))
            for rule in ingress["spec"]["rules"][0]["http"]["paths"]
        )

    assert all(map(passes, (*PAGES, "/static/main.js", "/api/v1/jobs", "/hooks/git")))
    assert not any(map(passes, ("/metrics", "/readyz")))


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("image.repository=", "set image.repository"),
        ("jobs.namespace=ours", "the admin's token"),
        ("settings.teams.data.namespace=ours", "the admin's token"),
        ("settings.teams.data.namespace=Big_Data", "namespace"),
        ("settings.teams.data.privat=true", "privat"),
        ("settings.token=in-a-config-map", "token"),
        ("settings.oidc.client-secret=in-a-config-map", "client-secret"),
        ("zookeeper.replicas=2", "replicas"),
        ("zookeeper.caSecret=ca", "set zookeeper.external"),
        ("broker.caSecret=ca", "set broker.externalSecret"),
        ("standalone=true,zookeeper.external=zk:2181", "can't go with zookeeper.external"),
        ("storage.s3=bucket", "s3"),
        ("replicaCount=3", "replicaCount"),
    ],
)
def test_a_wrong_value_is_named(value, named):
    assert named in render(*IMAGE, "--set", value, succeeds=False)


def test_single_sign_on_gets_its_address_from_the_ingress_and_its_secret_from_a_secret():
    values = "ingress.host=a.test,ingress.tlsSecret=t,oidcSecret=sso,settings.oidc.client-id=x"
    found = {(o["kind"], o["metadata"]["name"]): o for o in objects("--set", values)}

    settings = yaml.safe_load(found["ConfigMap", "leader"]["data"]["leader.yml"])
    assert (settings["public-url"], settings["oidc"]) == ("https://a.test", {"client-id": "x"})
    (server,) = found["Deployment", "leader"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("valueFrom") for each in server["env"]}
    assert variables["LEADER_OIDC_CLIENT_SECRET"] == {
        "secretKeyRef": {"name": "sso", "key": "client-secret"}
    }


def test_compose_takes_its_file_which_has_the_charts_images():
    compose = (COMPOSE, "--file", ROOT / "docker-compose.yml")
    services = json.loads(run(*compose, "config", "--format", "json"))["services"]
    values = yaml.safe_load((CHART / "values.yaml").read_text())

    for name in ("zookeeper", "broker"):
        assert values[name]["image"] == services[name]["image"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_small_form_is_one_pod_and_one_volume():
    found = objects("--set", "standalone=true")
    ours = {each["kind"]: each for each in found}

    assert not ours.keys() & {"StatefulSet", "NetworkPolicy", "PodDisruptionBudget"}
    assert [each["kind"] for each in found].count("Service") == 1
    assert (
        ours["Deployment"]["spec"]["replicas"],
        ours["Deployment"]["spec"]["strategy"]["type"],
    ) == (1, "Recreate")
    assert ours["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteOnce"]
    server = json.dumps([ours["Deployment"]["spec"], ours["ConfigMap"]["data"]]).lower()
    assert "zookeeper" not in server and "broker" not in server


def test_the_ids_can_be_left_to_openshift():
    text = render(*IMAGE, "--set", "fixedIds=false")

    assert not any(field in text for field in ("runAsUser:", "runAsGroup:", "fsGroup:"))
    assert text.count("runAsNonRoot: true") == 4


def test_nothing_needs_the_network_before_a_mesh_is_up_and_all_ports_are_declared():
    found = {
        (each["kind"], each["metadata"]["name"]): each["spec"]
        for each in objects()
        if "spec" in each
    }

    assert "initContainers" not in found["Deployment", "leader"]["template"]["spec"]
    assert {each["port"] for each in found["Service", "leader-zookeeper"]["ports"]} == {
        2181,
        2888,
        3888,
    }
