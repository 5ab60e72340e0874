"""Dagster, an op per step, on a fresh SQLite instance.    dagster_peer.py local|pods chain|fan N

Needs dagster and dagster-k8s. The default is the multiprocess executor. PEER_TUNED=1 shortens the
poll and takes the in-process executor, or a preloaded fork server for the fan of pods.
KUBECONFIG, PEER_NAMESPACE and PEER_IMAGE say where and what to run.
"""

import os
import subprocess
import sys
import tempfile
from typing import Any

import dagster as dg

IMAGE = os.environ.get("PEER_IMAGE", "testbed.invalid/busybox:1")
TUNED = os.environ.get("PEER_TUNED") == "1"
STORES = [f"dagster._core.storage.{store}" for store in ("runs", "event_log", "schedules")]
PRELOAD = ["dagster", "dagster_k8s", *STORES]


def run_pod(context: dg.OpExecutionContext, shape: str) -> None:
    from dagster_k8s import PipesK8sClient

    tuning: dict[str, Any] = {"poll_interval": 0.1 if shape == "chain" else 1.0} if TUNED else {}
    client = PipesK8sClient(
        load_incluster_config=False, kubeconfig_file=os.environ.get("KUBECONFIG"), **tuning
    )
    client.run(
        context=context,
        image=IMAGE,
        command=["true"],
        namespace=os.environ.get("PEER_NAMESPACE", "default"),
        base_pod_spec={"automount_service_account_token": False},
    )


def executor(where: str, shape: str, count: int) -> dg.ExecutorDefinition:
    config: dict[str, Any] = {"max_concurrent": count if where == "pods" else 2}
    if TUNED and (where, shape) != ("pods", "fan"):
        return dg.in_process_executor
    if TUNED:
        config["start_method"] = {"forkserver": {"preload_modules": PRELOAD}}
    return dg.multiprocess_executor.configured(config)


def build(where: str, shape: str, count: int) -> dg.JobDefinition:
    @dg.op(ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
    def step(context: dg.OpExecutionContext) -> None:
        if where == "pods":
            run_pod(context, shape)
        else:
            subprocess.run(["true"], check=True)

    @dg.job(executor_def=executor(where, shape, count))
    def workload() -> None:
        last = step()
        for _ in range(count - 1):
            last = step(after=last) if shape == "chain" else step()

    return workload


def main(where: str, shape: str, count: int) -> bool:
    job = dg.build_reconstructable_job(
        "dagster_peer",
        "build",
        (where, shape, count),
        reconstructor_working_directory=os.path.dirname(os.path.abspath(__file__)),
    )
    with (
        tempfile.TemporaryDirectory() as home,
        dg.DagsterInstance.local_temp(
            home, overrides={"telemetry": {"enabled": False}}
        ) as instance,
        dg.execute_job(job, instance) as result,
    ):
        return result.success and len(result.get_step_success_events()) == count


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1], sys.argv[2], int(sys.argv[3])) else 1)
