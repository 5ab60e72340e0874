"""Builds the PersistentVolumeClaim of a job's workspace, and mounts it in a pod."""

from typing import Any

from leader.adapters.clusters.kubernetes.manifests.pod_security import NOBODY
from leader.core.model.formatting import show_memory
from leader.core.model.plan import Workspace
from leader.ports.cluster import JobContext
from leader_executor import pod

Json = dict[str, Any]

LABEL = "leader/workspace"
VOLUME = "leader-workspace"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# `fsGroup` changes no files that outlast the pod in these volumes.
SAFE_FROM_FS_GROUP = {"emptyDir", "secret", "configMap", "projected", "downwardAPI", "hostPath"}


def claim_name(context: JobContext) -> str:
    return f"{context.slug}-workspace"


def claim_spec(workspace: Workspace) -> Json:
    return {
        "accessModes": ["ReadWriteMany" if workspace.many_nodes else "ReadWriteOnce"],
        "resources": {"requests": {"storage": show_memory(workspace.size)}},
        **({"storageClassName": workspace.storage_class} if workspace.storage_class else {}),
    }


def mount(context: JobContext, spec: Json, main: Json, *, read_only: bool = False) -> None:
    claim = {"claimName": claim_name(context)}
    spec["volumes"] = [*spec.get("volumes", ()), {"name": VOLUME, "persistentVolumeClaim": claim}]
    mounted: Json = {"name": VOLUME, "mountPath": pod.WORKSPACE_VOLUME}
    if read_only:
        mounted["readOnly"] = True
    main["volumeMounts"] = [*main.get("volumeMounts", ()), mounted]


def add_fs_group(spec: Json) -> None:
    """Let any user write to a new disk, which belongs to root. Call this before `mount`.

    A pod with a lasting volume of its own is left alone, since the kubelet would change the group
    of that volume's files too.
    """
    given = spec.get("securityContext", {})
    only_safe = all(SAFE_FROM_FS_GROUP & set(volume) for volume in spec.get("volumes", ()))
    if isinstance(given, dict) and "fsGroup" not in given and only_safe:
        # With the default policy, each pod's start would visit every file.
        group = {"fsGroup": NOBODY, "fsGroupChangePolicy": "OnRootMismatch"}
        spec["securityContext"] = {**group, **given}


def keep_on_one_node(context: JobContext, spec: Json, last_node: str | None) -> None:
    """Add to a pod's affinity that it joins the job's other pods, or else returns to their node.

    The scheduler waives the requirement for a pod that has the label itself and finds no other.
    """
    affinity = spec.get("affinity", {})
    if not _is_well_typed(affinity):
        return
    term = {
        "labelSelector": {"matchLabels": {LABEL: context.slug}},
        "topologyKey": "kubernetes.io/hostname",
    }
    if affinity.get("podAffinity", {}).get(REQUIRED):
        # The scheduler looks for one pod that matches all required terms, and would find none.
        affinity = _with(
            affinity, "podAffinity", PREFERRED, {"weight": 100, "podAffinityTerm": term}
        )
    else:
        affinity = _with(affinity, "podAffinity", REQUIRED, term)
    if last_node:
        # This is no requirement, so that the job outlives the node if its volume does.
        node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [last_node]}]}
        affinity = _with(affinity, "nodeAffinity", PREFERRED, {"weight": 100, "preference": node})
    spec["affinity"] = affinity


def _with(affinity: Json, kind: str, strength: str, term: Json) -> Json:
    rules = affinity.get(kind, {})
    return {**affinity, kind: {**rules, strength: [*rules.get(strength, ()), term]}}


def _is_well_typed(affinity: Any) -> bool:
    """Tell whether terms can be added to a patch's affinity. The API server reports one that is wrong."""
    return isinstance(affinity, dict) and all(
        isinstance(rules, dict)
        and isinstance(rules.get(PREFERRED, []), list)
        and (kind != "podAffinity" or isinstance(rules.get(REQUIRED, []), list))
        for kind, rules in affinity.items()
    )
