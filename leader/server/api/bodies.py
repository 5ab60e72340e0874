"""Defines the bodies of requests."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from leader.core.model.plan import MAX_PRIORITY
from leader.definition.parsing.readers import LABEL
from leader.definition.request import RunRequest

Text = Annotated[str, Field(min_length=1, max_length=2000)]
Name = Annotated[str, Field(pattern=f"^{LABEL}$")]
Owner = Annotated[
    Annotated[str, Field(pattern=f"^({LABEL}|.*@.*)$", max_length=255)] | None,
    Field(description="The token or person to give it to. Only an admin may set this."),
]
Team = Annotated[
    Name | None,
    Field(description="The team to give it. The default is the caller's team, if they have one."),
]
Commit = Annotated[
    str | None,
    Field(
        pattern="^([0-9a-f]{40}|[0-9a-f]{64})$",
        description="The commit to run, wherever the branch points by now.",
    ),
]
WaitForCleanup = Annotated[
    bool,
    Field(description="End the job only once its pods have terminated."),
]
Until = Annotated[
    list[Text], Field(max_length=100, description="Run only these actions and what they need.")
]
Priority = Annotated[
    int | None,
    Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY, description="It overrules the job's own `priority`."),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Source(Body):
    repo: Text = Field(
        description="A git address, or from the server's own machine an absolute path.",
        examples=["https://example.com/etl.git"],
    )
    branch: Text | None = Field(None, description="A branch, tag or commit.")
    path: Text = "."
    env: Text = "default"
    params: dict[str, str] = {}
    unit: Name | None = None
    team: Team = None

    def request(self, **others: Any) -> RunRequest:
        return RunRequest(**self.model_dump(include=set(Source.model_fields)), **others)


class NewJob(Source):
    commit: Commit = None
    name: Text | None = None
    id: Text | None = None
    key: Text | None = Field(
        None, description="One owner's submissions with the same key are one job."
    )
    owner: Owner = None
    until: Until = []
    no_cache: bool = False
    priority: Priority = None
    wait_for_cleanup: WaitForCleanup = False


class Resume(Body):
    branch: Text | None = None
    commit: Commit = None
    reload: bool = False
    params: dict[str, str] = {}
    start_from: list[Text] = Field([], alias="from")
    only: list[Text] = Field([], max_length=100)
    skip: list[Text] = Field([], max_length=100)
    keep_complete: bool = False
    until: Until = []
    no_cache: bool = False
    repo: Text | None = None
    assume_lost: bool = False
    dry_run: bool = False
    wait_for_cleanup: WaitForCleanup = False


class Intervene(Body):
    action: Text
    dry_run: bool = False


class MarkComplete(Intervene):
    outputs: dict[str, str] = {}


class Cancel(Body):
    force: bool = False
    assume_lost: bool = False


class Answer(Body):
    action: Text
    comment: str = Field(
        "", description="It is stored with the answer, and later actions can read it."
    )


class NewSchedule(Source):
    name: Name
    cron: Text = Field(examples=["30 2 * * *"])
    timezone: Text = "UTC"
    catch_up: Literal["latest", "all", "none"] = "latest"
    replace: bool = False
    owner: Owner = None


class Backfill(Body):
    first: Text = Field(alias="from", examples=["2026-01-01"])
    last: Text = Field(alias="to", examples=["2026-01-31"])
    rerun: Literal["failed", "all"] | None = Field(
        None, description="Also redo the slots whose jobs have failed or were canceled, or all."
    )

    def as_detail(self) -> str:
        return f"{self.first} to {self.last}" + (f" --rerun {self.rerun}" if self.rerun else "")


class NewUnit(Body):
    name: Name
    idle_timeout: Text = Field("30m", description="A duration, or `never`.")
    spark: bool = False
    image: Text | None = None
    cpu: Text | None = None
    memory: Text | None = None
    secrets: dict[Text, Text] = {}
    owner: Owner = None
    team: Team = None


class NewToken(Body):
    name: Name
    role: Literal["viewer", "operator", "admin"]
    teams: list[Name] = Field([], max_length=100, description="The teams that it belongs to.")
    expires: Text | None = Field(None, description="How long it works.", examples=["90d"])


class Sweep(Body):
    dry_run: bool = False
    forget: list[Text] = Field([], description="Jobs to remove, whose records can't be read.")
