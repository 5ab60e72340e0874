"""The faults that strike replicas. Each returns whether it found something to hit."""

import signal
import threading
import time

from tests.chaos.ensemble import NODES

SESSION_SECONDS = 4
# Leader is most at risk between two writes that belong together, and chance seldom hits those gaps.
TABLES = (
    "pipelines", "pipeline-changes", "pipeline-runs", "pipeline-summaries",
    "pipeline-completions", "keys", "alerts", "alert-receipts", "alert-subjects", "alert-senders",
)  # fmt: skip
# These are ZooKeeper's create, delete, setData, multi and create2.
WRITES = (1, 2, 5, 14, 15)
WRITE_SECONDS = 4


class Faults:
    def __init__(self, random, replicas, ensemble, receiver):
        self.kills = []
        self._random = random
        self._replicas = replicas
        self._ensemble = ensemble
        self._receiver = receiver
        self.weights = {
            self.kill_replica: 12, self.kill_replica_at_a_write: 26, self.stop_replica: 10,
            self.freeze_replica: 6, self.freeze_replica_at_a_write: 12, self.lose_reply_to_a_write: 12,
            self.cut_replica_off_zookeeper: 6, self.restart_zookeeper_node: 7,
            self.break_zookeeper_quorum: 4, self.refuse_alerts: 5,
        }  # fmt: skip

    def kill_replica(self):
        if replica := self._replica():
            self._kill(replica)
        return replica

    def stop_replica(self):
        if replica := self._replica():
            process = replica.server.running.process
            process.terminate()
            process.wait(60)
        return replica

    def kill_replica_at_a_write(self):
        return self._at_a_write(self._kill)

    def freeze_replica(self):
        if replica := self._replica():
            replica.signal(signal.SIGSTOP)
            self._thaw_later(replica)
        return replica

    def freeze_replica_at_a_write(self):
        if replica := self._at_a_write(lambda each: each.signal(signal.SIGSTOP)):
            self._thaw_later(replica)
        return replica

    def lose_reply_to_a_write(self):
        def lose(replica):
            for proxy in replica.proxies:
                proxy.losing_replies = True

        if replica := self._at_a_write(lose):
            self._heal_later(replica, self._random.uniform(0.2, 2))
        return replica

    def cut_replica_off_zookeeper(self):
        if replica := self._replica():
            for proxy in replica.proxies:
                proxy.partitioned = True
            self._heal_later(replica, self._around_a_session())
        return replica

    def restart_zookeeper_node(self, count=1):
        for node in self._random.sample(NODES, count):
            self._ensemble.kill(node)
        time.sleep(self._random.uniform(1, 4))
        self._ensemble.start_all()
        return True

    def break_zookeeper_quorum(self):
        return self.restart_zookeeper_node(2)

    def refuse_alerts(self):
        self._receiver.status = 503
        time.sleep(self._random.uniform(1, 4))
        self._receiver.status = 200
        return True

    def _replica(self):
        """Picks the primary twice as often as the other."""
        up = [each for each in self._replicas if each.is_up]
        return self._random.choice(up + [each for each in up if each.is_primary]) if up else None

    def _kill(self, replica):
        self.kills.append(time.time())
        replica.signal(signal.SIGKILL)

    def _at_a_write(self, hit):
        """Hits the first replica to write to one of some tables. The write still reaches ZooKeeper."""
        paths = [f"/registry/{each}".encode() for each in self._random.sample(TABLES, 2)]
        first, struck, done = threading.Lock(), [], threading.Event()

        def on_request(replica, data):
            is_wanted = int.from_bytes(data[8:12]) in WRITES and any(p in data for p in paths)
            if is_wanted and replica.is_up and first.acquire(blocking=False):
                hit(replica)
                struck.append(replica)
                done.set()

        for replica in self._replicas:
            for proxy in replica.proxies:
                proxy.on_request = lambda data, replica=replica: on_request(replica, data)
        done.wait(WRITE_SECONDS)
        if first.acquire(blocking=False):
            return None
        done.wait()
        return struck[0]

    def _thaw_later(self, replica):
        time.sleep(self._around_a_session())
        replica.signal(signal.SIGCONT)

    def _heal_later(self, replica, seconds):
        time.sleep(seconds)
        for proxy in replica.proxies:
            proxy.heal()

    def _around_a_session(self):
        return self._random.uniform(0.5, 2) * SESSION_SECONDS
