"""A real OpenID Connect provider on loopback, and what a person does on its pages."""

import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import until

HERE = Path(__file__).parent
# It has characters that the Basic scheme must encode.
SECRET = "a secret: +%/"


def install(folder):
    """Installs the pinned provider into a folder, which takes about two seconds."""
    for name in ("package.json", "package-lock.json", "provider.js"):
        shutil.copy(HERE / name, folder)
    command = ["npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300)
    return folder / "provider.js"


class Provider:
    def __init__(self, folder, redirect_uri):
        self._file, self._log = folder / "provider.json", folder / "provider.log"
        self._state = {"redirect_uris": [redirect_uri], "secret": SECRET, "people": {}}
        self._write()

    @contextlib.contextmanager
    def running(self, script):
        with self._log.open("w") as log:
            process = subprocess.Popen(["node", script, self._file], stdout=log, stderr=log)
        try:
            self.issuer = until(lambda: re.search(r"issuer (\S+)\n", self._log.read_text()))[1]
            yield self
        finally:
            process.kill()
            process.wait()

    def put(self, login, *groups, **claims):
        email = {"email": f"{login}@example.com", "email_verified": True}
        self._state["people"][login] = {**email, "groups": groups, **claims}
        self._write()

    def disable(self, login):
        del self._state["people"][login]
        self._write()

    def set_down(self, down):
        self._state["down"] = down
        self._write()

    @property
    def refreshes(self):
        return self._log.read_text().count("granted refresh_token")

    def _write(self):
        (draft := self._file.with_suffix(".new")).write_text(json.dumps(self._state))
        draft.replace(self._file)


def stay_on_this_machine(page):
    """The provider's own pages ask for a font on the internet."""
    page.context.route(re.compile(r"^https://"), lambda route: route.abort())


def log_in(page, login):
    page.locator("[name=login]").fill(login)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
