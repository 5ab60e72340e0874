"""Begins what the cluster is slow at, so that it goes on while a job is fetched and loaded."""

import contextlib
import importlib
import threading

from leader.cli.settings import Settings


def give_head_start(settings: Settings) -> None:
    if settings["cluster"] == "kubernetes":
        threading.Thread(target=_import_kubernetes, daemon=True).start()
        return
    from leader.clusters.local import agent_process

    with contextlib.suppress(OSError):  # the cluster tells, when it tries
        agent_process.start_ahead()


def _import_kubernetes() -> None:
    with contextlib.suppress(Exception):  # it is raised again where the import counts
        importlib.import_module("kubernetes.config")
