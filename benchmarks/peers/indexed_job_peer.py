"""A Kubernetes Indexed Job, the native reference.    indexed_job_peer.py pods chain|fan N

Needs kubectl. PEER_NAMESPACE and PEER_IMAGE say where and what to run.
"""

import json
import os
import subprocess
import sys
import uuid

KUBECTL = ["kubectl", "--namespace", os.environ.get("PEER_NAMESPACE", "default")]
IMAGE = os.environ.get("PEER_IMAGE", "testbed.invalid/busybox:1")


def main(where: str, shape: str, count: int) -> None:
    if where != "pods":
        sys.exit("a Job runs only in pods")
    name = f"indexed-{uuid.uuid4().hex[:8]}"
    container = {"name": "main", "image": IMAGE, "command": ["true"]}
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "containers": [container],
    }
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": 1 if shape == "chain" else count,
            "backoffLimit": 0,
            "template": {"spec": pod},
        },
    }
    create = [*KUBECTL, "create", "--validate=false", "-f", "-"]
    subprocess.run(create, input=json.dumps(job), text=True, check=True)
    wait = [*KUBECTL, "wait", f"job/{name}", "--for=condition=Complete", "--timeout=300s"]
    subprocess.run(wait, check=True)
    subprocess.run([*KUBECTL, "delete", f"job/{name}", "--wait=false"], check=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
