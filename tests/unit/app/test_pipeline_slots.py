"""Which slots of a pipeline get a job, and which slots a job waits for."""

import contextlib

import pytest
from msgspec import structs

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.jobs.submit import Submissions, Submitter
from leader.app.pipelines import history, prerequisites, slots
from leader.app.pipelines.firing import Firing
from leader.app.pipelines.pipelines import Pipelines
from leader.app.pipelines.record import Pipeline
from leader.config.settings import Settings
from leader.core.model.plan import AfterTrigger, Plan, ScheduleTrigger, Triggers
from leader.core.model.state import State
from leader.definition.request import RunRequest

HOUR = 3600


class World:
    def __init__(self, store, settings):
        self.store = store
        self.pipelines = Pipelines(settings, store, Submissions(settings, store))
        self.history, self.catalog = self.pipelines.history, self.pipelines.catalog

    def commit(self, name, hour, *crons, after=None, **keys):
        schedules = tuple(ScheduleTrigger(cron=cron, catch_up="all", **keys) for cron in crons)
        triggers = Triggers(schedules=schedules, after=after and AfterTrigger(pipelines=(after,)))
        plan = Plan(name=name, source=None, specs=(), triggers=triggers)
        new = Pipeline(name=name, request=RunRequest(repo="/r"), submitter=Submitter("ada"))
        self.catalog.update(name, lambda old: (old or new).with_plan(plan, "c", "", hour * HOUR))

    def fire(self, hour):
        for _ in range(3):
            Firing(self.catalog, self.pipelines.jobs).fire(hour * HOUR)

    def end(self, name, keys, state=State.COMPLETE):
        for run in self.history.runs(name, keys).values():
            complete = state is State.COMPLETE
            ended = structs.replace(run, state=state, ended=run.slot + 1, has_completed=complete)
            self.history.record(name, ended)

    def awaited(self, name, key):
        pipeline = self.catalog.get(name)
        job = self.pipelines.jobs.find(pipeline, key)
        before = prerequisites.slot_before(job, pipeline, self.history)
        upstream = prerequisites.upstream_of(job, pipeline, self.catalog.all(), self.history)
        return [each.job for each in (before, *upstream.awaited) if each]


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        yield World(store, Settings.gather({"home": str(tmp_path)}, {}))


def test_a_new_expression_begins_with_its_commit_and_an_unchanged_one_goes_on(world):
    world.commit("p", 0, "0 */2 * * *")
    world.commit("p", 3.5, "0 * * * *", "0 */2 * * *")

    world.fire(5)

    assert [key[9:] for key in world.history.keys("p")] == [
        "020000Z-2", "040000Z", "040000Z-2", "050000Z",
    ]  # fmt: skip


def test_a_daily_slot_waits_for_each_of_its_24_hours(world):
    world.commit("hourly", 0, "@hourly")
    world.commit("daily", 0, "@daily", after="hourly")
    world.fire(25)
    hours = world.history.keys("hourly")

    world.end("hourly", hours[:23])
    assert world.awaited("daily", "19700102T000000Z") == ["hourly-19700102T000000Z"]
    world.end("hourly", hours[23:24])
    assert world.awaited("daily", "19700102T000000Z") == []


def test_a_new_slot_does_not_wait_for_what_a_backfill_has_added(world):
    world.commit("p", 2.5, "@hourly", in_order=True)
    world.pipelines.backfill("p", "1971-01-01T00:00", "1971-01-01T01:00", None)
    world.commit("p", 365 * 24 + 1.5, "0 * * * *", in_order=True)

    world.fire(365 * 24 + 3)

    assert [world.awaited("p", key) for key in world.history.keys("p")] == [
        [], ["p-19710101T000000Z"], [], ["p-19710101T020000Z"],
    ]  # fmt: skip


def test_a_slot_whose_record_is_forgotten_holds_nothing_up(world, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 10)
    monkeypatch.setattr(history, "FORGOTTEN_AT_ONCE", 5)
    world.commit("hourly", 0, "@hourly")
    world.commit("daily", 0, "@daily", after="hourly")
    world.fire(24)
    world.end("hourly", hours := world.history.keys("hourly"))

    world.history.prune("hourly")

    assert world.history.keys("hourly") == hours[-10:]
    assert world.awaited("daily", "19700102T000000Z") == []


def test_each_entry_of_a_schedule_is_in_order_by_itself(world):
    world.commit("p", 0, "0 */2 * * *", "0 * * * *", in_order=True)

    world.fire(4)

    keys = world.history.keys("p")
    assert {key[9:]: [job[11:] for job in world.awaited("p", key)] for key in keys} == {
        "010000Z": [],
        "020000Z": [],
        "020000Z-2": ["010000Z"],
        "030000Z": ["020000Z-2"],
        "040000Z": ["020000Z"],
        "040000Z-2": ["030000Z"],
    }


def test_a_changed_expression_stays_in_order_behind_the_old_one(world):
    world.commit("p", 0, "30 * * * *", in_order=True)
    world.fire(1)
    world.commit("p", 1.1, "0 * * * *", in_order=True)

    world.fire(2)

    assert world.awaited("p", "19700101T020000Z") == ["p-19700101T003000Z"]


@pytest.mark.parametrize(
    ("cron", "usual_minutes", "hour", "slot_hour"),
    [
        ("0 3 * * *", 60, 1, None),
        ("0 3 * * *", 60, 2, 3),
        ("0 3 * * *", 60, 3.001, 3),  # its job may not be in the queue yet
        ("0 3 * * *", 60, 3.1, None),
        ("0 3,4 * * *", 60, 2, 3),
        ("0 * * * *", 40, 2.9, None),  # no job would ever fit between two slots
    ],
)
def test_a_backfill_leaves_room_for_a_slot_that_is_near(
    world, cron, usual_minutes, hour, slot_hour
):
    world.commit("p", 0, cron)

    slot = slots.slot_within_run(world.catalog.get("p"), usual_minutes * 60, hour * HOUR)

    assert (slot and slot.time / HOUR) == slot_hour
