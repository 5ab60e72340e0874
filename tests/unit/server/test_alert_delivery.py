"""An alert is sent once although replicas overlap, stop, or lose their store while they send."""

import contextlib
import threading

import pytest

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.alerts.alert import AlertEvent, Subject
from leader.app.alerts.queue import AlertQueue
from leader.app.alerts.turns import Turns
from leader.errors import Unavailable
from leader.server.background.alert_delivery import AlertSender
from leader.server.metrics import Metrics
from tests.support.waiting import until


class Service:
    """Takes each message at once, and answers when it is told to."""

    def __init__(self):
        self.services, self.received, self.answer = {"team": "JSON"}, [], threading.Event()

    def send(self, _name, alert):
        self.received.append(alert.title)
        assert self.answer.wait(60)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(SqliteStore(tmp_path / "leader.db")) as store:
        alert = Subject("etl", "/pipelines/etl", "x").alert(AlertEvent.FAILED, "has failed")
        AlertQueue(store).add("cause", alert, ["team"])
        yield store


def sending(store, service):
    sender = AlertSender(
        store,
        AlertQueue(store),
        service,
        Metrics(),
        is_primary=lambda: True,
        is_backfilling=lambda _: False,
    )
    sender.send()
    until(lambda: service.received)
    return sender


def test_a_second_primary_leaves_a_message_that_is_under_way(store):
    first = sending(store, service := Service())
    before = set(threading.enumerate())
    sending(store, service)
    until(lambda: set(threading.enumerate()) <= before or len(service.received) > 1)

    service.answer.set()
    first.stop(60)

    assert service.received == ["etl has failed"]
    assert AlertQueue(store).outbox.waiting() == []
    assert Turns(store).take("team")


def test_a_message_that_has_arrived_is_recorded_once_the_store_is_back(store, monkeypatch):
    sender = sending(store, service := Service())

    def fail_once(*_):
        monkeypatch.undo()
        raise Unavailable("the store is down")

    monkeypatch.setattr(store.key_values, "put", fail_once)
    service.answer.set()
    sender.stop(60)

    assert AlertQueue(store).outbox.waiting() == []


def test_the_turn_of_a_replica_that_has_frozen_ends(store):
    assert Turns(store, seconds=0.05).take("team")
    other = Turns(store)

    assert not other.take("team")
    until(lambda: other.take("team"))
