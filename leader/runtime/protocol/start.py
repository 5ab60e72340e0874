"""Builds the messages to an executor, above all the one that lets it start its command."""

import contextlib
import json
import zlib
from typing import Any

import msgspec

from leader.core.model.effects import PingExecutor, SendPrepare, SendStart
from leader.expressions import syntax
from leader.ports.storage import Artifacts
from leader_executor import wire

# This many upload URLs are signed ahead, so that an executor can store parts with no leader.
SIGNED_PARTS = 8
# An object store charges for each write, so output is stored only this often.
DURABLE_LOG_SECONDS = 3.0


def encode_start(
    effect: SendStart,
    key: str,
    artifacts: Artifacts,
    *,
    max_relayed: int | None,
    sharing: dict[str, Any] | None = None,
) -> bytes:
    """Return a start message. `max_relayed` is None if the executor shares the leader's files.

    Without `sharing`, the container installs the action's requirements for itself.
    """
    spec, inputs = effect.spec, b""
    texts = effect.to_expand or spec
    header = {
        "kind": "go",
        "container": effect.container,
        "nonce": effect.nonce,
        "argv": texts.argv,
        "env": {**effect.variables, **texts.env, **_own(effect.variables)},
        "files": {**effect.shared_files, **spec.files},
        "paths": spec.paths,
        "timeout": spec.policy.timeout,
        "artifacts": spec.artifacts,
        "own_files": texts.own_files,
        "output_files": spec.output_files,
        "stdout_outputs": spec.stdout_outputs,
    }
    if texts.layout:
        header["layout"] = msgspec.to_builtins(texts.layout)
    if spec.launcher:
        header["launcher"] = spec.launcher
    if sharing:
        header["sharing"] = sharing
    if not artifacts.folder:
        header["durable_every"] = DURABLE_LOG_SECONDS
    if spec.artifacts or effect.inputs:
        header["way"] = _artifact_backend(effect, artifacts, max_relayed)
    if effect.inputs:
        listed = [(folder, each.name, each.size, each.digest) for folder, each in effect.inputs]
        inputs = zlib.compress(json.dumps(listed).encode(), 1)
    return wire.encode(key, header, inputs)


def encode_prepare(effect: SendPrepare, key: str, sharing: dict[str, Any] | None = None) -> bytes:
    spec = effect.spec
    header: dict[str, Any] = {
        "kind": "prepare",
        "container": effect.container,
        "argv": spec.prepare,
        "env": spec.env,
        "files": {**effect.shared_files, **spec.files},
        "paths": spec.paths,
    }
    if sharing:
        header.update(sharing=sharing, launcher=spec.launcher, timeout=spec.policy.timeout)
    # The preparation may read any of the action's `files`, so it needs their final texts.
    if any(syntax.OPENING in text for text in spec.own_files.values()):
        header["too_early"] = True
    else:
        header["own_files"] = spec.own_files
    return wire.encode(key, header)


def encode_ping(effect: PingExecutor, key: str) -> bytes:
    return wire.encode(key, {"kind": "hail", "container": effect.container})


def sharing_with(grant: dict[str, str], artifacts: Artifacts, max_relayed: int) -> dict[str, Any]:
    """Return what a container needs to share an environment with the job's others."""
    if artifacts.folder:
        return {**grant, "way": {"limit": max_relayed}}
    authorities = None
    with contextlib.suppress(OSError):  # the container then installs its own
        authorities = artifacts.authorities()
    return {**grant, "way": {"uploads": {}, "authorities": authorities}}


def _own(variables: dict[str, str]) -> dict[str, str]:
    """Return the variables that an action's `env` can't replace."""
    return {name: value for name, value in variables.items() if name.startswith("LEADER_")}


def _artifact_backend(
    effect: SendStart, artifacts: Artifacts, max_relayed: int | None
) -> dict[str, Any]:
    if artifacts.folder:
        return {"folder": str(artifacts.folder)} if max_relayed is None else {"limit": max_relayed}
    uploads: dict[str, str] = {}
    authorities = None
    with contextlib.suppress(OSError):  # the executor then asks for URLs
        authorities = artifacts.authorities()
        for number in range(SIGNED_PARTS if effect.spec.artifacts else 0):
            part = wire.part_name(effect.container, number)
            uploads[part] = artifacts.signed_url(part, write=True)
    return {"uploads": uploads, "authorities": authorities}
