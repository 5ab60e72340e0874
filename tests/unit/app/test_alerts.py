"""When an alert is raised, and which alerts share a message. The time is passed in."""

import pytest
from msgspec import structs

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.alert_rules.pipelines import FETCH_PATIENCE_SECONDS, PipelineAlerts
from leader.app.alerts import digests
from leader.app.alerts.alert import Alert, AlertEvent
from leader.app.alerts.queue import AlertDelivery, AlertQueue
from leader.app.alerts.subjects import Subjects
from leader.app.jobs.submit import Submitter
from leader.app.pipelines.catalog import Catalog
from leader.app.pipelines.history import History, Run, run_key
from leader.app.pipelines.record import FetchError, LoadError, Pipeline
from leader.app.schedules.cursor import Cursor
from leader.core.model.plan import AfterTrigger, Notification, ScheduleTrigger, Triggers
from leader.core.model.state import State, TriggerKind
from leader.definition.request import RunRequest
from leader.runtime.persistence.tables import Row

HOUR = 3600.0
MIDNIGHT = 1_767_225_600.0  # of 2026-01-01
START = MIDNIGHT + 60
NOTIFY = (Notification(events=("failed", "recovered", "late"), channels=("team",)),)
HOURLY = {
    "triggers": Triggers(schedules=(ScheduleTrigger(cron="0 * * * *"),)),
    "cursors": (Cursor(cron="0 * * * *", timezone="UTC", since=START, time=START),),
}


class Installation:
    def __init__(self, store):
        self.store, self.catalog, self.queue = store, Catalog(store), AlertQueue(store)
        self.restart()

    def restart(self):
        self.alerts = PipelineAlerts(
            self.store, Catalog(self.store), Subjects(self.store), self.queue
        )

    def set(self, name="etl", **fields):
        new = Pipeline(
            name=name,
            request=RunRequest(repo="/repo"),
            submitter=Submitter("me"),
            created=START,
            loaded=START,
            commit="good",
            notify=NOTIFY,
        )
        self.catalog.update(name, lambda old: structs.replace(old or new, **fields))

    def complete(self, hour):
        slot = MIDNIGHT + hour * HOUR
        run = Run(
            key=run_key(slot),
            slot=slot,
            kind=TriggerKind.SCHEDULE,
            state=State.COMPLETE,
            has_completed=True,
            created=slot,
            ended=slot + 60,
        )
        History(self.store).record("etl", run)

    def sent_at(self, hour):
        self.alerts.check(MIDNIGHT + hour * HOUR)
        rows = self.queue.outbox.table.rows()
        self.queue.settle(rows, sent=True)
        return sorted(f"{r.record.alert.title}. {r.record.alert.facts[0]}" for r in rows.values())


@pytest.fixture
def here(tmp_path):
    store = SqliteStore(tmp_path / "leader.db")
    yield Installation(store)
    store.close()


def late(*hours, name="etl"):
    return [f"{name} is late. Slot: 2026-01-01 {hour:02}:00 UTC" for hour in hours]


def test_each_slot_that_is_not_complete_when_due_is_late_once(here):
    here.set(**HOURLY, due=HOUR / 2)
    here.complete(1)

    assert here.sent_at(2.49) == []
    assert here.sent_at(2.5) == late(2)
    assert here.sent_at(2.9) == []
    here.complete(4)
    here.restart()
    assert here.sent_at(5.6) == late(3, 5)


def test_a_replica_that_dies_before_it_remembers_an_alert_does_not_double_it(here):
    here.set(**HOURLY, due=HOUR / 2)
    assert here.sent_at(1.5) == late(1)

    here.store.key_values.delete(
        "alert-subjects", "etl", here.store.key_values.get("alert-subjects", "etl").version
    )
    here.restart()

    assert here.sent_at(2.5) == late(2)


def test_due_holds_neither_for_a_pause_nor_for_the_time_before_its_commit(here):
    here.set(**HOURLY)
    assert here.sent_at(3) == []
    here.set(due=HOUR / 2, loaded=MIDNIGHT + 3.1 * HOUR)
    assert here.sent_at(4.5) == late(4)
    here.set(paused=True)
    assert here.sent_at(7.5) == []
    here.set(paused=False, resumed=MIDNIGHT + 8.1 * HOUR)
    assert here.sent_at(9.5) == late(9)


def test_a_pipeline_is_late_for_a_slot_that_its_upstream_never_gave_it(here):
    here.set(**HOURLY)
    here.set("report", triggers=Triggers(after=AfterTrigger(pipelines=("etl",))), due=HOUR)

    assert here.sent_at(2) == late(1, name="report")


def test_expect_every_alerts_once_for_each_silence_and_not_in_a_pause(here):
    silent = ["etl is late. No job has completed for 2h"]
    here.set(expect_every=2 * HOUR)

    assert [here.sent_at(hour) for hour in (2, 2.1, 9)] == [[], silent, []]
    here.complete(10)
    assert [here.sent_at(hour) for hour in (11, 12.1)] == [[], silent]
    here.complete(13)
    here.set(paused=True)
    assert here.sent_at(20) == []
    here.set(paused=False, resumed=MIDNIGHT + 21 * HOUR)
    assert [here.sent_at(hour) for hour in (22.9, 23)] == [[], silent]


def test_a_branch_that_does_not_load_alerts_once_and_again_when_it_does(here):
    here.set(load_error=LoadError(commit="bad", message="maki.yml:3: no", since=START))
    assert here.sent_at(1) == ["etl has a commit that doesn't load. Commit: bad"]
    here.set(load_error=LoadError(commit="worse", message="maki.yml:4: no", since=START))
    assert here.sent_at(2) == []
    here.set(load_error=None, commit="fixed")
    assert here.sent_at(3) == ["etl loads again. Commit: fixed"]

    here.set(fetch_error=FetchError(message="no such branch", since=MIDNIGHT + 4 * HOUR))
    assert here.sent_at(4.01) == []
    assert here.sent_at(4 + FETCH_PATIENCE_SECONDS / HOUR) == [
        "etl can't read its branch. Still in force: fixed"
    ]


def waiting(*events, backfill=False, since=0):
    def row(number, event):
        incident = "backfill" if backfill else "runs"
        alert = Alert(
            event=AlertEvent(event),
            subject="etl",
            incident=incident,
            title=event,
            summary=str(number),
            backfill=backfill,
        )
        return Row(AlertDelivery("team", number, alert), 0)

    return {f"{backfill}{n}": row(n, event) for n, event in enumerate(events, since)}


def messages(batcher, rows, now):
    """Sends all that is ready, and returns the titles."""
    sent = []
    while batches := batcher.ready(rows, now):
        sent.append(digests.digest_of([row.record.alert for row in batches[0].values()]))
        batcher.note_sent(sent[-1], now)
        for key in batches[0]:
            del rows[key]
    return [each.title for each in sent]


def test_a_backfills_failures_wait_for_its_end_and_tonights_does_not():
    running = [True]
    batcher = digests.Batcher(lambda _: running[0])
    rows = waiting(*["failed"] * 100, backfill=True) | waiting("failed", since=50)

    assert messages(batcher, rows, 200) == ["failed"]
    running[0] = False
    assert messages(batcher, rows, 201) == ["etl: 100 failures in a backfill"]
    running[0] = True
    rows = waiting("failed", "failed", backfill=True)
    assert messages(batcher, rows, digests.MAX_BACKFILL_SECONDS) == [
        "etl: 2 failures in a backfill"
    ]


def test_a_stream_of_failures_turns_into_a_digest_which_holds_up_no_other_kind():
    batcher, rows, sent = digests.Batcher(lambda _: False), {}, []
    for number in range(100):
        rows |= waiting("failed", since=number)
        sent += messages(batcher, rows, number)

    assert sent == ["failed"] * digests.BURST
    rows |= waiting("late", since=100)
    assert messages(batcher, rows, 101) == ["late"]
    rows |= waiting("recovered", since=102)
    assert messages(batcher, rows, 103) == ["etl: 95 failures", "recovered"]
