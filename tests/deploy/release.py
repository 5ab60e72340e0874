"""A release of the chart on the testbed, in namespaces of its own."""

import base64
import json
import os
import secrets
import subprocess
from pathlib import Path

from tests.support.servers.services import TESTBED_HOME
from tests.support.user import processes_with

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/chart"
PREPARED = TESTBED_HOME / "deploy"
TOOLS = PREPARED / "tools"
HELM, COMPOSE = TOOLS / "bin/helm", TOOLS / "bin/docker-compose"
KUBECTL = TESTBED_HOME / "tools/bin/kubectl"
SMALL = {"requests": {"cpu": "10m", "memory": "64Mi"}}


def run(*command, stdin=None, succeeds=True):
    done = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, text=True, check=False
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stdout + done.stderr


class Release:
    def __init__(self, testbed, folder):
        self.namespace = f"chart-{secrets.token_hex(4)}"
        self.jobs_namespace = f"{self.namespace}-jobs"
        self.team_namespaces = {team: f"{self.namespace}-{team}" for team in ("data", "pay")}
        self._folder = folder
        self._access = ("--kubeconfig", testbed.kubeconfig, "--namespace", self.namespace)
        bundled = {
            "image": "testbed.invalid/services:deploy",
            "storageClass": self.namespace,
            "resources": SMALL,
        }
        base = {
            "image": {"repository": "testbed.invalid/leader", "tag": "deploy"},
            "resources": SMALL,
            "zookeeper": bundled,
            "broker": bundled,
            "storage": {"volume": {"storageClass": self.namespace}},
            "settings": {
                "image": testbed.python_image,
                "max-cpu": 1,
                "max-memory": "1Gi",
                "defaults": {"resources": {"cpu": "10m", "memory": "64Mi"}},
            },
        }
        (folder / "values.json").write_text(json.dumps(base))
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("Namespace", self.namespace, labels=labels)

    def kubectl(self, *arguments, **options):
        return run(KUBECTL, *self._access, *arguments, **options)

    def helm(self, *arguments, **options):
        return run(HELM, *self._access, *arguments, **options)

    def deploy(self, values=None, **options):
        """Installs or upgrades it, and waits until it is ready."""
        return self.helm(
            *("upgrade", "--install", "leader", CHART, "--wait", "--timeout", "240s"),
            *("--values", self._folder / "values.json", "--values", "-"),
            stdin=json.dumps(values or {}),
            **options,
        )

    def create(self, kind, name, labels=None, **body):
        metadata = {"name": name, "labels": labels or {}}
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **body}
        self.kubectl("create", "--filename", "-", stdin=json.dumps(manifest))

    def add_volumes(self, count, mode):
        """The testbed provisions none by itself."""
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        for name in (f"{self.namespace}-{secrets.token_hex(3)}" for _ in range(count)):
            (self._folder / name).mkdir()
            spec = {
                "storageClassName": self.namespace,
                "capacity": {"storage": "20Gi"},
                "accessModes": [mode],
                "local": {"path": str(self._folder / name)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            }
            self.create("PersistentVolume", name, labels={"test": self.namespace}, spec=spec)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output", "json"))

    def pods(self, component):
        """Those that aren't leaving, by name."""
        found = self.get("pods", "--selector", f"app.kubernetes.io/component={component}")["items"]
        return {p["metadata"]["name"]: p for p in found if "deletionTimestamp" not in p["metadata"]}

    def signal_server(self, pod, number):
        """From the node, which is this machine, so that the pod gets no notice."""
        pids = processes_with(f"HOSTNAME={pod}\0")
        (server,) = (pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "leader\n")
        os.kill(server, number)

    def address(self, service):
        return self.get("service", service)["spec"]["clusterIP"]

    def credentials(self):
        data = self.get("secret", "leader")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def left_by_jobs(self):
        return self.kubectl(
            "get", "pods,secrets", "--namespace", self.jobs_namespace, "--output", "name"
        ).split()

    def close(self):
        # pytest shows this only for a test that has failed.
        print(self.kubectl("get", "pods,events"))
        servers = ("--selector", "app.kubernetes.io/component=server")
        print(self.kubectl("logs", *servers, "--tail", "40", "--ignore-errors"))
        namespaces = (self.namespace, self.jobs_namespace, *self.team_namespaces.values())
        self.kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--timeout", "120s")
        self.kubectl("delete", "persistentvolumes", "--selector", f"test={self.namespace}")
        roles = ("clusterroles,clusterrolebindings", f"leader.{self.namespace}")
        self.kubectl("delete", *roles, "--ignore-not-found")
