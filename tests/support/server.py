"""A `leader serve` of a user's, and its API."""

import json
import signal

import urllib3

from tests.support.waiting import until

TOKEN = "an-admin-token-for-tests"


class Server:
    def __init__(self, user, *flags, env=None):
        self.token = (env or {}).get("LEADER_TOKEN", TOKEN)
        self.running = user.start(
            "serve", "--port", "0", *flags, env={"LEADER_TOKEN": TOKEN, **(env or {})}
        )
        self.running.await_text("listening on")
        self.url = until(lambda: [line["url"] for line in self.log() if "url" in line])[0]
        self._user = user
        self.may_log_errors = False

    def __call__(self, *arguments, token=None, expect=0):
        """Runs a command through it."""
        return self.start(*arguments, token=token).finish(expect)

    def start(self, *arguments, token=None):
        return self._user.start(
            *arguments, env={"LEADER_SERVER": self.url, "LEADER_TOKEN": token or self.token}
        )

    def request(self, method, path, body=None, *, token=None, headers=None, **options):
        return urllib3.request(
            method,
            f"{self.url}/api/v1{path}",
            json=body,
            headers={"Authorization": f"Bearer {token or self.token}", **(headers or {})},
            retries=False,
            timeout=60,
            **options,
        )

    def call(self, method, path, body=None, *, expect=(200, 201, 202), **options):
        response = self.request(method, path, body, **options)
        assert response.status in (expect if isinstance(expect, tuple) else [expect]), response.data
        return response.json()

    def submit(self, repo, *, token=None, **fields):
        return self.call("POST", "/jobs", {"repo": str(repo), **fields}, token=token)["id"]

    def job(self, job_id):
        return self.call("GET", f"/jobs/{job_id}")

    def await_end(self, job_id):
        return until(lambda: (job := self.job(job_id))["ended"] and job)

    def new_token(self, name, role, *teams):
        return self.call("POST", "/tokens", {"name": name, "role": role, "teams": teams})["token"]

    def metric(self, name):
        lines = urllib3.request("GET", f"{self.url}/metrics").data.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def log(self):
        return [json.loads(line) for line in self.running.printed.split("\n")[:-1]]

    def stop(self):
        if self.running.process.poll() is None:
            self.running.signal(signal.SIGCONT)
            self.running.signal(signal.SIGTERM)
            self.running.finish(may_log_bugs=self.may_log_errors)
        assert self.may_log_errors or [e for e in self.log() if e["level"] == "error"] == []
