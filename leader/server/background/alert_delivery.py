"""Sends the queued alerts from the primary replica, in a thread for each channel that has any due."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from leader.app import log
from leader.app.access.rights import is_private_channel
from leader.app.alerts.channels import Channels
from leader.app.alerts.digests import Batcher, digest_of
from leader.app.alerts.queue import AlertDelivery, AlertQueue, Deliveries
from leader.app.alerts.status import ChannelStatuses
from leader.app.alerts.turns import Turns
from leader.app.outbox import Result
from leader.errors import Damaged, LeaderError, StoreRolledBack, Unavailable
from leader.ports.store import Store
from leader.runtime.persistence.tables import Row
from leader.server.metrics import Metrics

# A thread gives way after this time, so that new alerts need not wait behind many that time out.
TURN_SECONDS = 5.0
RECORD_AGAIN_SECONDS = 0.5


class AlertSender:
    def __init__(
        self,
        store: Store,
        queue: AlertQueue,
        channels: Channels,
        metrics: Metrics,
        *,
        is_primary: Callable[[], bool],
        is_backfilling: Callable[[str], bool],
    ) -> None:
        self._queue = queue
        self._labelled = [
            name for name in channels.services if not is_private_channel(name, queue.teams)
        ]
        self._channels = channels
        self._statuses = ChannelStatuses(store)
        self._turns = Turns(store)
        self._stopping = False
        self._metrics = metrics
        self._is_primary = is_primary
        self._batchers = defaultdict[str, Batcher](lambda: Batcher(is_backfilling))
        self._rows: dict[str, Row[AlertDelivery]] = {}
        """Caches the deliveries, which never change."""
        self._threads: dict[str, threading.Thread] = {}
        self._problems: dict[str, str | None] = {}
        self._reported: object = None
        # Prometheus sees no increase in a counter that first appears with a value.
        for name in self._labelled:
            for result in ("sent", "failed", "dropped"):
                metrics.alerts.labels(name, result)

    def send(self) -> None:
        if not self._is_primary():
            self._rows, self._problems, self._reported = {}, {}, None
            self._metrics.alerts_waiting.clear()
            return
        # This comes before the listing, which could else hold what a thread has sent meanwhile.
        self._threads = {name: each for name, each in self._threads.items() if each.is_alive()}
        by_channel = self._read()
        self._report({name: len(rows) for name, rows in by_channel.items()})
        outbox = self._queue.outbox
        for name in by_channel.keys() - self._threads.keys():
            ready = self._batchers[name].ready(by_channel[name], time.time())
            if due := [batch for batch in ready if outbox.is_due(next(iter(batch)))]:
                due.sort(key=lambda batch: outbox.last_pause(next(iter(batch))))
                thread = threading.Thread(
                    target=self._send_to, args=(name, due), name="alerts", daemon=True
                )
                thread.start()
                self._threads[name] = thread

    def stop(self, seconds: float) -> None:
        """Begin no more messages, and wait for those under way, which would else be sent again."""
        self._stopping = True
        deadline = time.monotonic() + seconds
        for thread in list(self._threads.values()):
            thread.join(max(deadline - time.monotonic(), 0))

    def _read(self) -> dict[str, dict[str, Row[AlertDelivery]]]:
        keys = self._queue.outbox.waiting()
        new = self._queue.outbox.table.rows([key for key in keys if key not in self._rows])
        self._rows = {key: self._rows[key] for key in keys if key in self._rows} | new
        by_channel = defaultdict[str, dict[str, Row[AlertDelivery]]](dict)
        for key, row in self._rows.items():
            by_channel[row.record.channel][key] = row
        return by_channel

    def _report(self, waiting: dict[str, int]) -> None:
        problems = self._problems.copy()
        if (waiting, problems) != self._reported:
            self._statuses.write(self._channels.services, waiting, problems)
            self._reported = (waiting, problems)
            for label in (*self._labelled, ""):
                count = sum(n for name, n in waiting.items() if self._label(name) == label)
                self._metrics.alerts_waiting.labels(label).set(count)

    def _send_to(self, name: str, batches: list[Deliveries]) -> None:
        deadline = time.monotonic() + TURN_SECONDS
        try:
            for batch in batches:
                may_send = self._is_primary() and not self._stopping and time.monotonic() < deadline
                if not may_send or not self._turns.take(name):
                    break
                self._send_one(name, batch)
        except LeaderError as error:
            log.warn(f"the alerts wait: {error}", channel=name)
        finally:
            self._turns.give_back(name)

    def _send_one(self, name: str, batch: Deliveries) -> None:
        if not (rows := self._queue.unsent(batch)):
            return
        alert = digest_of([row.record.alert for row in rows.values()])
        self._problems[name] = problem = self._channels.send(name, alert)
        result = self._record(rows, sent=problem is None)
        self._metrics.alerts.labels(self._label(name), result).inc()
        fields = {"channel": name, "subject": alert.subject, "event": alert.event}
        if problem:
            ending = ": giving up" if result == "dropped" else ""
            log.warn(f"the channel {name} {problem}{ending}", **fields)
        else:
            self._batchers[name].note_sent(alert, time.time())
            log.info("an alert is sent", **fields)

    def _record(self, rows: Deliveries, *, sent: bool) -> Result:
        """Record a try. One that has arrived waits for the store, so that nobody sends it again."""
        while True:
            try:
                return self._queue.settle(rows, sent=sent)
            except Unavailable as error:
                if not sent or isinstance(error, Damaged | StoreRolledBack):
                    raise
            time.sleep(RECORD_AGAIN_SECONDS)

    def _label(self, name: str) -> str:
        """Return a channel's label in metrics. A private team's, or an unknown one, has none."""
        return name if name in self._labelled else ""
