"""A reverse proxy that offers a server under a path prefix, and answers 404 outside it."""

import contextlib
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


@contextlib.contextmanager
def under_prefix(url, prefix, *, strip):
    """Yield the server's address at the proxy, and the list of paths asked for outside the prefix.

    With a list of addresses, which may be filled in later, each request goes to the next one.
    """
    outside, turns = [], itertools.count()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not f"{self.path}/".startswith(f"{prefix}/"):
                outside.append(self.path)
                self.send_error(404)
                return
            target = url if isinstance(url, str) else url[next(turns) % len(url)]
            answer = urllib3.request(
                self.command,
                target + (self.path.removeprefix(prefix) if strip else self.path),
                body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
                headers=dict(self.headers),
                retries=False,
            )
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(answer.data)

        do_GET = do_POST = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}", outside
        finally:
            proxy.shutdown()
