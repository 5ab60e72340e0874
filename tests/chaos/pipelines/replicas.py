"""Keeps two replicas running, as Kubernetes would, and calls them as a client that retries."""

import contextlib
import random
import signal
import threading
import time
from collections import Counter

import urllib3

from tests.support.server import TOKEN, Server
from tests.support.servers.proxy import Proxy

REQUEST_SECONDS = 8
GIVE_UP_SECONDS = 120
ERROR = '"level": "error"'
# A replica that stops gives its requests only a few seconds.
CUT_SHORT = "timeout graceful shutdown exceeded"


class Replica:
    """Reaches ZooKeeper through proxies of its own, and is started again whenever it has ended."""

    def __init__(self, stack, user, ensemble, problems):
        self.server = None
        self.exits = Counter()
        self.proxies = [stack.enter_context(Proxy(each)) for each in ensemble.servers]
        self._user = user
        self._problems = problems
        self._closed = False
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    @property
    def is_up(self):
        return bool(self.server) and self.server.running.process.poll() is None

    @property
    def is_primary(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.is_up and bool(self.server.metric("leader_on_duty"))
        return False

    def signal(self, number):
        self.server.running.signal(number)

    def close(self):
        self._closed = True
        if self.is_up:
            self.signal(signal.SIGTERM)
        self._thread.join(30)
        if self._thread.is_alive():
            self._problems.append("a replica does not end on SIGTERM")

    def _keep(self):
        address = ",".join(proxy.address for proxy in self.proxies) + "/chaos"
        while not self._closed:
            try:
                self.server = server = Server(self._user, "--zookeeper", address)
            except AssertionError as error:
                self._problems.append(f"a replica does not start: {error}")
                return
            status = server.running.process.wait()
            self.exits[status] += 1
            if status not in (0, -signal.SIGKILL):
                self._problems.append(
                    f"a replica exited {status}: {server.running.printed[-1500:]}"
                )
            errors = [each for each in server.running.printed.splitlines() if ERROR in each]
            self._problems += [f"logged: {each}" for each in errors if CUT_SHORT not in each]


class Client:
    def __init__(self, replicas):
        self._replicas = replicas

    def send(self, method, path, **options):
        """Sends one request to any replica, and returns None if no answer comes."""
        if urls := [each.server.url for each in self._replicas if each.is_up]:
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                url = random.choice(urls) + path
                return urllib3.request(
                    method, url, retries=False, timeout=REQUEST_SECONDS, **options
                )
        return None

    def call(self, method, path, body=None, *, done_before=None, on_try=lambda: None):
        """Repeats a request until it is answered. A repeat may get the status `done_before`."""
        deadline, is_repeat = time.monotonic() + GIVE_UP_SECONDS, False
        while time.monotonic() < deadline:
            on_try()
            headers = {"Authorization": f"Bearer {TOKEN}"}
            answer = self.send(method, f"/api/v1{path}", json=body, headers=headers)
            if answer and answer.status < 500:
                is_done = answer.status < 300 or (is_repeat and answer.status == done_before)
                assert is_done, f"{method} {path} answered {answer.status}: {answer.data}"
                return answer.json()
            is_repeat = True
            time.sleep(0.3)
        raise AssertionError(f"{method} {path} got no answer in {GIVE_UP_SECONDS} s")
