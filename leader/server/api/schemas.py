"""Describes the API's answers for the OpenAPI document, which publishes these class names."""

from typing import Any

from pydantic import BaseModel, Field

from leader.app.views import job_schema
from leader.server.api.typed_dicts import model_of

Json = dict[str, Any]


class Problem(BaseModel):
    code: str
    message: str
    fields: dict[str, str] = Field({}, description="What is wrong with single fields of the body.")


Job = model_of(job_schema.JobJson)
Submitted = model_of(job_schema.SubmittedJson)
Status = model_of(job_schema.StatusJson)
Approval = model_of(job_schema.ApprovalJson)


class Unreadable(BaseModel):
    """Describes a job that was skipped, because its record is damaged or is from a later release."""

    id: str
    message: str


class Page(BaseModel):
    jobs: list[Job]  # type: ignore[valid-type]
    unreadable: list[Unreadable] = Field(description="These are listed whatever the filter is.")
    next: str | None = Field(description="The `cursor` of the next page. A page may be short.")


class Resumed(BaseModel):
    id: str
    resumed: bool = Field(description="False for a dry run, and for a job that is complete.")
    after: int = Field(description="The `seq` of the last event from before the resume.")
    summary: str | None
    revision: Json | None = Field(description="What a dry run would keep and run again.")


class Intervened(Resumed):
    resumed: bool = Field(description="The job had ended, and was resumed for this.")
    pending: bool = Field(description="The request is stored, and no leader has read it yet.")


class Foreseen(BaseModel):
    requests: list[Json]
    warnings: list[str]


class Artifact(BaseModel):
    action: str
    folder: str
    path: str
    size: int
    sha256: str
    incomplete: bool = Field(description="The attempt that left it did not succeed.")
    link: str | None = None


class Schedule(BaseModel):
    name: str
    cron: str
    timezone: str
    catch_up: str
    paused: bool
    owner: str
    team: str | None
    repo: str
    branch: str | None
    path: str
    env: str
    params: dict[str, str]
    unit: str | None
    next_slot: str | None
    last_job: str | None
    last_state: str | None = Field(description="Only in the answer to a GET.")
    created: str


class Slot(BaseModel):
    id: str
    slot: str
    new: bool
    rerun: bool = Field(description="It had a job, which is now queued again.")
    state: str


class Unit(BaseModel):
    name: str
    state: str = Field(description="starting, idle, busy, stopping or ended")
    owner: str
    team: str | None
    reason: str | None = Field(description="user-requested, idle, vanished or stuck")
    message: str
    container: str
    job: str | None
    actions: int
    cluster: str
    namespace: str | None
    image: str | None
    cpu: float
    memory: int
    idle_timeout: float | None
    created: str
    last_active: str
    ended: str | None


class Identity(BaseModel):
    name: str
    role: str
    groups: list[str]
    teams: list[str]
    sign_in: str = Field(description="token or oidc")


class Token(BaseModel):
    name: str
    role: str
    teams: list[str]
    created: str
    expires: str | None
    expired: bool
    last_used: str | None = Field(description="It may be a minute behind.")


class Session(BaseModel):
    id: str
    name: str
    groups: list[str]
    client: str = Field(description="browser or command")
    address: str
    created: str
    confirmed: str = Field(description="When the provider last described the person.")
    expires: str


class MadeToken(Token):
    token: str = Field(description="It is shown only this one time.")


class AuditEntry(BaseModel):
    id: str
    time: str
    actor: str
    owner: str | None
    verb: str
    subject: str
    detail: str
    address: str | None


class Removed(BaseModel):
    kind: str
    name: str
    tag: str | None


class Swept(BaseModel):
    removed: list[Removed]
    problems: list[str]
    unreadable: list[Unreadable]
