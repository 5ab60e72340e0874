import contextlib
import itertools
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.jobs.submit import Submissions, Submitter
from leader.app.schedules.schedules import Schedule, Schedules
from leader.config.settings import Settings
from leader.definition.parsing.cron import Cron, split_zone
from leader.definition.request import RunRequest
from leader.errors import BadInput, LeaderError, Unavailable
from leader.runtime.persistence import journal
from leader.runtime.persistence.tables import Table

HOUR = 3600


def at(text):
    return datetime.fromisoformat(text).timestamp()


def schedule(cron="0 * * * *", **fields):
    usual = {
        "name": "s",
        "timezone": "UTC",
        "catch_up": "latest",
        "request": RunRequest(repo="/r"),
        "submitter": Submitter("ada"),
    }
    return Schedule(cron=cron, **{**usual, **fields})


@pytest.mark.parametrize(
    ("cron", "start", "slots"),
    [
        (
            "30 2 * * *",
            "2026-03-28T12:00+01:00",
            ["2026-03-29T03:00+02:00", "2026-03-30T02:30+02:00"],
        ),
        (
            "30 2 * * *",
            "2026-10-24T12:00+02:00",
            ["2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"],
        ),
        (
            "30 2 * * *",
            "2026-10-25T02:10+01:00",
            ["2026-10-26T02:30+01:00", "2026-10-27T02:30+01:00"],
        ),
        (
            "30 * * * *",
            "2026-10-25T02:00+02:00",
            ["2026-10-25T02:30+02:00", "2026-10-25T02:30+01:00"],
        ),
    ],
)
def test_a_fixed_time_runs_once_on_the_days_that_clocks_change(cron, start, slots):
    assert list(itertools.islice(Cron(cron, "Europe/Berlin").after(at(start)), 2)) == list(
        map(at, slots)
    )


@given(
    st.sampled_from(["30 2 * * *", "15,45 1-3 * * *", "*/20 * * * *", "0 */2 * * *"]),
    st.sampled_from([("Europe/Berlin", "2026-03-29T01:00Z"), ("Europe/Berlin", "2026-10-25T01:00Z"),
                     ("Australia/Lord_Howe", "2026-04-04T15:00Z")]),
    st.integers(-3 * HOUR, 3 * HOUR),
)  # fmt: skip
def test_the_latest_slot_is_the_one_that_going_forward_finds(expression, change, offset):
    cron, now = Cron(expression, change[0]), at(change[1]) + offset

    assert cron.before(now) == max(
        itertools.takewhile(lambda slot: slot < now, cron.after(now - 50 * HOUR))
    )


@pytest.mark.parametrize(
    ("rule", "late", "hours"),
    [
        ("latest", 1800, [3]),
        ("all", 1800, [1, 2, 3]),
        ("none", 1800, []),
        ("none", 5, [3]),
        ("latest", 0, [3]),
    ],
)
def test_the_catch_up_rule_says_which_missed_slots_run(rule, late, hours):
    assert schedule().progress.due_slots(rule, 3 * HOUR + late) == [hour * HOUR for hour in hours]


@pytest.mark.parametrize(
    ("cron", "zone"),
    [
        ("* *", "UTC"),
        ("0 0 30 2 *", "UTC"),
        ("@daily", "../x"),
        ("@daily", "Europe"),
        ("@daily", ""),
    ],
)
def test_a_wrong_expression_or_zone_is_refused(cron, zone):
    with pytest.raises(BadInput):
        Cron(cron, zone)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        yield store


@pytest.fixture
def schedules(store, tmp_path):
    settings = Settings.gather({"home": str(tmp_path), "max-queue": "100"}, {})
    return Schedules(store, Submissions(settings, store))


def stored_slots(store):
    return sorted((job.previous_slot, job.slot) for job in map(journal.decode_job, store.headers()))


def test_no_slot_is_doubled_or_lost_by_a_crash_or_a_clock_that_goes_back(store, schedules):
    Table(store.key_values, "schedules", Schedule).put(
        "s", schedule(catch_up="all", cursor=HOUR), None
    )

    def crash(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        schedules.fire(3 * HOUR, crash)
    for hours in (3, 1, 2, 3, 4):
        schedules.fire(hours * HOUR, lambda *_: None)

    assert stored_slots(store) == [(n * HOUR, (n + 1) * HOUR) for n in (1, 2, 3)]


def test_the_slots_of_a_pause_are_not_caught_up(store, schedules):
    Table(store.key_values, "schedules", Schedule).put("s", schedule(paused=True), None)
    schedules.fire(5 * HOUR, lambda *_: None)

    resumed = schedules.set_paused("s", False)
    schedules.fire(resumed.cursor, lambda *_: None)

    assert stored_slots(store) == []


def test_a_backfill_takes_whole_days_in_the_zone_and_skips_what_has_a_job(store, schedules):
    nightly = schedule("0 23 * * *", timezone="Asia/Tokyo")
    schedules.backfill(nightly, "2020-01-02", "2020-01-02")

    slots = schedules.backfill(nightly, "2020-01-01", "2020-01-03")

    assert [(each["id"], each["new"]) for each in slots] == [
        ("s-20200101T140000Z", True), ("s-20200102T140000Z", False), ("s-20200103T140000Z", True),
    ]  # fmt: skip
    assert {job.timezone for job in map(journal.decode_job, store.headers())} == {"Asia/Tokyo"}
    assert schedules.backfill(nightly, "2999-01-01", "2999-02-01") == []
    with pytest.raises(BadInput, match="limit of 1000"):
        schedules.backfill(structs.replace(nightly, cron="* * * * *"), "2020-01-01", "2020-01-02")
    with pytest.raises(Unavailable, match="no room"):
        schedules.backfill(nightly, "2020-01-01", "2020-12-31")
    assert len(store.headers()) == 3


def test_catching_up_takes_what_room_the_queue_has(store, tmp_path):
    schedules = Schedules(
        store, Submissions(Settings.gather({"home": str(tmp_path), "max-queue": "2"}, {}), store)
    )
    Table(store.key_values, "schedules", Schedule).put("s", schedule(catch_up="all"), None)

    schedules.fire(8 * HOUR, lambda *_: None)

    assert schedules.find("s").cursor == 2 * HOUR
    with pytest.raises(LeaderError, match="no room"):
        schedules.fire(8 * HOUR, lambda *_: None)


def test_a_schedule_goes_on_after_the_clock_was_a_month_ahead(store, schedules):
    Table(store.key_values, "schedules", Schedule).put("s", schedule(cursor=HOUR), None)

    for hours in (2, 720, 2.5, 3, 4, 720, 721):
        schedules.fire(hours * HOUR, lambda *_: None)

    assert [slot / HOUR for _, slot in stored_slots(store)] == [2, 3, 4, 720, 721]


@pytest.mark.parametrize(
    ("copied", "plain"),
    [
        ("0 2 ? * MON-FRI", "0 2 * * 1-5"),
        ("0 2 15 * ?", "0 2 15 * *"),
        ("0 0 2 ? * mon", "0 2 * * 1"),
        ("@midnight", "0 0 * * *"),
        (" @Annually ", "0 0 1 1 *"),
        ("0\t2  * * *\r\n", "0 2 * * *"),
    ],
)
def test_another_schedulers_spelling_has_the_same_slots(copied, plain):
    first, second = (itertools.islice(Cron(each, "UTC").after(0), 9) for each in (copied, plain))

    assert list(first) == list(second)


@pytest.mark.parametrize(
    ("copied", "named"),
    [
        ("0 12 * * ? *", "AWS"),
        ("0 18 ? * MON-FRI *", "AWS"),
        ("cron(0 12 * * ? *)", "AWS"),
        ("0 0 2 ? * 2", "Quartz"),
        ("0 0 2 * * ? 2027", "Quartz"),
        ("H 2 * * *", "Jenkins"),
        ("@every 5m", "interval"),
    ],
)
def test_a_spelling_that_could_mean_two_things_is_refused_by_name(copied, named):
    with pytest.raises(BadInput, match=named):
        Cron(copied, "UTC")


def test_a_zone_may_stand_before_the_expression():
    assert split_zone("CRON_TZ=Europe/Berlin 0 3 * * *", "UTC") == ("0 3 * * *", "Europe/Berlin")
    assert split_zone("TZ=Asia/Tokyo @daily", "Asia/Tokyo") == ("@daily", "Asia/Tokyo")
    with pytest.raises(BadInput, match="give only one"):
        split_zone("CRON_TZ=Europe/Berlin 0 3 * * *", "Asia/Tokyo")


@pytest.mark.parametrize("rule", ["all", "latest"])
def test_a_clock_that_was_a_month_behind_runs_no_past_slot(store, schedules, rule):
    record = schedule(catch_up=rule, cursor=720 * HOUR)
    Table(store.key_values, "schedules", Schedule).put("s", record, None)

    for hours in (1, 2, 721):
        schedules.fire(hours * HOUR, lambda *_: None)

    assert [slot / HOUR for _, slot in stored_slots(store)] == [721]


def test_a_pause_and_a_resume_bring_a_schedule_back_from_the_future(store, schedules):
    Table(store.key_values, "schedules", Schedule).put("s", schedule(cursor=2.0**32), None)

    schedules.set_paused("s", True)

    assert schedules.set_paused("s", False).cursor <= datetime.now().timestamp()
