"""Defines a plan, which is a job's checked and immutable definition, as it is stored.

A plan is a flat list of steps. A step is an action or a group as it is written, and names the group
that it is in. Values equal to their default are not stored, so a default here is part of the stored format.
"""

from typing import Any

from msgspec import Struct

# This limits a plan's steps, and the items of one list.
MAX_ACTIONS = 100_000
MAX_NODES = 200_000
MAX_GROUP_DEPTH = 10
MAX_PRIORITY = 1000
# The launcher of any action's requirements is among the shared files of this framework.
SDK_FILES = "python"


class Resources(Struct, frozen=True, omit_defaults=True):
    millicores: int
    memory: int
    gpus: int = 0
    disk: int = 0
    """Gives the scratch space in bytes. 0 leaves that to the cluster."""


class RunPolicy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds an action's retry budgets, and its time limits in seconds."""

    attempts: int = 1
    backoff: float = 0.0
    max_backoff: float | None = None
    retry_on: tuple[int, ...] | None = None
    retry_within: float | None = None
    relaunches: int = 3
    rerun_if_lost: bool = True
    timeout: float | None = None
    start_timeout: float = 600.0
    queue_timeout: float | None = None
    allow_failure: bool = False
    grow_to: int | None = None
    parallelism: int | None = None
    """Limits how many of a fan-out's instances run at once."""
    prestart: float | None = None
    """Limits how long a standby container may wait. 0 turns prestart off, and None goes by size."""
    workers: int = 0
    """Limits the workers that the action shares. With 0, each attempt has its own container."""


class Wait(Struct, frozen=True, kw_only=True):
    every: float
    timeout: float | None


class Approvers(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says who may answer an approval. With no names, that is whoever may steer the job."""

    names: tuple[str, ...] = ()
    allows_self: bool = True

    @property
    def is_restricted(self) -> bool:
        return bool(self.names) or not self.allows_self


class Approval(Struct, frozen=True, kw_only=True, omit_defaults=True):
    question: str
    timeout: float | None
    approvers: Approvers = Approvers()


class CachePolicy(Struct, frozen=True, kw_only=True):
    ttl: float | None


class Concurrency(Struct, frozen=True, kw_only=True):
    """Limits how many jobs of one pipeline run at once."""

    limit: int
    policy: str
    """Is `queue`, `skip` or `replace`."""
    group: str
    """Has the same value for all the jobs that count against the limit."""


class Parameter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes a parameter as the job declares it."""

    name: str
    type: str = "text"
    required: bool = False
    choices: tuple[str, ...] = ()
    help: str = ""
    template: str = ""
    """Holds the start of the default as it is written, if the default has an expression."""
    reads: tuple[str, ...] = ()
    """Lists what that default refers to, such as `params.stage`, `job.slot` or just `params`."""


class Workspace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes the folder that a job's actions share."""

    size: int
    many_nodes: bool = False
    """Is true if pods on several nodes may mount it at once."""
    storage_class: str | None = None


class Inputs(Struct, frozen=True, kw_only=True):
    """Holds what an action declares that it reads."""

    digest: str
    params: tuple[str, ...]


class Lock(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    """May hold expressions."""
    limit: int = 1


class Repeat(Struct, frozen=True, kw_only=True):
    until: str
    max: int


class Copy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    path: str
    source: str
    """Leads from $LEADER_INPUTS."""
    optional: bool = False
    mode: int | None = None


class Layout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says where in its container an action runs, and has its files. Paths may hold expressions."""

    working_dir: str = ""
    """Is an absolute path or `image`, or is empty for the action's folder."""
    script: str = ""
    """Holds the word of `argv` that is a path from the action's folder."""
    files: dict[str, str] = {}
    copies: tuple[Copy, ...] = ()
    artifacts: dict[str, str] = {}
    """Maps each named artifact to its path."""
    optional_artifacts: tuple[str, ...] = ()
    output_files: dict[str, str] = {}
    output_defaults: dict[str, str] = {}
    expand: tuple[str, ...] = ()
    """Names the variables that replace $(NAME) in `argv`, `env`, files and default outputs."""


class LateKeys(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds the keys of an action's container that can't be worked out until the action is ready."""

    image: str | None = None
    resources: dict[str, str] = {}
    patches: tuple[dict[str, Any], ...] = ()
    """Holds all of the action's `pod` patches, if any of them has such an expression."""


class LateValue(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds a parameter's value that can't be worked out until its group starts."""

    template: str
    is_json: bool = False
    """Is true if `template` is the JSON of a list or a mapping, whose texts hold the expressions."""


class Call(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds what the job that a group `uses` is run with. Its values are named as a plan's are."""

    uses: str
    """Names that job for people."""
    library: str
    digest: str
    code_digest: str
    declared: tuple[Parameter, ...] = ()
    params: dict[str, str] = {}
    """Holds the parameters whose values are known before the job starts."""
    given: tuple[str, ...] = ()
    late_arguments: dict[str, LateValue] = {}
    """Holds the rest of `with`. Its expressions are the caller's."""
    late_defaults: dict[str, LateValue] = {}
    """Holds the defaults that depend on a late argument."""
    config: dict[str, Any] = {}


class Group(Struct, frozen=True, kw_only=True, omit_defaults=True):
    outputs: dict[str, str] = {}
    fail_fast: bool = False
    call: Call | None = None


class Library(Struct, frozen=True, kw_only=True):
    """Pins a folder that the job `uses`. It holds no credentials."""

    id: str
    repo: str | None
    """Is None if the folder is in the job's own repository."""
    commit: str | None
    path: str


class ActionSpec(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    rename={
        "implicit_needs": "follows",
        "in_finally": "final",
        "on_failure_of": "handles",
        "submit_options": "spark_submit",
    },
):
    """Defines one step. `core.templating.templates` says which fields may hold expressions."""

    name: str
    """Is unique in the plan. It is `GROUP/NAME` in a group, and other fields name steps that way too."""
    argv: tuple[str, ...]
    """Is empty for a step that runs nothing. With `entry_point`, it holds only the arguments."""
    size: Resources
    member_of: str | None = None
    """Names the group that the step is in."""
    group: Group | None = None
    """Is set if the step is a group."""
    needs: tuple[str, ...] = ()
    implicit_needs: bool = False
    """Is true if the action has no `needs` of its own, and just follows the one above it."""
    run_after_skip: bool = False
    """Is true if the step runs even if all of its written `needs` were skipped."""
    on_failure_of: str | None = None
    """Names the action whose failure this error action handles."""
    in_finally: bool = False
    """Is true if the action is under `finally`."""
    env: dict[str, str] = {}
    secrets: dict[str, str] = {}
    """Maps each variable to a `secret/key`."""
    files: dict[str, str] = {}
    """Holds the framework's files, by their paths in its own folder."""
    own_files: dict[str, str] = {}
    """Holds the texts of the key `files`, by their paths in the action's folder."""
    output_files: dict[str, str] = {}
    """Maps each output that is read from a file to that file's path."""
    stdout_outputs: tuple[str, ...] = ()
    """Names the outputs whose value is the command's standard output."""
    layout: Layout | None = None
    entry_point: bool = False
    """Is true if the action runs its image's entry point."""
    library: str = ""
    """Names the folder below `.leader/uses/` in the bundle that has its files, if not the job's own."""
    framework: str = "shell"
    program: str = ""
    """Names the plan's `shared_files` that hold Leader's own program for `http` or `s3`."""
    paths: dict[str, str] = {}
    """Maps each variable to a folder that is added to it."""
    prepare: tuple[str, ...] = ()
    """Holds a command that a standby container runs, so that `argv` takes less time."""
    launcher: tuple[str, ...] = ()
    """Holds the program that runs `argv`, or any other command, among the action's requirements."""
    requirements: str = ""
    """Names the plan's `shared_files` that say what to install. The name is a digest of that."""
    starts_pods: bool = False
    submit_options: dict[str, str] | None = None
    """Holds the options of a framework's own program, if that program creates the container."""
    image: str | None = None
    patches: tuple[dict[str, Any], ...] = ()
    config: dict[str, Any] | None = None
    """Holds the action's configuration, if it differs from the plan's."""
    when: str | None = None
    for_each: str | list[Any] | dict[str, str | list[Any]] | None = None
    """Holds an expression or the items themselves. For a matrix, it holds either under each key."""
    has_late_items: bool = False
    """Is true if the written items still hold expressions."""
    item_name: str | None = None
    repeat: Repeat | None = None
    late: LateKeys | None = None
    lock: Lock | None = None
    wait: Wait | None = None
    approval: Approval | None = None
    artifacts: tuple[str, ...] = ()
    file_digest: str | None = None
    inputs: Inputs | None = None
    cache: CachePolicy | None = None
    pool: str | None = None
    unit: str | None = None
    policy: RunPolicy = RunPolicy()

    @property
    def has_restricted_approval(self) -> bool:
        return bool(self.approval and self.approval.approvers.is_restricted)

    @property
    def runs(self) -> bool:
        """Tell whether the step asks for containers."""
        return bool(self.argv) or self.entry_point

    @property
    def local_name(self) -> str:
        """Return the step's name as it is written."""
        return self.name[len(self.member_of) + 1 :] if self.member_of else self.name


class Source(Struct, frozen=True, kw_only=True):
    """Records where a job's files came from. It holds no credentials."""

    repo: str
    ref: str | None
    commit: str | None
    path: str
    env: str
    snapshot: bool
    """Is true if the files were copied from a folder, and not taken from a commit."""
    digest: str


class ScheduleTrigger(Struct, frozen=True, kw_only=True, omit_defaults=True):
    cron: str
    timezone: str = "UTC"
    catch_up: str = "latest"
    in_order: bool = False
    params: dict[str, LateValue] = {}


class PushTrigger(Struct, frozen=True, kw_only=True, omit_defaults=True):
    paths: tuple[str, ...] = ()
    """Holds patterns from the repository's top, where `!` leaves out. With none, any commit counts."""
    params: dict[str, LateValue] = {}


class AfterTrigger(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pipelines: tuple[str, ...]
    needs_all: bool = True
    params: dict[str, LateValue] = {}


class Triggers(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds `on`, which says when a server starts a pipeline's jobs."""

    schedules: tuple[ScheduleTrigger, ...] = ()
    push: PushTrigger | None = None
    after: AfterTrigger | None = None

    @property
    def upstream(self) -> tuple[str, ...]:
        return self.after.pipelines if self.after else ()


class Notification(Struct, frozen=True, kw_only=True):
    """Holds one entry of `notify`."""

    events: tuple[str, ...]
    """Holds some of `failed`, `recovered`, `approval` and `late`."""
    channels: tuple[str, ...]


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True, rename={"specs": "steps"}):
    name: str
    source: Source
    specs: tuple[ActionSpec, ...]
    params: dict[str, str] = {}
    given: tuple[str, ...] = ()
    """Lists the parameters whose values don't come from a default."""
    declared: tuple[Parameter, ...] = ()
    config: dict[str, Any] = {}
    shared_files: dict[str, dict[str, str]] = {}
    """Holds the files that each framework gives to all of its actions, and those of `requirements`."""
    notices: tuple[tuple[str, str], ...] = ()
    """Holds each notice with the first action that it concerns."""
    fail_fast: bool = False
    timeout: float | None = None
    max_parallelism: int | None = None
    concurrency: Concurrency | None = None
    code_digest: str = ""
    """Holds a digest of all the job's own files except its definition."""
    workspace: Workspace | None = None
    outputs: dict[str, str] = {}
    libraries: tuple[Library, ...] = ()
    presets: tuple[str, ...] = ()
    """Holds the action keys that came from settings, as YAML, so that the job can be loaded again."""
    triggers: Triggers = Triggers()
    notify: tuple[Notification, ...] = ()
    due: float | None = None
    expect_every: float | None = None
    priority: int = 0

    def shared_files_of(self, spec: ActionSpec) -> dict[str, str]:
        own = self.shared_files.get(spec.program or spec.framework, {})
        if not spec.requirements:
            return own
        return {**self.shared_files[SDK_FILES], **self.shared_files[spec.requirements], **own}
