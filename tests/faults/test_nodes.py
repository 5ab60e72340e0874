"""Tests a cluster of two nodes, of which one is drained or lost."""

import hashlib
import subprocess

import pytest

from tests.support.servers.services import TESTBED
from tests.support.user import maki
from tests.support.waiting import until

pytestmark = pytest.mark.alone

PREFERRED = {"weight": 100, "preference": {"matchFields": [
    {"key": "metadata.name", "operator": "In", "values": ["second"]}
]}}  # fmt: skip
ON_SECOND = {
    "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [PREFERRED]}}
}
EVICTED_AT_ONCE = {
    "tolerations": [
        {
            "key": "node.kubernetes.io/unreachable",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 0,
        }
    ]
}


@pytest.fixture
def second_node(testbed):
    testbed.control("add-node")
    yield
    testbed.control("remove-node")


@pytest.fixture
def users(second_node, direct, kubernetes):
    """Give a user of each transport. They share a namespace, and each fault strikes both."""
    return {"direct": direct, "broker": kubernetes}


def nodes_of(user, action):
    return [attempt["node"] for attempt in user.action(action)["attempts"]]


def test_artifacts_cross_nodes_and_a_drain_moves_an_action(users, gate):
    digest = hashlib.sha256(bytes(5_000_000)).hexdigest()
    running = []
    for name, user in users.items():
        make = {
            "name": "make",
            "run": "head -c 5000000 /dev/zero > out",
            "artifacts": ["out"],
            "pod": {"nodeName": "testbed"},
        }
        use = f"sha256sum < $LEADER_INPUTS/make/out; {gate.wait(name)}"
        running.append(user.start_job(maki(make, {"name": "use", "run": use, "pod": ON_SECOND})))
    gate.await_arrival(*users)

    drain = ["kubectl", "drain", "second", "--force", "--delete-emptydir-data", "--timeout=90s"]
    subprocess.run([TESTBED, "exec", *drain], check=True, capture_output=True)

    gate.await_arrival(*users, *users)
    gate.open(*users)
    for each, user in zip(running, users.values(), strict=True):
        each.finish()
        assert (nodes_of(user, "make"), nodes_of(user, "use")) == (
            ["testbed"],
            ["second", "testbed"],
        )
        assert user.reasons("use") == ["lost", "exit"]
        assert "Eviction" in user.action("use")["attempts"][0]["message"]
        for attempt in "12":
            assert user.log("use", "--attempt", attempt).startswith(digest)


def test_a_node_that_is_lost_and_comes_back_runs_nothing_twice_at_once(users, testbed, gate):
    running = []
    for name, user in users.items():
        ends = f"{gate.passing(f'{name}-ends')}; sleep 20; seq 1000; echo x=1 >> $LEADER_OUTPUTS"
        evicted = {**ON_SECOND, **EVICTED_AT_ONCE}
        flow = [
            {"name": "ends", "run": ends, "pod": ON_SECOND},
            {"name": "evicted", "needs": [], "run": gate.wait(f"{name}-evicted"), "pod": evicted},
        ]
        running.append(user.start_job(maki(*flow), "--report", "execution"))
    gate.await_arrival(*(f"{name}-{action}" for name in users for action in ("ends", "evicted")))

    testbed.control("cut-node")

    for each in running:
        each.await_text("evicted: stopping", seconds=180)
    assert "its executor can't be reached" in users["direct"].action("ends")["message"]
    # Their pods may still run, so they must not be started elsewhere.
    assert [len(user.action("evicted")["attempts"]) for user in users.values()] == [1, 1]

    # The node keeps its taint for a moment after it is ready, and would evict a relaunch too.
    subprocess.run([TESTBED, "exec", "kubectl", "cordon", "second"], check=True)
    testbed.control("heal-node")

    until(lambda: all(gate.arrivals.count(f"{name}-evicted") == 2 for name in users), seconds=180)
    gate.open(*(f"{name}-evicted" for name in users))
    for each, user in zip(running, users.values(), strict=True):
        each.finish()
        assert (user.reasons("ends"), user.action("ends")["outputs"]) == (["exit"], {"x": "1"})
        assert user.log("ends").split() == [str(number) for number in range(1, 1001)]
        assert user.reasons("evicted") == ["lost", "exit"]
