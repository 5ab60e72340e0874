"""A server through which actions tell a test that they run, and wait for its word to go on.

It is independent of Leader, so it also is the ledger of what really started.
"""

import http.server
import threading
from collections import defaultdict

from tests.support.waiting import until


class Gate:
    def __init__(self, host):
        self.arrivals = []
        self._open = defaultdict(threading.Event)
        gate = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                name = self.path.strip("/")
                gate.arrivals.append(name)
                gate._open[name].wait()
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer((host, 0), Handler)
        self._server.handle_error = lambda *_: None  # an action that was stopped while it waited
        self._url = f"http://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def wait(self, name):
        """A shell command that ends once the test has opened `name`."""
        fetch = (
            "import sys,urllib.request as u;u.build_opener(u.ProxyHandler({})).open(sys.argv[1])"
        )
        return f"python3 -c '{fetch}' {self._url}/{name}"

    def passing(self, name):
        """A shell command that only records that it ran."""
        self.open(name)
        return self.wait(name)

    def open(self, *names):
        for name in names:
            self._open[name].set()

    def await_arrival(self, *names):
        until(lambda: all(self.arrivals.count(name) >= names.count(name) for name in names))

    def close(self):
        self.open(*self._open)
        self._server.shutdown()
        self._server.server_close()
