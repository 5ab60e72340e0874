"""The chart on the testbed, with the Dockerfile's image."""

import contextlib
import re
import signal
import socket

import pytest

from tests.deploy.api import Api
from tests.support import repos
from tests.support.gate import Gate
from tests.support.servers.files_server import FilesServer
from tests.support.servers.object_store import SECRET_KEY
from tests.support.servers.secured import new_password
from tests.support.user import maki
from tests.support.waiting import until

STAGES = ("deleted", "killed", "upgraded", "restarted", "warm")


@pytest.fixture
def gate(testbed):
    """The ledger of what really started."""
    with contextlib.closing(Gate(testbed.host_for_pods)) as gate:
        yield gate


@pytest.fixture
def publish(testbed, tmp_path):
    """Gives a job's definition the address of a git repository."""
    with contextlib.closing(FilesServer(tmp_path / "served", testbed.host_for_pods)) as server:

        def publish(definition):
            repos.commit(server.folder / "job", {"maki.yml": definition})
            repos.git(server.folder / "job", "update-server-info")
            return f"{server.url}/job/.git"

        yield publish


def chain(gate, names):
    """Each action waits at the gate, and adds its name to the artifact of the one before.

    The one called `warm` runs in the unit of that name.
    """
    actions = []
    for name, before in zip(names, (None, *names), strict=False):
        inherit = f'cp "$LEADER_INPUTS/{before}/trail" .; ' if before else ""
        script = f"{inherit}echo before; {gate.wait(name)}; echo after; echo {name} >>trail"
        unit = name if name == "warm" else "none"
        actions.append({"name": name, "run": script, "artifacts": ["trail"], "unit": unit})
    return maki(*actions)


def assert_each_ran_once(api, gate, names):
    job = api.await_end()
    assert job["state"] == "complete", job
    assert gate.arrivals == list(names)
    assert [len(action["attempts"]) for action in job["actions"]] == [1] * len(names)
    for name in names:
        assert api.request("GET", f"/jobs/job/log?action={name}").data == b"before\nafter\n"
    trail = api.request("GET", f"/jobs/job/artifact?action={names[-1]}&path=trail").data
    assert trail.decode().split() == list(names)


def serving_pod(api):
    return until(lambda: api.job()["leader"])["host"]


def uids(release, *components):
    return {pod["metadata"]["uid"] for each in components for pod in release.pods(each).values()}


def assert_hidden(credentials, examined, release):
    logs = [release.kubectl("logs", pod) for pod in release.pods("server")]
    specs = release.kubectl("get", "pods,configmaps", "--output", "yaml")
    assert logs and not [each for each in credentials if each in "".join([examined, specs, *logs])]


def broker_allows(host, login, password, frame):
    hello = f"CONNECT\naccept-version:1.2\nhost:/\nlogin:{login}\npasscode:{password}\n\n\0"
    with socket.create_connection((host, 61613), 10) as connection:
        connection.sendall(f"{hello}{frame}\nreceipt:1\n\n\0".encode())
        answer = b""
        while (
            b"ERROR" not in answer and b"RECEIPT" not in answer and (more := connection.recv(999))
        ):
            answer += more
    return b"RECEIPT" in answer and b"ERROR" not in answer


def assert_pods_can_only_report(release):
    host, password = release.address("leader-broker"), release.credentials()["pod-broker-password"]
    report = "SEND\ndestination:/queue/leader.other.1.reports"
    assert broker_allows(host, "pod", password, report)
    assert not broker_allows(host, "leader", password, report)
    for frame in (
        "SUBSCRIBE\nid:1\ndestination:/queue/leader.other.1.reports",
        "SUBSCRIBE\nid:1\ndestination:/topic/leader.other.events",
        "SEND\ndestination:/topic/leader.other.1.orders",
    ):
        assert not broker_allows(host, "pod", password, frame)


@pytest.mark.timeout(900)
def test_with_bundled_services_a_job_outlasts_every_pod_of_the_release(release, gate, publish):
    release.add_volumes(4, "ReadWriteOnce")
    release.add_volumes(1, "ReadWriteMany")
    release.deploy()
    credentials, bundled = release.credentials(), uids(release, "zookeeper", "broker")
    api = Api(f"http://{release.address('leader')}:8420", credentials["token"])
    api.await_answer()
    assert release.get("poddisruptionbudget", "leader")["status"]["disruptionsAllowed"] == 1
    assert b"<script" in api.page("/schedules")
    api.request("POST", "/units", {"name": "warm", "cpu": "100m", "memory": "128Mi"})
    api.submit(publish(chain(gate, STAGES)))

    gate.await_arrival("deleted")
    with api.never_failing():
        release.kubectl("delete", "pod", first := serving_pod(api))
        release.kubectl("rollout", "status", "deployment/leader", "--timeout", "120s")
    assert serving_pod(api) != first
    gate.open("deleted")

    # This action ends while its job has no leader.
    gate.await_arrival("killed")
    release.signal_server(serving_pod(api), signal.SIGKILL)
    gate.open("killed")

    gate.await_arrival("upgraded")
    release.kubectl("wait", "--for", "condition=Available", "deployment/leader", "--timeout", "90s")
    api.await_answer()
    before = uids(release, "server")
    with api.never_failing():
        release.deploy({"settings": {"retention": "30d"}})
    assert len(after := uids(release, "server")) == 2 and not after & before
    assert uids(release, "zookeeper", "broker") == bundled
    assert release.credentials() == credentials
    gate.open("upgraded")

    gate.await_arrival("restarted")
    release.kubectl("delete", "pod", "leader-broker-0", "leader-zookeeper-2")
    gate.open("restarted", "warm")
    # If that member led the others, the API refuses until they have elected another.
    for service in ("broker", "zookeeper"):
        release.kubectl("rollout", "status", f"statefulset/leader-{service}", "--timeout", "120s")
    api.await_answer()
    assert_each_ran_once(api, gate, STAGES)
    api.request("DELETE", "/units/warm")

    examined = release.helm("test", "leader", "--logs")
    assert "a pod stored an artifact" in examined and "rights.spark" in examined
    assert_hidden(credentials.values(), examined, release)
    until(lambda: release.left_by_jobs() == [])
    assert_pods_can_only_report(release)
    assert "must stay 3" in release.deploy({"zookeeper": {"replicas": 5}}, succeeds=False)

    release.helm("uninstall", "leader", "--wait", "--cascade", "foreground")
    release.deploy()
    api = Api(f"http://{release.address('leader')}:8420", credentials["token"])
    api.await_answer()
    assert_each_ran_once(api, gate, STAGES)


@pytest.mark.timeout(600)
def test_with_locked_external_services_s3_and_tls(external, s3, release, testbed, gate, publish):
    pem, broker, login = external.certificates, external.broker, f"leader:{new_password()}"
    secrets = {
        "mine": {"token": (token := "a-token-of-my-own-choice")},
        "zookeeper": {"login": login},
        "broker": {"broker": broker.url("leader"), "pod-broker": broker.url("pods")},
        "authority": {"ca.crt": pem.ca.read_text()},
        "s3": s3.variables,
    }
    for name, data in secrets.items():
        release.create("Secret", name, stringData=data)
    release.kubectl("create", "secret", "tls", "tls", "--cert", pem.cert, "--key", pem.key)
    release.deploy({
        "existingSecret": "mine",
        "zookeeper": {
            "external": f"{external.zookeeper.tls}/leader",
            "loginSecret": "zookeeper", "caSecret": "authority", "clientSecret": "tls",
        },
        "broker": {"externalSecret": "broker", "caSecret": "authority"},
        "storage": {"s3": (location := s3.new_location())},
        "envFrom": [{"secretRef": {"name": "s3"}}],
        "tlsSecret": "tls",
        "ingress": {"host": "leader.test", "tlsSecret": "tls"},
        "jobs": {"spark": False, "podSecurity": "restricted"},
        "rbac": {"readNodes": True},
    })  # fmt: skip
    url = f"https://{release.address('leader')}:8420"
    api = Api(url, token, ca_certs=str(pem.ca), assert_hostname=testbed.host_for_pods)
    api.await_answer()
    api.submit(publish(chain(gate, names := ("first", "second"))))

    gate.await_arrival("first")
    with api.never_failing():
        release.kubectl("delete", "pod", serving_pod(api))
    gate.open(*names)

    assert_each_ran_once(api, gate, names)
    assert s3.keys(location) and release.get("statefulsets,persistentvolumeclaims")["items"] == []
    examined = release.helm("test", "leader", "--logs")
    assert f"a pod stored an artifact in {location}" in examined
    assert re.findall(r"(?m)^warning +(\S+)", examined) == ["rights.spark"]
    assert "it may cap sizes" in examined
    hidden = (token, SECRET_KEY, login[7:23], *(each[:16] for each in broker.passwords.values()))
    assert_hidden(hidden, examined, release)


@pytest.mark.timeout(900)
def test_the_small_form_outlasts_its_pod_and_moves_to_the_large_one(release, gate, publish):
    release.add_volumes(5, "ReadWriteOnce")
    release.deploy({"standalone": True})
    token = release.credentials()["token"]
    api = Api(f"http://{release.address('leader')}:8420", token)
    api.await_answer()
    assert len(release.get("pods,persistentvolumeclaims")["items"]) == 2
    api.request("POST", "/units", {"name": "warm", "cpu": "100m", "memory": "128Mi"})
    api.submit(publish(chain(gate, names := ("deleted", "killed", "warm"))))

    gate.await_arrival("deleted")
    release.kubectl("delete", "pod", serving_pod(api))
    gate.open("deleted")
    gate.await_arrival("killed")
    (pod,) = until(lambda: release.pods("server"))
    release.signal_server(pod, signal.SIGKILL)
    gate.open("killed", "warm")

    gate.await_arrival("warm")
    release.kubectl("wait", "--for", "condition=Available", "deployment/leader", "--timeout", "90s")
    api.await_answer()
    assert_each_ran_once(api, gate, names)
    api.request("DELETE", "/units/warm")
    assert "Leader connected to a container" in release.helm("test", "leader", "--logs")
    until(lambda: release.left_by_jobs() == [])

    release.deploy({"storage": {"volume": {"accessMode": "ReadWriteOnce"}}})

    api.await_answer()
    assert api.request("GET", "/jobs").json()["jobs"] == []
    earlier = ("leader", "logs", "job", "warm", "--home", "/storage/home", "--zookeeper", "")
    assert release.kubectl("exec", "deployment/leader", "--", *earlier) == "before\nafter\n"


@pytest.mark.timeout(600)
def test_of_two_teams_neither_can_read_the_others_secret(release, publish):
    release.add_volumes(1, "ReadWriteOnce")
    data, pay = release.team_namespaces.values()
    teams = {"data": {"namespace": data}, "pay": {"namespace": pay, "private": True}}
    release.deploy({"standalone": True, "settings": {"teams": teams}})
    release.kubectl(
        "create", "secret", "generic", "bank", "--from-literal=key=hush", "--namespace", pay
    )
    url = f"http://{release.address('leader')}:8420"
    admin = Api(url, release.credentials()["token"])
    admin.await_answer()
    action = {"name": "a", "run": 'test "$KEY" = hush', "secrets": {"KEY": "bank/key"}}
    repo = publish(maki({**action, "start-timeout": "20s", "relaunches": 0}))

    apis, jobs = {}, {}
    for team in teams:
        token = {"name": team, "role": "operator", "teams": [team]}
        apis[team] = Api(url, admin.request("POST", "/tokens", token).json()["token"])
        apis[team].await_answer()
        apis[team].submit(repo, team)
        jobs[team] = apis[team].await_end(team)

    assert (jobs["pay"]["namespace"], jobs["pay"]["state"]) == (pay, "complete")
    assert (jobs["data"]["namespace"], jobs["data"]["state"]) == (data, "failed")
    assert "bank" in jobs["data"]["failure"]
    assert [job["id"] for job in apis["data"].request("GET", "/jobs").json()["jobs"]] == ["data"]
    as_a_pod = ("--as", f"system:serviceaccount:{data}:default", "--namespace", pay)
    assert "Forbidden" in release.kubectl("get", "secret", "bank", *as_a_pod, succeeds=False)
