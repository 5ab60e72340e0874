"""Creates and starts containers. Each step can be repeated, so any leader can finish a launch."""

import contextlib
import os
import threading
from collections.abc import Callable

from leader.adapters.clusters import entry_point
from leader.adapters.clusters.docker import pod_settings, requests
from leader.adapters.clusters.docker.engine import Engine, EngineError, Json
from leader.adapters.clusters.docker.images import Images
from leader.adapters.clusters.docker.status import is_unstarted
from leader.adapters.clusters.docker.workspace import WorkspaceVolume
from leader.core.model.effects import CreateContainer
from leader.core.model.plan import ActionSpec
from leader.errors import BadInput
from leader.ports.cluster import JobContext
from leader_executor import pod

MASK = "***"


class Launcher:
    """Launches one job's containers, or one unit's host. Any thread may call it."""

    def __init__(
        self, engine: Engine, image_for: Callable[[str], str], python_images: list[str]
    ) -> None:
        """Set up a launcher. Images without Python get a copy from the first of `python_images`."""
        self.workspace = WorkspaceVolume(engine)
        self._engine = engine
        self._image_for = image_for
        self._python_images = list(dict.fromkeys(python_images))
        self._images = Images(engine)
        self._interpreter_lock = threading.Lock()
        self._has_interpreter = False

    def config(self, context: JobContext, effect: CreateContainer, *, dry_run: bool) -> Json:
        """Return a container's configuration. A dry run masks the secrets, and needs no image."""
        spec, image = effect.spec, self._image_of(effect.spec)
        owner = context.owner_of_workspace
        return requests.container_config(
            context,
            effect,
            image=image,
            has_python=image == self._python_images[0],
            secrets=dict.fromkeys(spec.secrets, MASK) if dry_run else secrets_of(spec),
            is_podman=self._engine.is_podman,
            entry_point=self._entry_point(spec) if spec.entry_point and not dry_run else None,
            # The engine would create a volume that is missing.
            reads_workspace=owner is not None and self.workspace.exists(owner),
        )

    def launch(
        self, context: JobContext, effect: CreateContainer, pull_seconds: float | None
    ) -> str:
        """Start a container unless it has started already, and return its UID."""
        shares_workspace = context.shares_workspace(effect.spec)
        if not (found := self._engine.inspect(effect.container)):
            self._images.require(image := self._image_of(effect.spec), pull_seconds)
            config = self.config(context, effect, dry_run=False)
            if shares_workspace:
                self.workspace.hold(context, image)
            if config["Entrypoint"] != ["python3"]:
                self._copy_interpreter(context, pull_seconds)
            found = self._create(effect.container, config)
        labels = found["Config"]["Labels"] or {}
        if not requests.owner_labels(context).items() <= labels.items():
            raise EngineError(409, f"someone else's container is called {effect.container}")
        writable = pod_settings.read(effect.spec).empty_folders
        self._start(
            context, found, [*writable, pod.WORKSPACE_VOLUME] if shares_workspace else writable
        )
        return str(labels[requests.UID_LABEL])

    def remove_interpreter(self, name: str) -> None:
        self._engine.remove(name)
        self._engine.remove_volume(name)

    def _image_of(self, spec: ActionSpec) -> str:
        return pod_settings.read(spec).image or spec.image or self._image_for(spec.framework)

    def _entry_point(self, spec: ActionSpec) -> Json:
        image, working_dir = self._image_of(spec), pod_settings.read(spec).working_dir
        return entry_point.for_executor(spec, image, self._images.config(image), working_dir)

    def _create(self, name: str, config: Json) -> Json:
        try:
            with self._engine.errors():
                self._engine.api.create_container_from_config(config, name)
        except EngineError:
            self._images.forget(config["Image"])
            # Docker and Podman refuse a name that is in use with different codes.
            if not self._engine.inspect(name):
                raise
        if not (found := self._engine.inspect(name)):
            raise EngineError(404, "its container was removed at once")
        return found

    def _start(self, context: JobContext, container: Json, empty_folders: list[str]) -> None:
        if not is_unstarted(container):
            return
        api, archive = self._engine.api, requests.files_archive(context, empty_folders)
        try:
            with self._engine.errors():
                api.put_archive(container["Id"], "/", archive)
                api.start(container["Id"])
        except EngineError as error:
            if "python3" not in str(error) or "not found" not in str(error):
                raise
            raise self._without_python(container["Config"]["Image"]) from None

    def _without_python(self, image: str) -> EngineError:
        """Return the error for an image that lacks Python, and go on to the next such image."""
        if len(self._python_images) > 1:
            del self._python_images[0]
        message = f"the image {image} has no python3: set `executor-image` to one that has"
        return EngineError(400, message)

    def _copy_interpreter(self, context: JobContext, pull_seconds: float | None) -> None:
        name, image, engine = (
            requests.interpreter_name(context),
            self._python_images[0],
            self._engine,
        )
        self._images.require(image, pull_seconds)
        with self._interpreter_lock:
            if self._has_interpreter:
                return
            with contextlib.suppress(EngineError), engine.errors():  # it may exist already
                engine.api.create_volume(name, labels=requests.owner_labels(context))
            helper = self._create(name, requests.interpreter_config(context, image))
            try:
                self._start(context, helper, [])
                with engine.errors():
                    if code := engine.api.wait(helper["Id"])["StatusCode"]:
                        log = engine.api.logs(helper["Id"], tail=3).decode(errors="replace")
                        raise EngineError(500, f"copying Python from {image} exited {code}: {log}")
            except EngineError:
                engine.remove(helper["Id"])
                raise
            self._has_interpreter = True


def secrets_of(spec: ActionSpec) -> dict[str, str]:
    """Return an action's secrets from this process's variables, or raise `BadInput`."""
    for name in spec.secrets:
        if name not in os.environ:
            raise BadInput(f"{spec.name} needs the secret {name}: on Docker, set that variable")
    return {name: os.environ[name] for name in spec.secrets}
