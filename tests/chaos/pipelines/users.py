"""What people and other systems do to the pipelines while faults strike, one round at a time."""

import hmac
import json
import threading
from collections import defaultdict

from tests.chaos.pipelines.ledger import Alerts, Ledger, after, definition
from tests.support.repos import commit

SECRET = "the-secret-of-the-webhooks"
NOTIFY = [{"to": "team"}]


class Users:
    def __init__(self, folder, client, receiver):
        self.file = folder / "ledger"
        self.file.touch()
        self.repo = folder / "repo"
        self.first_commit, self.pushed = None, []
        self.answers = defaultdict(set)
        self.most_starts = {}
        """Gives how often each backfilled job may have started."""
        self.given_up = threading.Event()
        self._folder = folder
        self._client = client
        self._receiver = receiver

    def ledger(self):
        return Ledger(self.file.read_text().split("\n")[:-1])

    def alerts(self):
        return Alerts(zip(self._receiver.times, self._receiver.accepted, strict=False))

    def definitions(self):
        pushed = {"given": "${{ trigger.before }}..${{ trigger.commit }}"}
        mended = f'case "$LEADER_JOB_ID" in *0501T*) test -e {self._folder}/$LEADER_JOB_ID;; esac'
        return {
            "deploy": definition(self.file, on=after(pipeline="build")),
            "build": definition(self.file, on={"push": {"params": pushed}}),
            "callback": definition(self.file, on=after(pipeline="called")),
            "called": definition(self.file),
            "report": definition(self.file, on=after(pipeline="past")),
            "past": definition(self.file, mended, on={"schedule": "0 0 1 3,5 *"}, notify=NOTIFY),
        }

    def add(self, name, repo):
        body = {"name": name, "repo": str(repo), "branch": "main", "path": name}
        return self._client.call("POST", "/pipelines", body, done_before=409)

    def push(self, _number, random):
        """Pushes once or twice. Each push has no webhook, one, or the same one several times."""
        body = json.dumps({"repository": {"clone_url": str(self.repo)}}).encode()
        headers = {"X-Gitea-Signature": hmac.digest(SECRET.encode(), body, "sha256").hex()}
        for _ in range(random.choice((1, 1, 2))):
            self.pushed.append(head := commit(self.repo, {"pushes": str(len(self.pushed))}))
            for _ in range(random.choice((0, 1, 3))):
                self._client.send("POST", "/hooks/git", body=body, headers=headers)
        self._await(f"the job of the push {head}", lambda: f"..{head}" in self.file.read_text())

    def call(self, number, random):
        """Calls with a new key, and then with one that has been used."""
        for key in (f"key{number}", f"key{random.randint(0, number)}"):
            self.answers[key].add(self._run("called", key))

    def backfill(self, number, _random):
        """Fills a year's two slots, redoes the one that fails, and then redoes both."""
        year = 2020 - number
        good, bad = jobs = [f"past-{year}{month}01T000000Z" for month in ("03", "05")]
        reports = [job.replace("past", "report") for job in jobs]

        def ask(rerun=None, **options):
            body = {"from": f"{year}-01-01", "to": f"{year}-12-31", "rerun": rerun}
            self._client.call("POST", "/pipelines/past/backfill", body, **options)

        def await_reports(runs):
            def are_current():
                ledger = self.ledger()
                return all(
                    len(done := ledger.successes[job]) >= runs
                    and [note.text for note in ledger.starts[report][-1:]] == [done[-1].text]
                    for job, report in zip(jobs, reports, strict=True)
                )

            self._await(f"the reports of {year}, after {runs} runs", are_current)

        # A repeat of `--rerun all` is a new request, and runs again what has ended since the first.
        def allow_a_run():
            for job in (*jobs, *reports):
                self.most_starts[job] += 1

        self.most_starts |= {**dict.fromkeys([good, *reports], 1), bad: 2}
        ask()
        self._await(f"the alert for {bad}", lambda: f"{year}-05" in str(self._receiver.accepted))
        (self._folder / bad).touch()
        ask("failed")
        await_reports(1)
        for job in jobs:
            self._await_complete(job)
        ask("all", on_try=allow_a_run)
        await_reports(2)

    def cause_alerts(self, number, _random):
        """Takes a new pipeline through each alert. One with many would have them held for a digest."""
        name, repo = f"alerting{number}", self._folder / f"alerting{number}"
        question = {"name": "ask", "run": "true", "approval": "Go?"}
        failing = definition(self.file, "false", notify=NOTIFY)
        asking = definition(self.file, before=[question], notify=NOTIFY)

        def await_alert(words):
            self._await(f"the alert '{name} {words}'", lambda: self.alerts().has(f"{name} {words}"))

        commit(repo, {f"{name}/maki.yml": failing})
        self.add(name, repo)
        self._run(name, "fails")
        await_alert("has failed")
        commit(repo, {f"{name}/maki.yml": "flow: ["})
        await_alert("has a commit that doesn't load")
        commit(repo, {f"{name}/maki.yml": asking})
        await_alert("loads again")
        job = self._run(name, "asks")
        await_alert("needs an approval")
        self._client.call("POST", f"/jobs/{job}/approve", {"action": "ask"}, done_before=409)
        await_alert("has recovered")
        self._client.call("DELETE", f"/pipelines/{name}", done_before=404)

    def _run(self, name, key):
        body = {"params": {"given": key}, "key": key}
        return self._client.call("POST", f"/pipelines/{name}/runs", body)["id"]

    def _await_complete(self, job):
        self._await(job, lambda: self._client.call("GET", f"/jobs/{job}")["state"] == "complete")

    def _await(self, what, condition):
        while not condition():
            assert not self.given_up.wait(0.3), f"waited in vain for {what}"
