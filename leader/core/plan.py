"""What a job is to do: checked, immutable, and stored with it.

Values equal to their default are not stored, so a default here is part of the stored format.
"""

from typing import Any

from msgspec import Struct


class Size(Struct, frozen=True):
    millicores: int
    memory: int


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Budgets, and limits in seconds."""

    attempts: int = 1
    backoff: float = 0.0
    relaunches: int = 3
    rerun_if_lost: bool = True
    timeout: float | None = None
    start_timeout: float = 600.0
    queue_timeout: float | None = None


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One action's definition."""

    name: str
    argv: tuple[str, ...]
    size: Size
    needs: tuple[str, ...] = ()
    handles: str | None = None
    """For an error action, the action whose failure it follows."""
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    image: str | None = None
    patches: tuple[dict[str, Any], ...] = ()
    policy: Policy = Policy()


class Source(Struct, frozen=True, kw_only=True):
    """Where the job's bytes came from. Holds no credentials."""

    repo: str
    ref: str | None
    commit: str | None
    path: str
    env: str
    snapshot: bool
    """Whether these are a folder's files as they were, rather than a commit's."""
    digest: str


class Plan(Struct, frozen=True, kw_only=True):
    name: str
    source: Source
    steps: tuple[Step, ...]
