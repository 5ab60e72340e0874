"""Starts the executor in a pod or a Docker container, and defines where its files are."""

from __future__ import annotations

import os
import sys
import time

# The job's Secret is mounted here, read-only.
FILES = "/leader/files"
EXECUTOR_FILE = "executor.zip"
ROUTE_FILE = "route.json"
# This folder is an emptyDir.
SCRATCH = "/leader/work"
HOME = f"{SCRATCH}/home"
INTERPRETER = f"{SCRATCH}/python"
# The workspace is a folder on its volume, so that it starts empty even on a disk with lost+found.
WORKSPACE_VOLUME = "/leader/shared"
WORKSPACE = f"{WORKSPACE_VOLUME}/workspace"

BOOT_VARIABLE = "LEADER_BOOT"
UID_VARIABLE = "LEADER_POD_UID"
TERMINATION_MESSAGE = "/dev/termination-log"
# Creating or deleting a container loads the node, where another command may be starting just now.
STANDBY_DELAY_SECONDS = 0.04


def main() -> None:
    from leader_executor import attempt, fast_stdlib, process_tree, wire

    with open(f"{FILES}/{ROUTE_FILE}", "rb") as file:
        route = fast_stdlib.loads(file.read())
    if sys.argv[1:2] == ["copy-interpreter"]:
        from leader_executor import interpreter

        tls = "broker" in route and route["broker"]["tls"]
        interpreter.copy(INTERPRETER, tls=tls, artifacts="artifacts" in sys.argv)
        return
    env = _original_environment()
    config = fast_stdlib.loads(env.pop(BOOT_VARIABLE.encode()))
    bundle = f"{FILES}/{wire.bundle_name(config['digest'])}"
    config.update(
        route=route,
        uid=env.pop(UID_VARIABLE.encode()).decode(),
        bundle=bundle if os.path.exists(bundle) else None,
        scratch=SCRATCH,
        last_words=config.get("last_words", TERMINATION_MESSAGE),
        in_pod=True,
        image_folder=os.getcwd(),
        jobs_workspace=WORKSPACE,  # a shell looks there
    )
    if os.path.exists(trusted := f"{INTERPRETER}/ca.pem"):
        os.environ.setdefault("SSL_CERT_FILE", trusted)
    _give_home(env)
    process_tree.adopt_orphans()
    if config.get("unit"):
        from leader_executor.hosts.unit import UnitHost

        # A unit's folder is beside any copied interpreter, which must outlast each action.
        os._exit(UnitHost({**config, "scratch": f"{SCRATCH}/unit"}, env).serve())
    code = attempt.execute(config, env)
    time.sleep(STANDBY_DELAY_SECONDS)
    os._exit(code)


def _give_home(env: dict[bytes, bytes]) -> None:
    """Make a home for a user that the image doesn't know, such as the one that OpenShift assigns."""
    home = env.get(b"HOME") or b"/"
    is_missing = home == b"/" or not os.path.exists(home)
    if is_missing and not os.access(os.path.dirname(home), os.W_OK):
        os.makedirs(HOME, exist_ok=True)
        env[b"HOME"] = HOME.encode()


def _original_environment() -> dict[bytes, bytes]:
    """Return the image's own variables, since Python may have added LC_CTYPE to this process's."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition(b"=") for entry in file.read().split(b"\0") if entry)
        return {name: value for name, _, value in pairs}
