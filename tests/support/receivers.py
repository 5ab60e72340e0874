"""An HTTP server and an SMTP server on loopback, which keep what they are sent."""

import contextlib
import email
import email.policy
import http.server
import json
import socket
import ssl
import threading
import time
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


@contextlib.contextmanager
def http_receiver():
    """Answers with `status`. `accepted` has the JSON of each request that got 200, and `times` when."""
    receiver = SimpleNamespace(status=200, accepted=[], times=[], refused=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := receiver.status) == 200:
                receiver.times.append(time.time())
                receiver.accepted.append(body)
            else:
                receiver.refused += 1
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        receiver.host = f"127.0.0.1:{server.server_port}"
        receiver.address = f"json://{receiver.host}/secret-path"
        receiver.titles = lambda: [each["title"] for each in receiver.accepted]
        yield receiver
        server.shutdown()


@contextlib.contextmanager
def smtp_receiver(certificates=None, login=None):
    """With `certificates`, takes mail only after STARTTLS and this pair of user and password."""
    receiver = SimpleNamespace(answer="250 OK", accepted=[], recipients=[])

    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            if receiver.answer.startswith("250"):
                receiver.recipients += envelope.rcpt_tos
                mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
                receiver.accepted.append(mail)
            return receiver.answer

    class OnAnyPort(Controller):
        def _trigger_server(self):
            self.port = self.server.sockets[0].getsockname()[1]
            super()._trigger_server()

    def authenticate(_server, _session, _envelope, _mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == login
        return AuthResult(success=is_right, handled=False)

    secured = {}
    if certificates:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.cert, certificates.key)
        secured = {
            "tls_context": context,
            "require_starttls": True,
            "auth_required": True,
            "authenticator": authenticate,
        }
    controller = OnAnyPort(
        Handler(), hostname="127.0.0.1", port=0, server_hostname="test", **secured
    )
    controller.start()
    receiver.host = f"127.0.0.1:{controller.port}"
    receiver.address = f"mailto://{receiver.host}?from=leader@example.com&to=team@example.com"
    try:
        yield receiver
    finally:
        controller.stop()


@contextlib.contextmanager
def silent_receiver():
    """Takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"json://127.0.0.1:{listener.getsockname()[1]}/secret-path?rto=300"
