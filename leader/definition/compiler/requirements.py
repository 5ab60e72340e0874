"""Chooses an action's requirements: its own key, its script's inline metadata, or the default."""

import functools
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from leader.core.model.plan import SDK_FILES, Resources
from leader.definition.compiler.tree import Flow, Step
from leader.definition.parsing.diagnostics import DefinitionError
from leader.definition.source.job_files import JobFiles
from leader_frameworks import Framework

if TYPE_CHECKING:
    from leader.definition.requirements.resolve import Resolver

# pip alone can take most of a shell action's memory.
INSTALL_MEMORY = 512 * 2**20


class Required(NamedTuple):
    name: str = ""
    """Names the shared files that say what to install, and is empty if there is nothing."""
    is_all: bool = False
    """Is true if a framework must add no packages of its own."""

    def size(self, usual: Resources, framework: Framework) -> Resources:
        """Return the size of an action that sets none, given that of its framework's actions."""
        if self.name and usual.memory == framework.default_size.memory:
            return structs.replace(usual, memory=max(usual.memory, INSTALL_MEMORY))
        return usual


class ActionRequirements:
    def __init__(self, shared_files: dict[str, dict[str, str]], notices: dict[str, str]) -> None:
        self._shared_files = shared_files
        self._notices = notices
        self._may_have_metadata = functools.cache(_may_have_metadata)

    def of(self, step: Step, flow: Flow, file: str | None) -> Required:
        files = flow.bound.file.files
        script = file if file and self._may_have_metadata(files, file) else None
        if not script and "requirements" not in step.keys:
            return Required()
        from leader.definition.requirements.wanted import BadRequirements
        from leader_frameworks import sdk_support

        def notify(notice: str) -> None:
            self._notices.setdefault(notice, flow.full_name(step.name))

        key, required = "file", Required()
        try:
            is_own = "requirements" in step.own
            if script and not is_own and (inline := self._resolver.of_script(files, script)):
                required = Required(inline.name, is_all=inline.locked)
            elif (key := "requirements") in step.keys:
                written = step.keys.get("files", ())
                found = self._resolver.of_key(files, step.keys[key], written, notify)
                required = Required(found.name, is_all=True)
        except BadRequirements as error:
            raise DefinitionError(step.keys.nodes[key].place, f"{key}: {error}") from None
        if required.name:
            self._shared_files.setdefault(SDK_FILES, sdk_support.sdk_files())
        return required

    @functools.cached_property
    def _resolver(self) -> "Resolver":
        from leader.definition.requirements.resolve import Resolver

        return Resolver(self._shared_files)


def _may_have_metadata(files: JobFiles, file: str) -> bool:
    """Look for a script's inline metadata. Most have none, and their jobs then import no reader."""
    if not file.lower().endswith(".py") or "://" in file:
        return False
    with (files.folder / file).open("rb") as script:
        return any(b"# /// script" in line for line in script)
