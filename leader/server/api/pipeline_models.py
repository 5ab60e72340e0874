"""Defines the bodies and the answers of the routes for pipelines."""

import json
from typing import Any

from pydantic import BaseModel, Field

from leader.definition.request import RunRequest
from leader.server.api.bodies import Body, Name, Owner, Priority, Source, Text


class NewPipeline(Source):
    name: Name
    replace: bool = False
    owner: Owner = None


class NewRun(Body):
    params: dict[str, Any] = Field({}, description="A value that is not text is passed as JSON.")
    key: Text | None = Field(None, description="A pipeline's calls with the same key are one job.")
    priority: Priority = None

    def request(self) -> RunRequest:
        params = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in self.params.items()
        }
        return RunRequest(params=params, priority=self.priority)


class PipelineRun(BaseModel):
    id: str
    state: str
    slot: str
    trigger: str = Field(description="schedule, push, after or call")
    backfill: bool
    partial: bool
    skipped: bool
    commit: str | None
    ended: str | None
    seconds: float | None
    message: str = Field(description="Why it waits, or why it has failed.")


class PipelineRuns(BaseModel):
    runs: list[PipelineRun]
    next: str | None = Field(description="The `cursor` of the next page.")


class FetchError(BaseModel):
    message: str
    since: str


class LoadError(FetchError):
    commit: str


class ScheduleTrigger(BaseModel):
    cron: str
    timezone: str
    catch_up: str
    in_order: bool
    params: dict[str, str]


class PushTrigger(BaseModel):
    paths: list[str]
    params: dict[str, str]


class AfterTrigger(BaseModel):
    pipelines: list[str]
    needs: str = Field(description="all or any")
    params: dict[str, str]


class Triggers(BaseModel):
    schedule: list[ScheduleTrigger]
    push: PushTrigger | None
    after: AfterTrigger | None


class Notification(BaseModel):
    on: list[str]
    to: list[str]


class NotifiedChannel(BaseModel):
    name: str
    on: list[str]
    service: str | None = Field(description="It is null if the server has no such channel.")
    problem: str | None = Field(description="Why its alerts are not delivered.")
    failing_since: str | None
    waiting: int = Field(description="How many alerts are stored for it, of any pipeline.")


class Attention(BaseModel):
    kind: str = Field(
        description="load-error, fetch-error, no-upstream, failed, approval, blocked, late or channel"
    )
    message: str
    job: str | None


class Pipeline(BaseModel):
    name: str
    repo: str
    branch: str | None
    path: str
    env: str
    params: dict[str, str]
    unit: str | None
    owner: str
    team: str | None
    paused: bool
    created: str
    commit: str = Field(description="The last commit that has loaded, which is in force.")
    loaded: str
    load_error: LoadError | None = Field(description="Why the branch's head doesn't load.")
    fetch_error: FetchError | None = Field(description="Why the branch can't be read.")
    triggers: Triggers
    notify: list[Notification]
    channels: list[NotifiedChannel] = Field(description="The channels that `notify` names.")
    due: float | None
    expect_every: float | None
    priority: int
    next_slot: str | None
    upstream: list[str]
    downstream: list[str]
    usual_seconds: float | None = Field(description="The median of the latest complete jobs.")
    last_completed: str | None
    runs: list[PipelineRun] = Field(description="The jobs of the latest 15 slots, newest first.")
    attention: list[Attention] = Field(description="What needs a person now.")
