"""Runs pipelines on two replicas and a three-node ZooKeeper, all on loopback, while faults strike."""

import contextlib
import itertools
import json
import random
import threading
import time
from collections import Counter
from datetime import datetime

from tests.chaos.ensemble import Ensemble
from tests.chaos.pipelines import ledger
from tests.chaos.pipelines.faults import SESSION_SECONDS, Faults
from tests.chaos.pipelines.replicas import Client, Replica
from tests.chaos.pipelines.users import SECRET, Users
from tests.chaos.striking import strike
from tests.support.receivers import http_receiver
from tests.support.repos import commit
from tests.support.user import User

# What is missing counts as lost once nothing else has turned up for this long.
SETTLE_SECONDS = 120
# Whatever is doubled has this long to show, once nothing is missing.
LINGER_SECONDS = 5


class PipelineChaos:
    verdict = "No slot, push, `after`, call or alert was lost or doubled."

    def __init__(self, stack, folder, seed):
        self.problems, self.struck, self._rounds = [], Counter(), Counter()
        self._seed = seed
        self._since = {}
        self._calm = threading.Event()
        ensemble, receiver = Ensemble(stack, folder), stack.enter_context(http_receiver())
        user = stack.enter_context(contextlib.closing(User(folder / "user", cluster="local")))
        user.set(session_timeout=f"{SESSION_SECONDS}s", poll_interval="3s", rate_limit=100_000)
        user.set(git_webhook_secret=SECRET, channels=json.dumps({"team": receiver.address}))
        self._replicas = [Replica(stack, user, ensemble, self.problems) for _ in range(2)]
        for replica in self._replicas:
            stack.callback(replica.close)
        self._client = Client(self._replicas)
        self._users = Users(folder, self._client, receiver)
        self._faults = Faults(random.Random(seed), self._replicas, ensemble, receiver)

    def run(self, count):
        users = self._users
        definitions = {**users.definitions(), **ledger.scheduled(users.file)}
        files = {f"{name}/maki.yml": text for name, text in definitions.items()}
        users.first_commit = commit(users.repo, files)
        for name in definitions:
            self._since[name] = _seconds(users.add(name, users.repo)["loaded"])
        threads = [
            threading.Thread(target=self._repeat, args=(work,), daemon=True)
            for work in (users.push, users.call, users.backfill, users.cause_alerts)
        ]
        for thread in threads:
            thread.start()
        strike(random.Random(self._seed), self._faults.weights, count, self.struck, self.problems)
        self._calm.set()
        self._await_backlog(until := time.time(), threads)
        users.given_up.set()
        for thread in threads:
            thread.join()
        time.sleep(LINGER_SECONDS)
        self.problems += self._violations(until)
        for replica in self._replicas:
            replica.close()

    def summary(self):
        written, alerts = self._users.ledger(), self._users.alerts()
        jobs = Counter(job.partition("-")[0].rstrip("0123456789") for job in written.starts)
        exits = sum((each.exits for each in self._replicas), Counter())
        return [
            f"{jobs.total()} jobs: {dict(jobs)}",
            f"rounds: {dict(self._rounds)}; {len(self._users.pushed)} pushes",
            f"{len(alerts.arrivals)} alerts, and {len(list(alerts.repeats()))} repeats",
            f"{exits.total()} replicas, by exit status: {dict(exits)}",
        ]

    def _await_backlog(self, until, threads):
        """Waits while the replicas catch up, which takes minutes on a busy machine."""
        missing, progressed = set(), time.monotonic()
        while time.monotonic() - progressed < SETTLE_SECONDS:
            before = missing
            missing = {*filter(threading.Thread.is_alive, threads), *self._violations(until)}
            if not missing:
                return
            if before - missing:
                progressed = time.monotonic()
            time.sleep(2)

    def _repeat(self, work):
        chance = random.Random(f"{self._seed} {work.__name__}")
        for number in itertools.count():
            if self._calm.wait(chance.uniform(1, 6)):
                return
            try:
                work(number, chance)
                self._rounds[work.__name__] += 1
            except Exception as error:
                self.problems.append(f"{work.__name__} {number}: {error!r}")

    def _violations(self, until):
        users, written = self._users, self._users.ledger()
        for job, notes in list(written.starts.items()):
            if len(notes) > users.most_starts.get(job, 1):
                yield f"{job} started {len(notes)} times"
        yield from ledger.slot_violations(written, self._since, until)
        yield from ledger.push_violations(written, users.first_commit, users.pushed)
        yield from ledger.call_violations(written, users.answers)
        yield from ledger.alert_violations(users.alerts(), self._since, until, self._faults.kills)
        for name in self._since:
            yield from self._history_violations(name, written, until)

    def _history_violations(self, name, written, until):
        """Checks that a pipeline's history has each job that ran, as it ended, and no other."""
        states, query = {}, "limit=1000"
        while query:
            page = self._client.call("GET", f"/pipelines/{name}/runs?{query}")
            states |= {run["id"]: run["state"] for run in page["runs"]}
            query = page["next"] and f"limit=1000&cursor={page['next']}"
        last = ledger.job_id(name, until)
        for job in sorted(each for each in {*states, *written.jobs(name)} if each < last):
            ran = "complete" if written.successes[job] else "failed"
            if not written.starts[job] or states.get(job) != ran:
                starts = len(written.starts[job])
                yield f"{job} is {states.get(job)} in the history, after {starts} starts"


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
