"""Serves a folder over HTTP, as a package index or a Maven repository."""

import base64
import functools
import hashlib
import http.server
import threading
import zipfile


class FilesServer:
    def __init__(self, folder, host="127.0.0.1"):
        self.folder = folder
        self.requests = requests = []
        self.login = None
        """As USER:PASSWORD, if requests need one."""
        self.before_wheel = lambda: None
        server = self
        folder.mkdir(parents=True, exist_ok=True)

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                given = self.headers.get("Authorization", "").removeprefix("Basic ")
                if server.login and base64.b64decode(given).decode() != server.login:
                    self.send_error(401)
                    return
                if self.path.endswith(".whl"):
                    server.before_wheel()
                super().do_GET()

            def log_message(self, *_):
                requests.append(self.path)

        handler = functools.partial(Handler, directory=folder)
        self._server = http.server.ThreadingHTTPServer((host, 0), handler)
        self.url = f"http://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def add_wheel(self, name, version, requires=()):
        """A module whose `VERSION` is that, and a program of its name, which prints both."""
        (folder := self.folder / "simple" / name).mkdir(parents=True, exist_ok=True)
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            main = "def main(): print(__name__, VERSION)"
            wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n{main}")
            wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main")
            wheel.writestr(
                f"{info}/METADATA",
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                + "".join(f"Requires-Dist: {each}\n" for each in requires),
            )
            wheel.writestr(
                f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr(f"{info}/RECORD", "")
        hashes = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.glob("*.whl")}
        links = (f'<a href="{file}#sha256={digest}">{file}</a>' for file, digest in hashes.items())
        (folder / "index.html").write_text("<!DOCTYPE html>" + "".join(links))

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path in self.requests if path.endswith(".whl")]

    @property
    def as_index(self):
        """The variables that keep an installer to this server."""
        return {
            "PIP_INDEX_URL": f"{self.url}/simple",
            "PIP_TRUSTED_HOST": self.url.removeprefix("http://"),
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
            "PIP_NO_CACHE_DIR": "1",
            "UV_NO_CONFIG": "1",
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()
