"""`ports.channel` on a broker. Reports and bulk each have a connection, so neither waits."""

import contextlib
import queue
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from leader.channels.stomp.address import BrokerAddress
from leader.channels.stomp.connection import Connection
from leader.channels.stomp.consumer import Consumer
from leader.errors import Unavailable
from leader.ports.channel import Listener
from leader_executor import wire

REPORTS_PREFETCH = 1000
# With the size of a chunk, this bounds the memory that a flood of output takes.
BULK_PREFETCH = 32
BULK_RETRY_SECONDS = 1.0

Delivery = tuple[bytes, Callable[[], None]]


def events_topic(slug: str) -> str:
    return f"/topic/leader.{slug}.events"


class StompChannel:
    def __init__(self, broker: BrokerAddress, *, for_executors: BrokerAddress) -> None:
        self.address: str | None = str(broker)
        self._broker = broker
        self._for_executors = for_executors
        self._slug = ""
        self._consumers: dict[str, Consumer] = {}
        self._bulk: queue.SimpleQueue[Delivery | None] = queue.SimpleQueue()
        self._bulk_thread: threading.Thread | None = None
        self._closed = threading.Event()

    def check(self) -> None:
        Connection(self._broker, lambda *_: None, lambda: None).close()

    def route(self, slug: str) -> Mapping[str, Any]:
        return self._for_executors.route()

    def open(self, slug: str, listener: Listener) -> None:
        self._slug = slug
        self._consumers[wire.REPORTS] = Consumer(
            self._broker,
            wire.queue_address(slug, wire.REPORTS),
            prefetch=REPORTS_PREFETCH,
            on_message=listener.report,
            on_health=listener.health,
        )
        self._consumers[wire.BULK] = Consumer(
            self._broker,
            wire.queue_address(slug, wire.BULK),
            prefetch=BULK_PREFETCH,
            on_message=lambda *delivery: self._bulk.put(delivery),
            on_health=lambda _: None,
        )
        self._bulk_thread = threading.Thread(
            target=self._offer_bulk, args=(listener,), name="bulk", daemon=True
        )
        self._bulk_thread.start()

    def enqueue(self, queue: str, data: bytes) -> None:
        # Durable, as a broker may let a transient message overtake the others.
        self._consumers[queue].submit(lambda c: _enqueue(c, self._slug, queue, data, durable=True))

    def reply(self, recipient: str, data: bytes) -> None:
        def send(connection: Connection) -> None:
            topic, _ = wire.order_address(self._slug, recipient, connection.server)
            connection.send(topic, data, {"recipient": recipient})

        self._consumers[wire.REPORTS].submit(send)

    def publish(self, event: bytes) -> None:
        headers = {"content-type": "application/json"}
        self._consumers[wire.REPORTS].submit(
            lambda c: c.send(events_topic(self._slug), event, headers)
        )

    def suspend(self, suspended: bool) -> None:
        for consumer in self._consumers.values():
            consumer.suspend(suspended)

    def close(self, *, ended: bool) -> None:
        self._closed.set()
        self._bulk.put(None)
        if self._bulk_thread:
            self._bulk_thread.join()
        for consumer in self._consumers.values():
            consumer.close()

    def _offer_bulk(self, listener: Listener) -> None:
        while not self._closed.is_set():
            taken = [self._bulk.get(), *(self._bulk.get() for _ in range(self._bulk.qsize()))]
            batch = [delivery for delivery in taken if delivery]
            while not listener.bulk([data for data, _ in batch]):
                if self._closed.wait(BULK_RETRY_SECONDS):
                    return
            for _, acknowledge in batch:
                acknowledge()


class StompTap:
    """`ports.channel.Tap`. After an outage it connects anew when it is next asked."""

    def __init__(self, broker: BrokerAddress, slug: str, on_event: Callable[[], None]) -> None:
        self.name = f"follower.{secrets.token_hex(6)}"  # a dot, which no container's name has
        self._broker = broker
        self._slug = slug
        self._on_event = on_event
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._connection = self._connect()

    def ask(self, data: bytes, timeout: float) -> bytes | None:
        while not self._replies.empty():
            self._replies.get()
        with contextlib.suppress(Unavailable, queue.Empty):
            if self._connection.problem:
                self._connection.close()
                self._connection = self._connect()
            _enqueue(self._connection, self._slug, wire.BULK, data, durable=False)
            return self._replies.get(timeout=timeout)
        return None

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> Connection:
        connection = Connection(self._broker, self._received, lambda: None)
        topic, selector = wire.order_address(self._slug, self.name, connection.server)
        try:
            connection.subscribe("events", events_topic(self._slug), {})
            connection.subscribe("replies", topic, {"selector": selector} if selector else {})
        except Unavailable:
            connection.close()
            raise
        return connection

    def _received(self, subscription: str, _ack_id: str, body: bytes) -> None:
        if subscription == "replies":
            self._replies.put(body)
        else:
            self._on_event()


def _enqueue(connection: Connection, slug: str, queue: str, data: bytes, *, durable: bool) -> None:
    headers = {**wire.QUEUE_HEADERS, **wire.delivery_headers(durable=durable, now=time.time())}
    connection.send(wire.queue_address(slug, queue), data, headers)
