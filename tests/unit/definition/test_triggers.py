"""The keys that make a job a pipeline: `on`, `notify`, `due`, `expect-every` and `priority`."""

import pytest

from leader.core.model.plan import (
    AfterTrigger,
    LateValue,
    Notification,
    PushTrigger,
    ScheduleTrigger,
    Triggers,
)
from leader.definition.compiler.job import LoadContext
from leader.definition.load import load
from leader.definition.request import RunRequest
from leader.errors import BadInput
from tests.support.repos import write

REST = "\nparams: {day: {type: date, default: 2026-01-01}}\nflow: [{name: a, run: 'true'}]\n"


@pytest.fixture
def plan_of(tmp_path):
    def read(top, files=None):
        folder = write(tmp_path / "job", {"maki.yml": top + REST, **(files or {})})
        (scratch := tmp_path / "scratch").mkdir()
        return load(RunRequest(repo=str(folder)), scratch, LoadContext())[0]

    return read


def test_the_keys_reach_the_plan(plan_of):
    plan = plan_of(
        """
on:
  schedule:
    - {cron: 30 2 * * *, timezone: Asia/Tokyo, catch-up: All, in-order: yes}
    - {cron: "@weekly", params: {day: 2026-02-01}}
  push: {paths: [./etl/, "!**/*.md"]}
  after: {any: [a, b], params: {day: "${{ trigger.outputs.day }}"}}
notify:
  - {on: [failed, late], to: data-alerts}
due: 4h
expect-every: 26h
priority: -5"""
    )

    assert plan.triggers == Triggers(
        schedules=(
            ScheduleTrigger(
                cron="30 2 * * *", timezone="Asia/Tokyo", catch_up="all", in_order=True
            ),
            ScheduleTrigger(cron="@weekly", params={"day": LateValue(template="2026-02-01")}),
        ),
        push=PushTrigger(paths=("etl", "!**/*.md")),
        after=AfterTrigger(
            pipelines=("a", "b"),
            needs_all=False,
            params={"day": LateValue(template="${{ trigger.outputs.day }}")},
        ),
    )
    assert plan.notify == (Notification(events=("failed", "late"), channels=("data-alerts",)),)
    assert (plan.due, plan.expect_every, plan.priority) == (4 * 3600, 26 * 3600, -5)


@pytest.mark.parametrize(
    ("written", "triggers"),
    [
        ("push", Triggers(push=PushTrigger())),
        ("\n  push:", Triggers(push=PushTrigger())),
        ("{push: false}", Triggers()),
        ("{schedule: '@daily'}", Triggers(schedules=(ScheduleTrigger(cron="@daily"),))),
        ("{after: a}", Triggers(after=AfterTrigger(pipelines=("a",)))),
    ],
)
def test_the_short_forms(plan_of, written, triggers):
    assert plan_of(f"on: {written}").triggers == triggers


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("on:\n  schedule:\n    cron: 61 * * * *", "maki.yml:3: cron: .* is no cron"),
        ("on:\n  schedule:\n    cron: '@daily'\n    timezone: Mars", "maki.yml:4: timezone:"),
        ("on: {schedule: {timezone: UTC}}", "needs `cron`"),
        ("on: {schedule: {cron: '@daily', params: {dy: x}}}", "did you mean 'day'"),
        ("on: {schedule: {cron: '@daily', params: {day: x}}}", "params: .*date"),
        ("on: {push: {params: {day: '${{ trigger.outputs.day }}'}}}", "no trigger.outputs under"),
        ("on: {push: {branches: [main]}}", "follows the one branch"),
        ("on: {push: {paths: [../x]}}", "from the repository's top"),
        ("on: {after: {all: [a], any: [b]}}", "just one of"),
        ("on: {after: {all: [a], params: {day: '${{ trigger.upstream.b.job }}'}}}", "names no 'b'"),
        ("true: {push: {}}", "did you mean 'on'"),
        ("outputs: {a: '${{ trigger.kind }}'}", "only the `params` under `on`"),
        ("notify: [{on: [faild], to: a}]", "did you mean 'failed'"),
        ("notify: [{to: 'slack://secret'}]", "to: takes a channel's name: its address"),
        ("notify: [{on: failed}]", "needs `to`"),
        ("priority: high", "maki.yml:1: priority: must be a whole number"),
    ],
)
def test_a_mistake_is_named(plan_of, top, message):
    with pytest.raises(BadInput, match=message):
        plan_of(top)


def test_the_keys_of_a_job_that_is_used_are_ignored(plan_of):
    library = "on: {schedule: never}\npriority: 9\nnotify: {to: x}" + REST

    plan = plan_of("finally: [{name: b, uses: lib}]", {"lib/maki.yml": library})

    assert (plan.triggers, plan.notify, plan.priority) == (Triggers(), (), 0)
