"""Keeps a job's workspace in a volume.

While a generation of the job runs, a container that is never started mounts the volume. The engine
then refuses to remove it, whether for `docker volume prune` or for a leader that was replaced.
"""

import threading

from leader.adapters.clusters.docker import requests
from leader.adapters.clusters.docker.engine import Engine
from leader.ports.cluster import JobContext


class WorkspaceVolume:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._held = False

    def exists(self, context: JobContext) -> bool:
        return bool(self._engine.volumes(f"{requests.WORKSPACE_LABEL}={context.slug}"))

    def hold(self, context: JobContext, image: str) -> None:
        """Create the volume and its holder if they are missing. Any image on the engine will do."""
        engine, name, labels = (
            self._engine,
            requests.workspace_name(context),
            requests.owner_labels(context),
        )
        with self._lock:
            if self._held or engine.inspect(_holder_name(context)):
                self._held = True
                return
            of_volume = {**labels, requests.WORKSPACE_LABEL: context.slug}
            exists = self.exists(context)
            host = {"Mounts": [requests.workspace_mount(context)], "NetworkMode": "none"}
            config = {"Image": image, "Entrypoint": ["true"], "Labels": labels, "HostConfig": host}
            with engine.errors():
                if not exists:
                    engine.api.create_volume(name, labels=of_volume)
                engine.api.create_container_from_config(config, _holder_name(context))
            self._held = True

    def let_go(self, context: JobContext, *, remove: bool) -> None:
        """Remove this generation's holder, and perhaps the volume. This raises `EngineError`."""
        self._engine.remove(_holder_name(context))
        if remove:
            self._engine.remove_volume(requests.workspace_name(context))


def _holder_name(context: JobContext) -> str:
    return f"{requests.workspace_name(context)}.{context.generation}"
