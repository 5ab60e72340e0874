"""Defines a cluster, which runs one job's containers and posts facts about them from any thread."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct, structs

from leader.core.model.effects import CreateContainer, PromoteContainer
from leader.core.model.facts import Fact
from leader.core.model.plan import ActionSpec, Workspace
from leader.core.scheduling.sizing import Capacity
from leader.ports.transport import JobAddress

Post = Callable[[Fact], None]


class ShellContext(Struct, frozen=True):
    """Names the job that a shell is opened in. The shell may read its workspace, but never write."""

    job_slug: str
    workspace: Workspace | None
    """Is None if the action gets no workspace."""


class JobContext(Struct, frozen=True, kw_only=True):
    """Holds what a cluster needs to know about the job that it serves."""

    id: str
    slug: str
    generation: int
    installation: str
    bundle: Path | None
    """Is None if no more containers will be created."""
    digest: str
    secrets: frozenset[str] = frozenset()
    """Lists the variables through which any of the job's actions receives a secret."""
    uses_artifacts: bool = False
    starts_pods: bool = False
    workspace: Workspace | None = None
    has_started: bool = False
    """Is true if an earlier leader has started the job."""
    route: Mapping[str, Any]
    """Tells executors how to reach the transport."""
    key_for: Callable[[str], str]
    grace: float
    orphan_timeout: float
    on_this_machine: bool = False
    """Is true if executors can read the leader's files."""
    is_unit: bool = False
    """Is true if this context describes a unit, whose only container is its host."""
    shell: ShellContext | None = None
    """Is set if this context describes a shell, which has one container and no workspace of its own."""

    @property
    def owner_of_workspace(self) -> "JobContext | None":
        """Return what names the workspace that a shell reads, as its job's context would."""
        if not (self.shell and self.shell.workspace):
            return None
        return structs.replace(self, slug=self.shell.job_slug, workspace=self.shell.workspace)

    @property
    def is_resumed(self) -> bool:
        return self.has_started or self.generation > 1

    def shares_workspace(self, spec: ActionSpec) -> bool:
        """Tell whether an action gets the workspace. A cached one must not depend on what is there."""
        return self.workspace is not None and not spec.cache

    def executor_config(self, effect: CreateContainer) -> dict[str, Any]:
        """Return what every executor is told, whichever cluster it runs on."""
        return {
            "job": str(JobAddress(self.slug, self.generation)),
            "action": effect.spec.name,
            "attempt": effect.attempt,
            "container": effect.container,
            "key": self.key_for(effect.container),
            "digest": self.digest,
            "secrets": list(effect.spec.secrets),
            "grace": self.grace,
            "patience": self.orphan_timeout,
            # Output that waits for a leader must not use up the disk that the action asked for.
            **({"backlog": effect.size.disk // 4} if effect.size.disk else {}),
            **({"library": effect.spec.library} if effect.spec.library else {}),
            **({"resumed": True} if self.workspace and self.is_resumed else {}),
            **({"unit": True} if self.is_unit else {}),
            **({"worker": True} if effect.worker else {}),
            **({"shell": {"has_workspace": bool(self.shell.workspace)}} if self.shell else {}),
        }


class Cluster(Protocol):
    def identity(self) -> str | None:
        """Return what distinguishes this cluster from another of the same name, if that is known.

        It raises `Unavailable` if the cluster can't be used.
        """

    def check(self, context: JobContext, effects: list[CreateContainer]) -> None:
        """Raise `BadInput` for a job that can't run here, without starting anything."""

    def capacity(self, spec: ActionSpec) -> Capacity: ...

    def describe(self, context: JobContext, effect: CreateContainer) -> dict[str, Any]:
        """Return exactly the request that `create` would send."""

    def open(self, context: JobContext, expected: Mapping[str, str], post: Post) -> None:
        """Post `ContainerSeen` for each of the job's containers, now and whenever it changes.

        `expected` maps names to UIDs. Any container that was expected, created or seen gets a
        `ContainerGone` once it no longer exists.
        """

    def create(self, effect: CreateContainer) -> None:
        """Create or adopt a container, and post `ContainerCreated`, `LaunchDeferred` or `LaunchRefused`."""

    def promote(self, effect: PromoteContainer) -> None:
        """Note that a prestarted container has become an attempt. This may be repeated."""

    def remove(self, container: str, uid: str | None) -> None:
        """Stop a container gracefully, after any `create` under way, and always post `ContainerGone`."""

    def clean_up(self) -> None:
        """Remove the job's shared objects, and post `CleanedUp`."""

    def close(self) -> None:
        """Stop watching the job's containers, and leave them running."""


@runtime_checkable
class KeepsWorkspace(Protocol):
    """Extends a `Cluster` that can give a job a workspace."""

    def release_workspace(self) -> None:
        """Have the coming `clean_up` remove the workspace too, unless a later generation uses it."""
