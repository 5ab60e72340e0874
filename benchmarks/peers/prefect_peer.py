"""Prefect 3, a task per step.    prefect_peer.py local|pods chain|fan N

Needs prefect and prefect-kubernetes. Starts Prefect's temporary server unless PREFECT_API_URL
names a running one. PEER_TUNED=1 shortens the poll.
KUBECONFIG, PEER_NAMESPACE and PEER_IMAGE say where and what to run.
"""

import os
import subprocess
import sys
import uuid

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_EPHEMERAL_ENABLED="true",
)

from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner

WHERE, SHAPE, COUNT = sys.argv[1], sys.argv[2], int(sys.argv[3])
IMAGE = os.environ.get("PEER_IMAGE", "testbed.invalid/busybox:1")

if WHERE == "pods":
    from prefect_kubernetes import KubernetesCredentials, KubernetesJob


@task
def local_step() -> None:
    subprocess.run(["true"], check=True)


@task
def pod_step() -> None:
    container = {"name": "main", "image": IMAGE, "command": ["true"]}
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "containers": [container],
    }
    job = KubernetesJob(
        credentials=KubernetesCredentials(),
        namespace=os.environ.get("PEER_NAMESPACE", "default"),
        v1_job={
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": f"prefect-{uuid.uuid4().hex[:8]}"},
            "spec": {"backoffLimit": 0, "template": {"spec": pod}},
        },
    )
    if os.environ.get("PEER_TUNED") == "1":
        # The field is declared as whole seconds; a copy takes a fraction.
        job = job.model_copy(update={"interval_seconds": 0.1 if SHAPE == "chain" else 2})
    job.trigger().wait_for_completion()


@flow(task_runner=ThreadPoolTaskRunner(max_workers=COUNT if WHERE == "pods" else 2))
def workload() -> None:
    step = pod_step if WHERE == "pods" else local_step
    if SHAPE == "chain":
        for _ in range(COUNT):
            step()
    else:
        for future in [step.submit() for _ in range(COUNT)]:
            future.result()


if __name__ == "__main__":
    workload()
