"""Defines a job's JSON, for the commands, the API and its OpenAPI document alike.

Fields may be added, but never changed. The text in `Annotated` describes a field in the document.
"""

from typing import Annotated, Any, NotRequired, TypedDict


class ProcessJson(TypedDict):
    host: str
    pid: int


class TriggerJson(TypedDict):
    kind: Annotated[str, "schedule, push, after or call"]
    cron: Annotated[str | None, "The expression of a pipeline's `schedule`."]
    commit: Annotated[str | None, "The commit that was pushed."]
    before: Annotated[str | None, "The last good commit before that push."]
    pipeline: Annotated[str | None, "The upstream pipeline."]
    job: Annotated[str | None, "The upstream job."]
    user: Annotated[str | None, "Who made the call."]
    backfill: Annotated[bool, "A backfill has submitted or reopened the job."]


class JobJson(TypedDict):
    id: str
    name: str
    state: Annotated[str, "queued, running, complete, failed or canceled"]
    message: str
    canceling: Annotated[bool, "A cancel is requested, and the job has not ended yet."]
    skipped: Annotated[bool, "`concurrency` canceled it before it started."]
    partial: Annotated[bool, "It is complete, and `until` or `only` has left actions for later."]
    until: Annotated[list[str], "The actions that it runs up to."]
    failure: Annotated[str, "Which action failed the job, and why."]
    awaiting_approval: Annotated[list[str], "The first few actions that wait for one."]
    repo: str
    branch: str | None
    commit: str | None
    path: str
    env: str
    params: Annotated[dict[str, str], "They are text, whatever their `type` is."]
    outputs: Annotated[dict[str, str], "The job's own `outputs`, once it is complete."]
    user: Annotated[str, "Its owner."]
    team: str | None
    cluster: str
    namespace: str | None
    tag: str
    broker: str | None
    leader: ProcessJson | None
    leaked: list[str]
    submitted: bool
    schedule: str | None
    pipeline: Annotated[str | None, "The pipeline that it belongs to."]
    trigger: Annotated[TriggerJson | None, "What started it, if a pipeline or a schedule did."]
    priority: int
    slot: str
    timezone: str
    created: str
    started: str | None
    ended: str | None


class SubmittedJson(JobJson):
    new: bool


class AttemptJson(TypedDict):
    number: int
    container: str
    commit: str | None
    node: str | None
    image: str | None
    unit: str | None
    worker: str | None
    lock: str | None
    prestarted: bool
    phase: str
    reason: str | None
    exit_code: int | None
    message: str
    cpu: float
    memory: int
    gpu: int
    disk: int
    peak_memory: int | None
    peak_cpu: float | None
    cpu_seconds: float | None
    application_id: str | None
    diagnostics: list[str]
    asked: str
    submitted: str | None
    started: str | None
    ended: str | None


class ApprovalJson(TypedDict):
    approved: bool
    by: str
    at: str
    comment: str


class ApproversJson(TypedDict):
    names: Annotated[list[str], "The people, tokens and groups. With none, whoever may steer it."]
    allows_self: Annotated[bool, "Whoever started the job may approve."]


class InterventionJson(TypedDict):
    verb: Annotated[str, "retry, stop, mark-complete or skip"]
    by: str
    at: str


class ActionJson(TypedDict):
    name: str
    kind: Annotated[str, "action, group, fan-out or loop"]
    step: Annotated[str, "Its name without any index."]
    parent: Annotated[str | None, "The group, fan-out or loop that it is in."]
    state: str
    message: str
    outputs: dict[str, Any]
    cached: bool
    stale: Annotated[bool, "Its result, or one in it, was kept although it may be out of date."]
    attempts: list[AttemptJson]
    stale_reason: NotRequired[str | None]
    postponed: NotRequired[Annotated[bool, "It is `skipped`, and runs in a later resume."]]
    cache_miss: NotRequired[Annotated[str | None, "Why the cache had no result for it."]]
    intervention: NotRequired[Annotated[InterventionJson | None, "What a user last did to it."]]
    cached_from: NotRequired[str | None]
    instances: NotRequired[int | None]
    instance_of: NotRequired[str | None]
    item: NotRequired[Annotated[Any, "The item of the nearest instance that it is, or is in."]]
    rounds: NotRequired[int | None]
    round: NotRequired[
        Annotated[int | None, "The index of the nearest round that it is, or is in."]
    ]
    uses: NotRequired[str | None]
    approval: NotRequired[ApprovalJson | None]
    approvers: NotRequired[ApproversJson | None]


class StatusJson(JobJson):
    actions: list[ActionJson]
    prestarted: dict[str, str]
