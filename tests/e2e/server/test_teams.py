"""What teams share, and what they don't. `test_rights.py` has each route's rights."""

import contextlib
import json
import signal
import sqlite3

from tests.support import repos
from tests.support.kube import Namespace
from tests.support.receivers import http_receiver
from tests.support.user import maki
from tests.support.waiting import until

TEAMS = {"data": {}, "pay": {"private": True}}
QUICK = maki({"name": "a", "run": "true"})
ASKING = maki({"name": "a", "approval": "Go?"})
PAST = {"from": "2020-01-01", "to": "2020-01-01"}


def serve_teams(serve, user, *flags, teams=TEAMS, **settings):
    """Returns the server, and an operator's token for each team."""
    user.set(teams=json.dumps(teams), **settings)
    server = serve(user, "--rate-limit", "100000", *flags)
    return server, *(server.new_token(f"{team}-ci", "operator", team) for team in teams)


def test_a_new_thing_gets_its_makers_team(laptop, serve):
    teams = {**TEAMS, "web": {"allowed-repos": "https://example.com/*"}}
    server, data, _, web = serve_teams(serve, laptop, teams=teams)
    flags = ("--role", "operator", "--team", "data", "--team", "pay")
    both, old = (
        server("token", "create", "both", *flags).out.strip(),
        server.new_token("old", "operator"),
    )
    folder = laptop.job(QUICK)

    def run(*flags, token, expect=0):
        return server("run", "--repo", folder, "--json", *flags, token=token, expect=expect)

    assert run(token=data).json["team"] == "data"
    assert run(token=old).json["team"] is None
    assert run("--team", "pay", token=both).json["team"] == "pay"
    assert "give --team one of data, pay" in run(token=both, expect=2).err
    assert "runs no jobs from" in run(token=web, expect=2).err
    refused = [
        server.call("POST", "/jobs", {"repo": str(folder), "team": team}, token=data, expect=403)
        for team in ("pay", "nil", "none")
    ]
    assert refused[0]["message"].replace("pay", "nil") == refused[1]["message"]
    assert [job["user"] for job in server("list", "--team", "pay", "--json").json] == ["both"]
    assert [job["user"] for job in server("list", "--team", "none", "--json").json] == ["old"]
    assert (
        "there is no team 'dat'" in server("token", "create", "x", *flags[:3], "dat", expect=2).err
    )

    schedule = {"name": "s", "cron": "@yearly", "repo": str(folder), "replace": True}
    server.call("POST", "/schedules", schedule)
    assert server.call("POST", "/schedules", {**schedule, "team": "data"})["team"] == "data"
    assert server.call("POST", "/schedules", schedule, token=both)["team"] == "data"
    server.call("POST", "/schedules", {**schedule, "team": "pay"}, token=both, expect=409)
    (slot,) = server.call("POST", "/schedules/s/backfill", PAST, token=data)
    assert server.await_end(slot["id"])["team"] == "data"


def test_ids_lists_and_names_say_nothing_of_a_private_team(laptop, serve):
    with http_receiver() as webhook:
        server, data, pay = serve_teams(serve, laptop, webhook=f"http://{webhook.host}")
        folder = laptop.job(QUICK)
        for job_id, token in {"etl-hush": pay, "etl-1": data, "e": pay, "etl-hush-2": pay}.items():
            server.await_end(server.submit(folder, id=job_id, token=token))
        server.await_end(server.submit(folder, id="last", token=data))
        assert until(lambda: [call["data"]["id"] for call in webhook.accepted][1:]) == ["last"]

    assert server.call("GET", "/jobs/e", token=data)["id"] == "etl-1"
    assert "begins 3 ids" in server.call("GET", "/jobs/etl", token=pay, expect=400)["message"]
    first = server.call("GET", "/jobs?limit=1", token=data)
    second = server.call("GET", f"/jobs?limit=1&cursor={first['next']}", token=data)
    assert ([job["id"] for job in second["jobs"]], second["next"]) == (["etl-1"], None)

    server.call("POST", "/units", {"name": "u"}, token=pay)
    job = server.await_end(server.submit(folder, unit="u", token=data))
    assert job["message"].startswith("there is no unit u")
    server("unit", "stop", "u")

    schedule = {"name": "s", "cron": "@yearly", "repo": str(folder)}
    server.call("POST", "/schedules", schedule, token=pay)
    taken = server.call("POST", "/schedules", {**schedule, "replace": True}, token=data, expect=403)
    assert taken["message"].endswith("the name s is in use")
    (slot,) = server.call("POST", "/schedules/s/backfill", PAST, token=pay)
    server.await_end(slot["id"])
    server.call("DELETE", "/schedules/s", token=pay)
    server.call("POST", "/schedules", schedule, token=data, expect=409)

    with contextlib.closing(sqlite3.connect(laptop.home / "leader.db")) as database, database:
        database.execute("UPDATE jobs SET record = ? WHERE id = 'etl-hush'", [b"damaged"])
    assert [each["id"] for each in server.call("GET", "/jobs")["unreadable"]] == ["etl-hush"]
    assert server.call("GET", "/jobs", token=data)["unreadable"] == []
    server.call("GET", "/jobs/etl-hush", token=data, expect=404)


def test_whoever_replaces_a_schedule_or_mends_an_unloaded_job_can_not_approve_it(laptop, serve):
    server, ada, _ = serve_teams(serve, laptop)
    bo, cy = (server.new_token(name, "operator", "data") for name in ("bo", "cy"))
    asking = {"name": "a", "approval": {"question": "Go?", "self": False}}
    folder = laptop.job(maki(asking, params={"to": "test"}))

    def answer(job_id, token, verb="approve", expect=200):
        until(lambda: [each["state"] for each in server.job(job_id)["actions"]] == ["waiting"])
        server.call("POST", f"/jobs/{job_id}/{verb}", {"action": "a"}, token=token, expect=expect)

    unloaded = server.await_end(server.submit(folder / "missing", token=ada))["id"]
    mend = {"repo": str(folder), "params": {"to": "live"}}
    server.call("POST", f"/jobs/{unloaded}/resume", mend, token=bo)
    answer(unloaded, bo, expect=403)
    answer(unloaded, cy)

    schedule = {"name": "s", "cron": "@yearly", "repo": str(folder), "replace": True}
    server.call("POST", "/schedules", schedule, token=ada)
    server.call("POST", "/schedules", schedule | mend, token=bo)
    (slot,) = server.call("POST", "/schedules/s/backfill", PAST, token=bo)
    answer(slot["id"], ada, expect=403)
    answer(slot["id"], bo, expect=403)
    answer(slot["id"], cy, "reject")
    server.await_end(slot["id"])

    server.call("POST", "/schedules", schedule, token=cy)
    server.call("POST", "/schedules/s/backfill", PAST | {"rerun": "failed"}, token=cy)
    answer(slot["id"], cy, expect=403)
    answer(slot["id"], server.token)
    assert [server.await_end(each)["state"] for each in (unloaded, slot["id"])] == ["complete"] * 2


def test_an_admin_gives_a_job_to_a_person(laptop, serve):
    server, data, _ = serve_teams(serve, laptop)
    body = {"repo": str(laptop.job(QUICK)), "owner": "Ada@Example.com"}
    job = server.call("POST", "/jobs", body)
    assert server.await_end(job["id"])["user"] == "ada@example.com"
    server.call("POST", "/jobs", body, token=data, expect=403)
    for owner in ("a b", "a\t@b", "a@b\n", "a@" + "b" * 300):
        server.call("POST", "/jobs", body | {"owner": owner}, expect=400)


def test_the_cache_locks_and_concurrency_are_each_teams_own(laptop, serve, gate):
    server, data, pay = serve_teams(serve, laptop)
    folder = laptop.job(
        maki(
            {"name": "cached", "run": "true", "cache": True},
            {"name": "locked", "run": gate.wait("locked"), "lock": "db"},
            concurrency={"policy": "replace"},
        )
    )

    server.submit(folder, id="hush", token=pay)
    gate.await_arrival("locked")
    server.submit(folder, id="first", token=data)
    until(lambda: len(gate.arrivals) == 2)
    gate.open("locked")

    assert server.await_end("hush")["state"] == "complete"
    assert server.await_end("first")["actions"][0]["cache_miss"] == "it has no earlier result"
    again = server.await_end(server.submit(folder, token=data))
    assert again["actions"][0]["cached_from"] == "first"


def test_a_team_with_a_full_queue_starves_no_other(laptop, serve):
    server, data, pay = serve_teams(serve, laptop, "--max-jobs", "1", "--max-queue", "6")
    folder = laptop.job(ASKING)

    def is_loaded(job_id):
        return server.job(job_id)["actions"]

    server.submit(folder, id="running", token=data)
    until(lambda: server.job("running")["awaiting_approval"])
    queued = [server.submit(folder, token=data, priority=9) for _ in range(6)]
    until(lambda: server.metric("leader_queue_depth") == 6)
    server.call("POST", "/jobs", {"repo": str(folder)}, token=data, expect=429)
    queued += [server.submit(folder, token=pay, id=f"pay-{n}", priority=n) for n in range(2)]
    server.call("POST", "/jobs", {"repo": str(folder)}, token=pay, expect=429)
    until(lambda: all(map(is_loaded, queued)))

    started = ["running"]
    for _ in range(len(queued) + 1):
        server.call("POST", f"/jobs/{started[-1]}/approve", {"action": "a"})
        server.await_end(started[-1])
        if len(started) <= len(queued):
            started.append(until(lambda: server.call("GET", "/jobs?waiting=true")["jobs"])[0]["id"])
    assert started[1:] == ["pay-1", queued[0], "pay-0", *queued[1:6]]


def test_after_and_alerts_stay_within_a_private_team(laptop, serve):
    with http_receiver() as receiver:
        teams = {"data": {}, "pay": {"private": True, "channels": "hush"}}
        channels = json.dumps({"hush": receiver.address})
        server, data, pay = serve_teams(serve, laptop, teams=teams, channels=channels)

        def add(name, token, definition=QUICK, **on):
            repos.commit(
                laptop.folder / name, {"maki.yml": json.dumps({**json.loads(definition), "on": on})}
            )
            body = {"name": name, "repo": str(laptop.folder / name)}
            return server.call("POST", "/pipelines", body, token=token)

        def runs(name):
            return server.call("GET", f"/pipelines/{name}/runs")["runs"]

        add("open", data)
        add("hush", pay, after={"pipeline": "open"})
        curious = add("curious", data, after={"pipeline": "hush"})
        add("own", pay, after={"pipeline": "hush"})
        server.call("POST", "/pipelines/open/runs", token=data)
        until(lambda: [run for run in runs("own") if run["state"] == "complete"])

        assert runs("curious") == []
        assert [each["kind"] for each in curious["attention"]] == ["no-upstream"]
        assert server.call("GET", "/pipelines/open", token=data)["downstream"] == []
        assert server.call("GET", "/pipelines/open", token=pay)["downstream"] == ["hush"]
        assert server.call("GET", "/pipelines/hush", token=pay)["downstream"] == ["own"]

        failing = maki({"name": "a", "run": "false"}, notify=[{"on": ["failed"], "to": "hush"}])
        for job_id, token in {"outside": data, "inside": pay}.items():
            server.await_end(server.submit(laptop.job(failing), id=job_id, token=token))
        (title,) = until(receiver.titles)
        assert "inside" in title
        assert server.call("GET", "/channels")[0]["waiting"] <= 1
        assert (
            "no channel hush for the team data"
            in server("attach", "outside", token=data, expect=1).err
        )


def test_two_teams_in_two_namespaces(kubernetes, services, serve, gate):
    with (
        contextlib.closing(Namespace(services.kubeconfig)) as etl,
        contextlib.closing(Namespace(services.kubeconfig)) as payroll,
    ):
        teams = {"data": {"namespace": etl.name}, "pay": {"namespace": payroll.name}}
        first, data, pay = serve_teams(serve, kubernetes, teams=teams, session_timeout="4s")
        payroll.create("secrets", "bank", stringData={"key": "hush"})
        script = f'test "$KEY" = hush && {gate.wait("read")}'
        action = {"name": "a", "run": script, "secrets": {"KEY": "bank/key"}}
        folder = kubernetes.job(maki({**action, "start-timeout": "10s", "relaunches": 0}))

        first.submit(folder, id="pay", token=pay)
        first.submit(folder, id="data", token=data)
        unit = {"name": "u", "cpu": "10m", "memory": "64Mi"}
        unit = first.call("POST", "/units", unit, token=data)
        assert etl.get("pods", unit["container"])
        gate.await_arrival("read")
        first.running.signal(signal.SIGTERM)
        first.running.finish()
        second = serve(kubernetes)
        gate.open("read")

        paid, refused = second.await_end("pay"), second.await_end("data")
        assert (paid["state"], paid["namespace"]) == ("complete", payroll.name)
        assert (refused["state"], refused["namespace"]) == ("failed", etl.name)
        assert "bank" in refused["failure"] and gate.arrivals == ["read"]
        shell = second("shell", "pay", "a", "--", "sh", "-c", 'test "$KEY" = hush', token=pay)
        assert shell.status == 0
        second("unit", "stop", "u", token=data)
        until(lambda: etl.leftovers() + payroll.leftovers() == [])
        assert kubernetes.namespace.all("pods") == []
