"""A server follows a pipeline's branch, and starts its jobs as `on` says."""

import base64
import hmac
import itertools
import json
import socket
from datetime import datetime
from urllib.parse import urlencode

import urllib3

from tests.support.repos import commit, git
from tests.support.user import maki
from tests.support.waiting import until

SECRET = "the-secret-of-the-webhooks"
OK = {"name": "a", "run": "true"}


def add(server, name, repo, **fields):
    body = {"name": name, "repo": str(repo), "branch": "main", "path": name, **fields}
    return server.call("POST", "/pipelines", body)


def show(server, name):
    return server.call("GET", f"/pipelines/{name}")


def runs(server, name):
    return server.call("GET", f"/pipelines/{name}/runs?limit=1000")["runs"][::-1]


def await_states(server, name, *states):
    until(lambda: tuple(run["state"] for run in runs(server, name)) == states)
    return [server.job(run["id"]) for run in runs(server, name)]


def backfill(server, name, first, last, **fields):
    body = {"from": first, "to": last, **fields}
    return server.call("POST", f"/schedules/{name}/backfill", body)


def attempts(job):
    return [len(action["attempts"]) for action in job["actions"]]


def test_pushes_are_seen_by_webhook_and_a_broken_commit_changes_nothing(laptop, serve, tmp_path):
    on = {"push": {"paths": ["etl/", "!**/*.md"], "params": {"at": "${{ trigger.commit }}"}}}
    good = maki(OK, on=on, params={"at": "none"})
    first = commit(repo := tmp_path / "repo", {"etl/maki.yml": good})
    server = serve(laptop, "--poll-interval", "1h", env={"LEADER_GIT_WEBHOOK_SECRET": SECRET})
    server("pipeline", "add", "etl", "--repo", repo, "--branch", "main", "--path", "etl")
    git(repo, "checkout", "--detach")
    payload = json.dumps({"repository": {"clone_url": f"{repo}.git"}, "commits": ["x" * 10**6]})

    def deliver(host, secret=SECRET):
        body = (urlencode({"payload": payload}) if host == "github" else payload).encode()
        digest = hmac.digest(secret.encode(), body, "sha256").hex()
        standard = base64.b64encode(hmac.digest(secret.encode(), b"7.8." + body, "sha256")).decode()
        headers = {
            "github": {"X-Hub-Signature-256": f"sha256={digest}"},
            "gitea": {"X-Gitea-Signature": digest},
            "gitlab": {"X-Gitlab-Token": secret},
            "signing": {
                "webhook-id": "7",
                "webhook-timestamp": "8",
                "webhook-signature": f"v1,{standard}",
            },
        }[host]
        return urllib3.request("POST", f"{server.url}/hooks/git", body=body, headers=headers)

    def push(host, files):
        head = commit(repo, files)
        git(repo, "branch", "--force", "main")
        assert deliver(host, "another-secret").status == 401
        assert [deliver(host).json() for _ in range(2)] == [{"pipelines": ["etl"]}] * 2
        until(lambda: head in json.dumps(show(server, "etl")))
        return head

    push("github", {"other.txt": "1", "etl/notes.md": "1"})
    commit(repo, {"etl/data": "1"})
    second = push("gitea", {"other.txt": "2"})
    broken = push("gitlab", {"etl/maki.yml": "flow: [{name: a, rn: x}]"})
    assert "maki.yml:1: unknown key 'rn'" in server("pipeline", "show", "etl").out
    assert show(server, "etl")["triggers"]["push"]["paths"] == ["etl", "!**/*.md"]
    await_states(server, "etl", "complete")
    called = server("pipeline", "run", "etl", "--json")
    assert (called.json["commit"], called.json["state"]) == (second, "complete")
    assert f"{broken[:12]} doesn't load" in called.err

    git(repo, "reset", "--hard", first)
    forced = push("signing", {"etl/data": "2"})

    await_states(server, "etl", "complete", "complete", "complete")
    pushed = [server.job(run["id"]) for run in runs(server, "etl") if run["trigger"] == "push"]
    assert {(job["commit"], job["params"]["at"]) for job in pushed} == {
        (second, second),
        (forced, forced),
    }
    assert show(server, "etl")["attention"] == []
    assert "of the pipeline etl, started by a push of" in server("status", pushed[0]["id"]).out
    assert len(server("list", "--pipeline", "etl", "--json").json) == 3


def test_after_passes_outputs_on_once_the_upstream_is_whole(laptop, serve, tmp_path):
    flag, given = tmp_path / "flag", {"n": "${{ trigger.outputs.n }}"}
    passing = {"params": {"n": {"type": "int"}}, "outputs": {"n": "${{ params.n + 1 }}"}}
    repo = tmp_path / "repo"
    commit(
        repo,
        {
            "root/maki.yml": maki(
                {"name": "a", "run": f"test -e {flag}"}, {**OK, "name": "b"}, **passing
            ),
            "left/maki.yml": maki(
                OK, on={"after": {"pipeline": "root", "params": given}}, **passing
            ),
            "both/maki.yml": maki(
                OK, on={"after": {"all": ["root", "left"], "params": given}}, **passing
            ),
            "either/maki.yml": maki(OK, on={"after": {"any": ["root", "left"]}}),
            "circle/maki.yml": maki(OK, on={"after": "both"}),
        },
    )
    server = serve(laptop)
    assert add(server, "left", repo)["attention"][0]["kind"] == "no-upstream"
    for name in ("both", "either", "root"):
        add(server, name, repo)
    circle = {"name": "root", "repo": str(repo), "path": "circle", "replace": True}
    assert (
        "a circle: root runs after both"
        in server.call("POST", "/pipelines", circle, expect=400)["message"]
    )
    assert (
        "must be"
        in server.call("POST", "/pipelines/root/runs", {"params": {"n": "x"}}, expect=400)[
            "message"
        ]
    )
    call = {"params": {"n": 1}, "key": "once"}
    root = server.call("POST", "/pipelines/root/runs", call, expect=201)["id"]
    assert server.call("POST", "/pipelines/root/runs", call, expect=200)["id"] == root

    await_states(server, "root", "failed")
    until(lambda: [each["kind"] for each in show(server, "root")["attention"]] == ["failed"])
    flag.touch()
    assert server("resume", root, "--until", "a", "--json").json["partial"]
    server("resume", root)

    [both] = await_states(server, "both", "complete")
    [either] = await_states(server, "either", "complete")
    assert (both["params"], both["slot"]) == ({"n": "3"}, server.job(root)["slot"])
    assert (either["pipeline"], either["trigger"]["job"]) == ("either", root)
    assert either["created"] >= server.job(root)["ended"]
    assert show(server, "root")["downstream"] == ["both", "either", "left"]
    viewer = server.new_token("viewer", "viewer")
    server.call("POST", "/pipelines/root/runs", call, token=viewer, expect=403)


def test_slots_go_in_order_and_a_rerun_redoes_what_follows(laptop, serve, tmp_path):
    def half(version, run):
        on = {"schedule": {"cron": "0 0 1 1,7 *", "in-order": True}}
        env = {"SLOT": "${{ job.slot }}"}
        return maki(OK, {"name": "b", "run": run, "env": env}, on=on, outputs={"v": version})

    after = {"pipeline": "half", "params": {"v": "${{ trigger.outputs.v }}"}}
    repo = tmp_path / "repo"
    commit(
        repo,
        {
            "half/maki.yml": half("1", "test $SLOT != 2020-07-01T00:00:00Z"),
            "next/maki.yml": maki(OK, on={"after": after}, params={"v": None}),
            "year/maki.yml": maki(
                OK, on={"schedule": "@yearly", "after": after}, params={"v": None}
            ),
        },
    )
    server = serve(laptop)
    for name in ("half", "next", "year"):
        add(server, name, repo)
    [year] = backfill(server, "year", "2021-01-01", "2021-01-01")
    until(lambda: "half-20200701T000000Z, which has no job" in server.job(year["id"])["message"])
    assert show(server, "year")["attention"][0]["kind"] == "blocked"

    backfill(server, "half", "2020-01-01", "2021-01-01")
    waiting = "waits for half-20200701T000000Z, which has failed: the schedule is in-order"
    until(lambda: runs(server, "half")[2]["message"] == waiting)
    head = commit(repo, {"half/maki.yml": half("2", "true")})
    redone = backfill(server, "half", "2020-01-01", "2021-01-01", rerun="failed")

    assert [slot["rerun"] for slot in redone] == [False, True, False]
    halves = await_states(server, "half", *["complete"] * 3)
    assert list(map(attempts, halves)) == [[1, 1], [1, 2], [1, 1]]
    assert [job["commit"] == head for job in halves] == [False, True, True]
    assert [job["params"]["v"] for job in await_states(server, "next", *["complete"] * 3)] == [
        "1",
        "2",
        "2",
    ]
    assert await_states(server, "year", "complete")[0]["params"] == {"v": "2"}

    commit(repo, {"half/maki.yml": half("3", "true")})
    server(
        "schedule",
        "backfill",
        "half",
        "--from",
        "2020-07-01",
        "--to",
        "2021-01-01",
        "--rerun",
        "all",
    )

    until(
        lambda: server.job(year["id"])["params"] == server.job("next-2021")["params"] == {"v": "3"}
    )
    assert list(map(attempts, await_states(server, "half", *["complete"] * 3))) == [
        [1, 1],
        [2, 3],
        [2, 2],
    ]
    assert list(map(attempts, await_states(server, "next", *["complete"] * 3))) == [[1], [2], [2]]
    assert list(map(attempts, await_states(server, "year", "complete"))) == [[2]]


def test_history_outlasts_the_jobs_and_a_schedule_is_redone_too(laptop, serve, tmp_path):
    repo, flag = tmp_path / "repo", tmp_path / "flag"
    on = {"schedule": {"cron": "@yearly", "in-order": True}}
    commit(repo, {"p/maki.yml": maki({"name": "a", "run": f"test -e {flag}"}, on=on)})
    source = ("--repo", repo, "--branch", "main", "--path", "p")
    laptop("pipeline", "add", "p", *source)
    assert (
        "share their names"
        in laptop("schedule", "add", "p", "--cron", "@daily", *source, expect=2).err
    )
    laptop("schedule", "backfill", "p", "--from", "2020-01-01", "--to", "2020-01-01")
    server = serve(laptop)
    await_states(server, "p", "failed")
    until(lambda: laptop("gc", "--retention", "0s") and not server.call("GET", "/jobs")["jobs"])

    slots = backfill(server, "p", "2020-01-01", "2021-01-01")
    assert [(slot["new"], slot["state"]) for slot in slots] == [(False, "failed"), (True, "queued")]
    until(lambda: "which has failed" in server.job(slots[1]["id"])["message"])
    server.call(
        "POST", "/schedules", {"name": "s", "cron": "@yearly", "repo": str(repo), "path": "p"}
    )
    [own] = backfill(server, "s", "2020-01-01", "2020-01-01")
    assert server.await_end(own["id"])["state"] == "failed"
    flag.touch()
    for name in "ps":
        backfill(server, name, "2020-01-01", "2020-01-01", rerun="failed")

    await_states(server, "p", "complete", "complete")
    assert attempts(job := server.await_end(own["id"])) == [2]
    assert job["state"] == "complete"
    assert "p-20210101T000000Z complete" in laptop("pipeline", "list").out


def test_a_backfill_gives_way_and_a_higher_priority_goes_first(laptop, serve, gate, tmp_path):
    repo = tmp_path / "repo"
    rule = {"limit": 1, "policy": "skip"}
    waits = {"name": "a", "run": gate.wait("a")}
    commit(repo, {"p/maki.yml": maki(waits, on={"schedule": "@yearly"}, concurrency=rule)})
    server = serve(laptop, "--max-jobs", "1")
    add(server, "p", repo)
    first, *rest = (slot["id"] for slot in backfill(server, "p", "2020-01-01", "2022-01-01"))
    gate.await_arrival("a")
    tonight = server.call("POST", "/pipelines/p/runs")["id"]
    low = server.submit(laptop.job(maki(OK, priority=5)), priority=-1)
    high = server.submit(laptop.job(maki(OK, priority=5)))
    until(lambda: all(server.job(each)["actions"] for each in (*rest, tonight, low, high)))

    gate.open("a")

    jobs = [server.await_end(each) for each in (first, high, tonight, *rest, low)]
    assert {job["state"] for job in jobs} == {"complete"}
    assert sorted(jobs, key=lambda job: job["started"]) == jobs


def test_no_slot_push_or_after_is_lost_or_doubled_when_the_primary_is_killed(
    laptop, zookeeper, serve, tmp_path
):
    laptop.set(zookeeper=zookeeper, session_timeout="4s", poll_interval="0.3s")
    repo, lines = tmp_path / "repo", tmp_path / "lines"
    note = {"name": "a", "run": f"echo $LEADER_JOB_ID >> {lines}"}
    schedule = {"cron": "*/2 * * * * *", "catch-up": "all", "in-order": True}
    commit(
        repo,
        {
            "up/maki.yml": maki(note, on={"schedule": schedule}),
            "down/maki.yml": maki(note, on={"after": "up"}),
            "ci/maki.yml": maki(note, on="push"),
            "cd/maki.yml": maki(note, on={"push": None, "after": "ci"}),
        },
    )
    # A kill in the middle of a load leaves a scratch folder, which `gc` takes only after a minute.
    (scratch := tmp_path / "scratch").mkdir()
    primary, other = serve(laptop, env={"TMPDIR": str(scratch)}), serve(laptop)
    for name in ("down", "cd", "ci", "up"):
        add(other, name, repo)
    before = commit(repo, {"n": "1"})
    until(lambda: runs(other, "ci") and len(runs(other, "up")) >= 2)

    primary.running.kill()
    after = commit(repo, {"n": "2"})
    until(lambda: len(runs(other, "up")) >= 5)
    other.call("POST", "/pipelines/up/pause")

    def settled():
        up, down = (runs(other, name) for name in ("up", "down"))
        return len(up) == len(down) and all(run["state"] == "complete" for run in up + down) and up

    slots = [run["slot"] for run in until(settled)]
    pushed = await_states(other, "ci", "complete", "complete")
    await_states(other, "cd", *["complete"] * 4)
    seconds = [datetime.fromisoformat(each).timestamp() for each in slots]
    assert {later - earlier for earlier, later in itertools.pairwise(seconds)} == {2}
    assert [job["commit"] for job in pushed] == [before, after]
    ran = lines.read_text().split()
    assert len(ran) == len(set(ran)) >= 2 * len(slots) + 6
    assert (ups := [each for each in ran if each.startswith("up-")]) == sorted(ups)


def test_a_git_host_that_hangs_delays_no_other(laptop, serve, tmp_path):
    repo = tmp_path / "repo"
    commit(repo, {"p/maki.yml": maki(OK, on="push")})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # Git rewrites this address, at first to the repository and then to the silent host.
        config, address = tmp_path / "gitconfig", "https://git.invalid/data"
        config.write_text(f'[url "{repo}"]\ninsteadOf = {address}\n')
        server = serve(laptop, "--poll-interval", "0.2s", env={"GIT_CONFIG_GLOBAL": str(config)})
        add(server, "slow", address, path="p")
        add(server, "p", repo)
        hanging = tmp_path / "hanging"
        hanging.write_text(
            f'[url "git://127.0.0.1:{silent.getsockname()[1]}/x"]\ninsteadOf = {address}\n'
        )
        hanging.replace(config)
        with silent.accept()[0]:
            commit(repo, {"n": "1"})
            await_states(server, "p", "complete")
            assert runs(server, "slow") == []
    until(lambda: [each["kind"] for each in show(server, "slow")["attention"]] == ["fetch-error"])


def test_a_slot_names_the_upstream_that_has_given_no_outputs(laptop, serve, tmp_path):
    after = {"pipeline": "up", "params": {"v": "${{ trigger.outputs.v }}"}}
    down = maki(OK, on={"schedule": "@yearly", "after": after}, params={"v": None})
    commit(repo := tmp_path / "repo", {"up/maki.yml": maki(OK), "down/maki.yml": down})
    server = serve(laptop)
    for name in ("up", "down"):
        add(server, name, repo)

    [slot] = backfill(server, "down", "2020-01-01", "2020-01-01")

    assert "no job of up is complete for this slot" in server.await_end(slot["id"])["message"]


def test_replacing_a_pipeline_loses_no_push(laptop, serve, tmp_path):
    commit(repo := tmp_path / "repo", {"p/maki.yml": maki(OK, on={"push": None})})
    source = ("p", "--repo", repo, "--branch", "main", "--path", "p", "--replace")
    laptop("pipeline", "add", *source)
    head = commit(repo, {"p/data": "1"})

    for _ in range(2):
        laptop("pipeline", "add", *source)

    assert await_states(serve(laptop), "p", "complete")[0]["commit"] == head


def test_a_slots_job_says_that_the_head_does_not_load(laptop, serve, tmp_path):
    good = commit(repo := tmp_path / "repo", {"p/maki.yml": maki(OK, on={"schedule": "@yearly"})})
    server = serve(laptop)
    add(server, "p", repo)
    broken = commit(repo, {"p/maki.yml": "flow: 3"})

    [slot] = backfill(server, "p", "2020-01-01", "2020-01-01")

    assert server.await_end(slot["id"])["commit"] == good
    warning = f"{broken[:12]} doesn't load, so the job runs {good[:12]}"
    assert warning in server.request("GET", f"/jobs/{slot['id']}/events").data.decode()
