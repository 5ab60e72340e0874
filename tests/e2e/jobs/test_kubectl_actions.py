"""Actions with `kubectl`, which run here with the real kubectl and API server."""

import os

from tests.support.servers.services import TESTBED_HOME

JOB = """
params: {goal: Done}
flow:
  - name: watch
    for-each: [good, bad, gone]
    files:
      object.yaml: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${{ item }}"}
        data: {phase: New}
    kubectl:
      command: [create, --filename, object.yaml, --namespace, NAMESPACE, --kubeconfig, CONFIG]
      until: data.phase == ${{ params.goal }}
      fail-if: data.phase in (Lost, Broken)
      outputs: {name: "{.metadata.name}", lines: {jq: ".data.phase, .kind"}}
"""


def test_an_object_is_watched_until_it_is_done_has_failed_or_is_gone(laptop, testbed, namespace):
    laptop.env["PATH"] = f"{os.environ['PATH']}:{TESTBED_HOME}/tools/bin"
    job = JOB.replace("NAMESPACE", namespace.name).replace("CONFIG", str(testbed.kubeconfig))
    running = laptop.start_job(job, "--parallelism", "3")
    for name in ("good", "bad", "gone"):
        running.await_text(f"ConfigMap {name}: data.phase is New")

    for name, phase in (("good", "Done"), ("bad", "Broken")):
        changed = {**namespace.get("configmaps", name), "data": {"phase": phase}}
        namespace.api.request("PUT", namespace.path("configmaps", name), changed)
    namespace.delete("configmaps", "gone")
    running.finish(expect=1)

    assert laptop.action("watch[0]")["outputs"] == {"name": "good", "lines": "Done\nConfigMap"}
    assert "ConfigMap bad has failed: data.phase in (Lost, Broken)" in laptop.log("watch[1]")
    assert 'configmaps "gone" not found' in laptop.log("watch[2]")
