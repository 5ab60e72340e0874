"""Builds what is sent to the engine: a container's configuration, and the files that it gets."""

import io
import json
import os
import tarfile
from collections.abc import Mapping
from typing import Any

from leader.adapters.clusters.docker import pod_settings
from leader.adapters.clusters.executor_zip import EXECUTOR_ARGUMENTS, executor_zip
from leader.core.model.effects import CreateContainer
from leader.ports.cluster import JobContext
from leader_executor import interpreter, pod, wire
from leader_executor.direct import frames

Json = dict[str, Any]

INSTALLATION_LABEL = "leader/installation"
JOB_LABEL = "leader/job"
UNIT_LABEL = "leader/unit"
# Only the container of an attempt, or of a unit's host, has this label.
UID_LABEL = "leader/uid"
WORKSPACE_LABEL = "leader/workspace"
TERMINATION_MESSAGE = f"{pod.SCRATCH}/termination-log"
# A larger bundle is fetched from the leader, so that creating a container stays quick.
MAX_INLINE_BUNDLE = 16 * 2**20
LEAST_CPU_SHARES = 2


def owner_labels(context: JobContext) -> dict[str, str]:
    owner = UNIT_LABEL if context.is_unit else JOB_LABEL
    return {INSTALLATION_LABEL: context.installation, owner: context.slug}


def interpreter_name(context: JobContext) -> str:
    """Return the name of the volume with a copy of Python, and of the container that fills it."""
    return f"{context.slug}-python.{context.generation}"


def workspace_name(context: JobContext) -> str:
    return f"{context.slug}-workspace"


def workspace_mount(context: JobContext) -> Json:
    return {"Type": "volume", "Source": workspace_name(context), "Target": pod.WORKSPACE_VOLUME}


def container_config(
    context: JobContext,
    effect: CreateContainer,
    *,
    image: str,
    has_python: bool,
    secrets: Mapping[str, str],
    is_podman: bool,
    entry_point: Json | None,
    reads_workspace: bool = False,
) -> Json:
    size, own, uid = effect.size, pod_settings.read(effect.spec), os.urandom(16).hex()
    boot = {
        **context.executor_config(effect),
        "bundle_size": context.bundle.stat().st_size if context.bundle else 0,
        "last_words": TERMINATION_MESSAGE,
        **({"entry_point": entry_point} if entry_point else {}),
    }
    mounts = own.mounts if has_python else [_interpreter_mount(context, True), *own.mounts]
    if context.shares_workspace(effect.spec):
        boot["workspace"] = pod.WORKSPACE
        mounts = [*mounts, workspace_mount(context)]
    if reads_workspace and (owner := context.owner_of_workspace):
        mounts = [*mounts, {**workspace_mount(owner), "ReadOnly": True}]
    env = {**own.env, **secrets, pod.BOOT_VARIABLE: json.dumps(boot), pod.UID_VARIABLE: uid}
    program, *arguments = ["python3"] if has_python else interpreter.launcher(pod.INTERPRETER)
    ports = _ports(context, effect.container)
    host: Json = {
        **({"Memory": size.memory, "MemorySwap": size.memory} if own.limits_memory else {}),
        # As on Kubernetes, the CPU is a share and no limit.
        "CpuShares": max(size.millicores * 1024 // 1000, LEAST_CPU_SHARES),
        "ShmSize": size.memory,
        "Mounts": mounts,
        "PortBindings": {port: [{"HostIp": "127.0.0.1", "HostPort": ""}] for port in ports},
    }
    if size.gpus:
        host["DeviceRequests"] = [{"Count": size.gpus, "Capabilities": [["gpu"]]}]
    # Podman names the host by itself, and would run this health check as a program.
    only_docker: Json = {} if is_podman else {"Healthcheck": {"Test": ["NONE"]}}
    if not is_podman:
        host["ExtraHosts"] = ["host.docker.internal:host-gateway"]
    return {
        **only_docker,
        **_plain(image, [program], [*arguments, *EXECUTOR_ARGUMENTS]),
        "User": own.user,
        "Env": [f"{name}={value}" for name, value in env.items()],
        "Labels": {**owner_labels(context), UID_LABEL: uid, "leader/action": effect.spec.name},
        "ExposedPorts": {port: {} for port in ports},
        "HostConfig": host,
    }


def interpreter_config(context: JobContext, image: str) -> Json:
    """Return the configuration of the container that copies its Python into a volume."""
    return {
        **_plain(image, ["python3"], [*EXECUTOR_ARGUMENTS, "copy-interpreter", "artifacts"]),
        "User": "0",
        "Labels": owner_labels(context),
        "HostConfig": {"Mounts": [_interpreter_mount(context, False)], "NetworkMode": "none"},
    }


def files_archive(context: JobContext, empty_folders: list[str]) -> bytes:
    """Return a tar archive of what the executor needs, to unpack at a container's root."""
    files = {
        pod.ROUTE_FILE: json.dumps(dict(context.route)).encode(),
        pod.EXECUTOR_FILE: executor_zip(MAX_INLINE_BUNDLE),
    }
    if context.bundle and context.bundle.stat().st_size <= MAX_INLINE_BUNDLE:
        files[wire.bundle_name(context.digest)] = context.bundle.read_bytes()
    # The image's user, whoever that is, must be able to write in the last ones.
    folders = {"/leader": 0o755, pod.FILES: 0o755, pod.SCRATCH: 0o1777}
    folders.update(dict.fromkeys(empty_folders, 0o777))
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, mode in folders.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.type, member.mode = tarfile.DIRTYPE, mode
            archive.addfile(member)
        for name, data in files.items():
            member = tarfile.TarInfo(f"{pod.FILES.lstrip('/')}/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _plain(image: str, entry_point: list[str], arguments: list[str]) -> Json:
    """Return a configuration that overrides how an image would start and stop its program."""
    return {
        "Image": image,
        "Entrypoint": entry_point,
        "Cmd": arguments,
        "StopSignal": "SIGTERM",
    }


def _interpreter_mount(context: JobContext, read_only: bool) -> Json:
    source = interpreter_name(context)
    return {"Type": "volume", "Source": source, "Target": pod.INTERPRETER, "ReadOnly": read_only}


def _ports(context: JobContext, container: str) -> list[str]:
    if "direct" not in context.route:
        return []
    names = (container, "its attempt") if context.is_unit else (container,)
    return [f"{frames.port_of(name, container)}/tcp" for name in names]
