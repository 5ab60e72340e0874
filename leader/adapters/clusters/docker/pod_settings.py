"""Translates the parts of an action's `pod` that a Docker container can have."""

import functools
import posixpath
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from leader.adapters.clusters.pod_patch import merge
from leader.core.model.plan import ActionSpec, Resources
from leader_frameworks.quantities import parse_cpu, parse_memory

Json = dict[str, Any]

# These say where a pod may run, or describe it, and so change nothing on one machine.
WITHOUT_EFFECT = (
    "affinity", "imagePullPolicy", "imagePullSecrets", "nodeName", "nodeSelector",
    "priorityClassName", "schedulerName", "tolerations", "topologySpreadConstraints",
)  # fmt: skip
# These only forbid things, so an action that works with them works without them too.
ONLY_FORBIDDING = ("allowPrivilegeEscalation", "runAsNonRoot", "seccompProfile")


class PodSettings(Struct):
    image: str | None = None
    working_dir: str | None = None
    user: str = ""
    size: Resources = Resources(0, 0)
    """Holds the size that overrides the action's own. A 0 means that none is set."""
    limits_memory: bool = True
    env: dict[str, str] = {}
    mounts: list[Json] = []
    empty_folders: list[str] = []
    ignored: list[str] = []
    """Names the fields that would change what the action does in a pod, and are left out here."""


def read(spec: ActionSpec) -> PodSettings:
    unpatched: Json = {"spec": {}}
    pod = functools.reduce(merge, spec.patches, unpatched)["spec"]
    containers = {each["name"]: each for each in pod.pop("containers", ())}
    main = containers.pop("main", {})
    found = PodSettings(
        image=main.pop("image", None),
        working_dir=main.pop("workingDir", None) if spec.entry_point else None,
        ignored=[f"container {n}" for n in containers],
    )
    found.limits_memory = _limits_memory(spec)
    _read_user(found, pod.pop("securityContext", {}), main.pop("securityContext", {}))
    _read_size(found, main.pop("resources", {}))
    for variable in main.pop("env", ()):
        if "valueFrom" in variable:
            found.ignored.append(f"variable {variable.get('name')}")
        else:
            found.env[str(variable.get("name"))] = str(variable.get("value", ""))
    volumes = {each.get("name"): each for each in pod.pop("volumes", ())}
    for mount in main.pop("volumeMounts", ()):
        _read_mount(found, mount, volumes.get(mount.get("name"), {}))
    found.ignored += _with_effect([*pod, *main])
    return found


def _limits_memory(spec: ActionSpec) -> bool:
    """Tell whether the memory limit is still there after the patches, which may set it to null."""
    limited: Json = {
        "spec": {"containers": [{"name": "main", "resources": {"limits": {"memory": "1"}}}]}
    }
    containers = functools.reduce(merge, spec.patches, limited)["spec"]["containers"]
    main = next(each for each in containers if each["name"] == "main")
    return "memory" in main.get("resources", {}).get("limits", {})


def _with_effect(fields: list[str]) -> Iterator[str]:
    return (field for field in fields if field not in ("name", *WITHOUT_EFFECT))


def _read_user(found: PodSettings, of_pod: Json, of_container: Json) -> None:
    if not isinstance(of_pod, dict) or not isinstance(of_container, dict):
        return
    context = {**of_pod, **of_container}
    if "runAsUser" in context:
        found.user = f"{context.pop('runAsUser')}:{context.pop('runAsGroup', 0)}"
    found.ignored += [field for field in context if field not in ONLY_FORBIDDING]


def _read_size(found: PodSettings, resources: Json) -> None:
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    cpu, memory = requests.get("cpu"), {**requests, **limits}.get("memory")
    try:
        found.size = Resources(parse_cpu(cpu) if cpu else 0, parse_memory(memory) if memory else 0)
    except ValueError:
        found.ignored.append("resources")


def _read_mount(found: PodSettings, mount: Json, volume: Json) -> None:
    target = {"Target": str(mount.get("mountPath")), "ReadOnly": bool(mount.get("readOnly"))}
    host_path, claim = volume.get("hostPath"), volume.get("persistentVolumeClaim")
    if isinstance(host_path, dict):
        source = posixpath.join(str(host_path.get("path")), mount.get("subPath", ""))
        found.mounts.append({"Type": "bind", "Source": posixpath.normpath(source), **target})
    elif isinstance(claim, dict) and not mount.get("subPath"):
        found.mounts.append({"Type": "volume", "Source": str(claim.get("claimName")), **target})
    elif "emptyDir" in volume:
        found.mounts.append(
            {"Type": "volume", "VolumeOptions": {"NoCopy": True}, **target, "ReadOnly": False}
        )
        found.empty_folders.append(str(mount.get("mountPath")))
    else:
        found.ignored.append(f"volume {mount.get('name')}")
