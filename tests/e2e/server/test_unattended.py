"""What a server does with nobody watching: schedules, webhooks and sweeps."""

import base64
import contextlib
import hmac
import http.server
import json
import shutil
import threading
from datetime import datetime

from tests.support import repos
from tests.support.user import maki
from tests.support.waiting import until


def printing(word):
    slot = {"name": "a", "run": f'echo {word} "$SLOT"', "env": {"SLOT": "${{ job.slot }}"}}
    return {"maki.yml": maki(slot)}


def test_each_slot_runs_once_across_replicas_and_a_crash_on_the_branch_as_it_then_is(
    laptop, serve, tmp_path
):
    repos.commit(repo := laptop.folder / "repo", printing("old"))
    # A kill in the middle of a load leaves a scratch folder, which `gc` takes only after a minute.
    (scratch := tmp_path / "scratch").mkdir()
    first, second = serve(laptop, env={"TMPDIR": str(scratch)}), serve(laptop)

    def jobs():
        return second.call("GET", "/jobs?schedule=tick&limit=1000")["jobs"][::-1]

    typo = first(
        "schedule", "add", "tick", "--cron", "@daily", "--repo", repo, "--branch", "mian", expect=2
    )
    assert "did you mean 'main'" in typo.err
    first(
        "schedule",
        "add",
        "tick",
        "--cron",
        "*/2 * * * * *",
        "--catch-up",
        "all",
        "--repo",
        repo,
        "--branch",
        "main",
    )
    standby = second.await_end(until(jobs)[0]["id"])
    assert [each.metric("leader_on_duty") for each in (first, second)] == [1, 0]
    commit = repos.commit(repo, printing("new"))
    first.running.kill()
    until(
        lambda: second.metric("leader_slots_total") and commit in [job["commit"] for job in jobs()]
    )
    assert second("schedule", "pause", "tick").out == "tick is paused\n"

    slots = [datetime.fromisoformat(job["slot"]).timestamp() for job in jobs()]
    assert slots == list(range(int(slots[0]), int(slots[-1]) + 1, 2))
    assert second("logs", standby["id"], "a").out == f"old {standby['slot'].replace('.000', '')}\n"
    filled = second(
        "schedule",
        "backfill",
        "tick",
        "--from",
        "2020-01-01T00:00",
        "--to",
        "2020-01-01T00:00:02",
        "--json",
    )
    assert [each["id"] for each in filled.json] == [
        "tick-20200101T000000Z",
        "tick-20200101T000002Z",
    ]
    assert {second.await_end(job["id"])["state"] for job in jobs()} == {"complete"}
    assert "paused" in laptop("schedule", "list").out
    for path in laptop.folder.glob("tmp/leader-scratch-*"):  # if it was killed while it loaded one
        shutil.rmtree(path)


@contextlib.contextmanager
def receiver(answers):
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                (self.headers, self.rfile.read(int(self.headers["Content-Length"])), answers[0])
            )
            self.send_response(answers[0])
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-path", received
        server.shutdown()


def test_a_webhook_is_signed_and_retried_even_by_another_replica(laptop, serve):
    answers, key = [500], b"k" * 24
    with receiver(answers) as (url, received):
        laptop.set(webhook=url, webhook_secret=f"whsec_{base64.b64encode(key).decode()}")
        first = serve(laptop, env={"no_proxy": "*"})
        first.submit(
            laptop.job(maki({"name": "<!channel>", "run": "exit 3"})), id="job", name="etl"
        )
        until(lambda: len(received) >= 2)
        first.running.kill()
        answers[0] = 200
        second = serve(laptop, env={"no_proxy": "*"})
        until(lambda: second.metric('leader_webhooks_total{result="sent"}'))

    headers, body, _ = received[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    )
    assert len({(each["webhook-id"], data) for each, data, _ in received}) == 1
    assert json.loads(body)["text"] == "etl (job) has failed. &lt;!channel&gt;: exit code 3"
    assert json.loads(body)["data"]["state"] == "failed"
    assert "secret-path" not in first.running.printed


def test_the_sweeper_removes_old_jobs_and_idle_units(laptop, serve):
    laptop.run(maki({"name": "a", "run": "true"}))
    server = serve(laptop, "--sweep-interval", "0.2", "--retention", "0")

    server.call("POST", "/units", {"name": "u", "idle_timeout": "1s"})

    until(lambda: not server.call("GET", "/jobs")["jobs"] and not server.call("GET", "/units"))
    assert server.call("GET", "/units/u")["reason"] == "idle"
    assert server.metric('leader_units_reclaimed_total{reason="idle"}') == 1
