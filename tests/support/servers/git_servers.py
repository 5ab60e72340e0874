"""Git's own server behind HTTPS with a login, and behind ssh with a key. Both on loopback."""

import base64
import http.server
import json
import os
import ssl
import subprocess
import threading

from tests.support.servers.secured import free_ports
from tests.support.servers.services import answers, spawn
from tests.support.waiting import until


def serve_https(stack, root, certificates, logins, on_request):
    """Returns its host and port. It also has the download half of Git LFS's batch API."""
    accepted = [f"Basic {base64.b64encode(each.encode()).decode()}" for each in logins]

    class Handler(http.server.BaseHTTPRequestHandler):
        # A real host keeps the connection, and each new one costs git all its CAs again.
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            on_request()
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Authorization") not in accepted:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="git"')
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            path, _, query = self.path.partition("?")
            if "/info/lfs/" in path:
                self.answer_lfs(path, body)
                return
            env = {
                "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": "1",
                "PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }  # fmt: skip
            answer = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer.partition(b"\r\n\r\n")[2])))
            self.flush_headers()
            self.wfile.write(answer)

        do_POST = do_GET

        def answer_lfs(self, path, body):
            repo, _, wanted = path.partition("/info/lfs/objects/")
            storage = root / repo.strip("/").removesuffix(".git") / ".git/lfs/objects"
            stored = {each.name: each for each in storage.glob("*/*/*")}
            if wanted == "batch":
                objects = json.loads(body)["objects"]
                for each in objects:
                    href = f"https://{self.headers['Host']}{repo}/info/lfs/objects/{each['oid']}"
                    if each["oid"] in stored:
                        each["actions"] = {"download": {"href": href}}
                    else:
                        each["error"] = {"code": 404, "message": "Object does not exist"}
                answer = json.dumps({"transfer": "basic", "objects": objects}).encode()
            else:
                answer = stored[wanted].read_bytes()
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.git-lfs+json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.both)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    stack.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"


class SshServer:
    """Dropbear. It reads only the user's own authorized_keys, so it gets a home of its own."""

    def __init__(self, stack, folder):
        (folder / ".ssh").mkdir(mode=0o700, parents=True)
        self.key, self.other_key = folder / "key", folder / "other"
        for key in (self.key, self.other_key):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (folder / ".ssh/authorized_keys").write_text((folder / "key.pub").read_text())
        (folder / "passwd").write_text(f"git:x:0:0::{folder}:/bin/sh\n")
        making = ["dropbearkey", "-t", "ed25519", "-f", folder / "host"]
        shown = subprocess.check_output(making, text=True, stderr=subprocess.DEVNULL)
        (port,) = free_ports("127.0.0.1", 1)
        self.url = f"ssh://git@127.0.0.1:{port}"
        self.known_hosts, self.wrong_hosts = folder / "known_hosts", folder / "wrong_hosts"
        public = shown[shown.index("ssh-ed25519") :].splitlines()[0]
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {public}\n")
        self.wrong_hosts.write_text(f"[127.0.0.1]:{port} {(folder / 'other.pub').read_text()}")
        serving = f"/usr/sbin/dropbear -F -E -s -r host -P pid -p 127.0.0.1:{port}"
        script = f"mount --bind passwd /etc/passwd && exec {serving}"
        spawn(stack, ["unshare", "--mount", "--propagation=private", "sh", "-c", script], folder)
        until(lambda: answers("127.0.0.1", port, b"", b"SSH-2.0"))

    def command(self, *, key=None, hosts=None):
        """For GIT_SSH_COMMAND."""
        return (
            f"ssh -F none -o IdentitiesOnly=yes -o IdentityAgent=none -i {key or self.key} "
            f"-o UserKnownHostsFile={hosts or self.known_hosts}"
        )
