"""The queue, and the commands through a server."""

import base64
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import urllib3

from tests.support import repos
from tests.support.servers.proxy import Proxy
from tests.support.user import maki
from tests.support.waiting import until

QUICK = maki({"name": "a", "run": "true"})


def test_the_commands_print_the_same_through_a_server(laptop, serve):
    server = serve(laptop)
    making = {
        "name": "make ü&b",
        "run": r"printf 'one\n\377'; echo kept > f.txt",
        "artifacts": ["f.txt"],
    }
    folder = laptop.job(maki(making, {"name": "fail", "run": "echo why; exit 3"}))

    ran = server("run", "--repo", folder, "--new-job-id", "job", expect=1)

    assert ran.stdout == laptop("attach", "job", expect=1).stdout
    for words in (
        ["attach", "jo"], ["status", "jo"], ["status", "job", "--json"], ["list"], ["list", "--json"],
        ["list", "--state", "complete"], ["logs", "job"], ["logs", "job", "make ü&b"],
        ["logs", "job", "fial"], ["status", "other"],
        ["artifacts", "job", "--to", "got"], ["resume", "job", "--dry-run"], ["approve", "job", "fail"],
    ):  # fmt: skip
        assert server(*words, expect=None) == laptop(*words, expect=None), words
    assert server("artifacts", "job", "--to", "remote").out == "1 file in remote\n"
    assert (laptop.folder / "remote/make ü&b/f.txt").read_text() == "kept\n"

    repos.write(folder, {"maki.yml": maki(making, {"name": "fail", "run": "echo mended"})})
    resumed = server("resume", "job", "--reload")
    assert "keeps: make ü&b" in resumed.err
    assert "fail #2 | mended" in resumed.out
    assert "why" not in resumed.out
    assert "complete already" in server("resume", "job").err
    assert (
        "--parallelism can only be set on the server"
        in server("run", "--parallelism", "2", expect=2).err
    )
    assert server("run", "--repo", folder, "--dry-run", "--json").json[1]["action"] == "fail"


def test_a_program_follows_answers_and_downloads_over_http(laptop, serve, gate):
    server = serve(laptop)
    work = {"name": "work", "run": f"echo early; {gate.wait('work')}; echo '<b>' > page.html"}
    job = server.submit(laptop.job(maki({**work, "approval": "Go?", "artifacts": ["page.html"]})))
    events = server.request("GET", f"/jobs/{job}/events?output=true", preload_content=False)
    lines = map(json.loads, events)

    next(line for line in lines if line.get("state") == "waiting")
    assert server("approve", job, "work").out.startswith("work is approved by admin")
    output = next(line for line in lines if line["type"] == "output")
    assert base64.b64decode(output["data"]) == b"early\n"
    gate.open("work")
    *_, last, end = (line for line in lines if line["type"] != "ping")

    assert (last["state"], end) == ("complete", {"type": "end"})
    again = server.request("GET", f"/jobs/{job}/events?after={last['seq'] - 1}")
    assert list(map(json.loads, again.data.splitlines())) == [last, end]
    assert server.request("GET", f"/jobs/{job}/log?action=work").data == b"early\n"
    page = server.request("GET", f"/jobs/{job}/artifact?action=work&path=page.html")
    assert (page.data, page.headers["Content-Type"]) == (b"<b>\n", "application/octet-stream")
    server.call("GET", f"/jobs/{job}/artifact?action=work&path=../leader.db", expect=404)
    assert server.call("GET", f"/jobs/{job}/record")["job"]["secret"] == ""
    assert server.metric('leader_jobs_total{state="complete"}') == 1
    assert server.metric("leader_launch_seconds_count") == 1


def test_a_slow_clone_holds_up_no_other_job_and_a_failed_load_is_a_failed_job(laptop, serve):
    server = serve(laptop, "--max-jobs", "1", "--load-retry", "0", env={"no_proxy": "*"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        slow = [
            server.submit(f"http://127.0.0.1:{silent.getsockname()[1]}/r.git") for _ in range(6)
        ]
        assert server.await_end(server.submit(laptop.job(QUICK)))["state"] == "complete"
        assert server.call("POST", f"/jobs/{slow[0]}/cancel")["state"] == "canceled"
    assert {server.await_end(job)["state"] for job in slow[1:]} == {"failed"}
    assert "127.0.0.1" in server.job(slow[1])["message"]

    folder = laptop.job("flow: [{name: a, rnu: x}]")
    refused = server("run", "--repo", folder, "--new-job-id", "job", expect=2)
    assert refused.err == laptop("run", "--repo", folder, expect=2).err
    assert "unknown key 'rnu'" in server.job("job")["message"]
    assert "only a server" in laptop("resume", "job", expect=2).err
    repos.write(folder, {"maki.yml": QUICK})
    assert server("resume", "job", "--json").json["state"] == "complete"


def test_the_queue_is_stored_bounded_and_served_oldest_first(laptop, serve, gate):
    taking = serve(laptop, "--max-jobs", "0", "--max-queue", "4")
    folder = laptop.job(maki({"name": "a", "run": gate.wait("$LEADER_JOB_ID")}))
    with ThreadPoolExecutor(6) as pool:
        (keyed,) = set(pool.map(lambda _: taking.submit(folder, key="once"), range(6)))
    jobs = [keyed, *(taking.submit(folder, id=name) for name in ("z", "y", "x"))]
    until(lambda: taking.metric("leader_queue_depth") == 4)
    assert taking.call("POST", "/jobs", {"repo": str(folder)}, expect=429)["code"] == "busy"
    assert (
        taking.call("POST", "/jobs", {"repo": str(folder), "key": "once"}, expect=200)["id"]
        == keyed
    )
    assert laptop("cancel", "y").out == "y is canceled\n"
    until(lambda: all(taking.job(job)["actions"] for job in (keyed, "z", "x")))
    taking.running.kill()

    server = serve(laptop, "--max-jobs", "1")
    server.call("POST", "/jobs", {"repo": str(folder), "id": "z"}, expect=409)
    gate.await_arrival(keyed)
    assert [job["id"] for job in server.call("GET", "/jobs?state=queued")["jobs"]] == ["x", "z"]
    gate.open(*jobs)

    assert server.await_end("x")["state"] == "complete"
    assert gate.arrivals == [keyed, "z", "x"]
    first = server.call("GET", "/jobs?limit=2&state=complete")
    second = server.call("GET", f"/jobs?limit=2&state=complete&cursor={first['next']}")
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ["x", "z", keyed]
    assert second["next"] is None
    server.call("GET", "/jobs?status=failed", expect=400)
    assert server.call("GET", "/jobs?user=another")["jobs"] == []
    assert len(server.call("GET", f"/jobs?name={folder.name}")["jobs"]) == 4
    assert [job["id"] for job in server.call("GET", f"/jobs?search={keyed[-6:]}")["jobs"]] == [
        keyed
    ]


def test_ctrl_c_and_cancel_stop_a_job_that_a_server_leads(laptop, serve, gate):
    server = serve(laptop)
    folder = laptop.job(maki({"name": "a", "run": gate.wait("a")}))
    running = server.start("run", "--repo", folder, "--new-job-id", "job")
    running.await_text("a: running")

    running.signal(signal.SIGINT)

    assert "job job: canceled" in running.finish(130).out
    assert server("resume", "job", "--detach").out == "job\n"
    assert server("cancel", "job").out == "job is canceled\n"


def test_a_submission_whose_answer_is_lost_is_still_one_job(laptop, serve):
    server = serve(laptop)
    with Proxy(server.url.removeprefix("http://")) as proxy:
        proxy.losing_replies = True
        through = {"LEADER_SERVER": f"http://{proxy.address}", "LEADER_TOKEN": server.token}
        running = laptop.start("run", "--repo", laptop.job(QUICK), env=through)
        until(lambda: server.call("GET", "/jobs")["jobs"])
        proxy.refusing = True
        proxy.heal()
        running.await_text("waiting up to")
        proxy.refusing = False

        running.finish()

    assert len(server.call("GET", "/jobs")["jobs"]) == 1


def test_a_job_waits_for_a_storage_that_cannot_be_used_and_says_so(laptop, serve):
    (blocked := laptop.folder / "storage").touch()
    server = serve(laptop, "--storage", blocked)
    job = server.submit(laptop.job(QUICK))

    until(lambda: "can't be used" in server.job(job)["message"])
    blocked.unlink()

    assert server.await_end(job)["state"] == "complete"


def test_all_addresses_means_both_families(laptop):
    running = laptop.start("serve", "--host", "::", "--port", "0")
    running.await_text("listening on")
    port = re.search(r"listening on http://\S+:(\d+)", running.printed)[1]
    hosts = ["127.0.0.1", "[::1]"] if socket.has_dualstack_ipv6() else ["127.0.0.1"]

    statuses = [urllib3.request("GET", f"http://{host}:{port}/readyz").status for host in hosts]

    assert statuses == [200] * len(hosts)
    running.process.terminate()
    running.finish()


def test_a_server_stops_whichever_of_its_threads_gets_the_signal(laptop, serve):
    server = serve(laptop)
    server.call("GET", "/me")
    running = server.running
    threads = {int(name) for name in os.listdir(f"/proc/{running.process.pid}/task")}

    # Linux offers a signal first to the thread whose id it is sent to.
    os.kill(min(threads - {running.process.pid}), signal.SIGTERM)

    running.await_text("handing over", seconds=20)
    running.finish()
