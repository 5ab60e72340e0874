"""A backfill leaves room for other jobs, and redoes what follows its slots."""

import contextlib
from datetime import UTC, datetime, timedelta

from leader.adapters.stores.sqlite.store import SqliteStore
from leader.app.pipelines.history import History, Run
from leader.core.model.state import State, TriggerKind
from tests.e2e.server.test_triggers import OK, add, await_states, backfill
from tests.support.repos import commit
from tests.support.user import maki
from tests.support.waiting import until


def test_a_backfill_leaves_room_in_a_pool(laptop, serve, gate, tmp_path):
    waits = {"name": "a", "for-each": ["1", "2"], "pool": "db", "run": gate.wait("a")}
    commit(repo := tmp_path / "repo", {"p/maki.yml": maki(waits, on={"schedule": "@yearly"})})
    server = serve(laptop, env={"LEADER_POOLS": "{db: 2}"})
    add(server, "p", repo)
    backfill(server, "p", "2020-01-01", "2020-01-01")
    gate.await_arrival("a")

    tonight = server.submit(laptop.job(maki({**OK, "pool": "db"})))

    assert server.await_end(tonight)["state"] == "complete"
    gate.open("a")
    await_states(server, "p", "complete")


def test_a_backfill_leaves_the_last_permit_to_a_slot_that_is_near(laptop, serve, tmp_path):
    soon = datetime.now(UTC) + timedelta(days=2)
    on = {"schedule": f"0 0 {soon.day} {soon.month} *"}
    commit(repo := tmp_path / "repo", {"p/maki.yml": maki(OK, on=on, concurrency=1)})
    server = serve(laptop)
    add(server, "p", repo)
    slow = Run(
        key="19700101T000000Z",
        slot=0,
        kind=TriggerKind.SCHEDULE,
        state=State.COMPLETE,
        created=0,
        ended=1,
        seconds=3 * 86400,
    )
    with contextlib.closing(SqliteStore(laptop.home / "leader.db")) as store:
        History(store).record("p", slow)

    [past] = backfill(server, "p", "2020-01-01", "2020-12-31")

    waits = f"waits to leave room for p-{soon:%Y%m%d}T000000Z: its concurrency is 1"
    until(lambda: server.job(past["id"])["message"] == waits)
    assert server("pipeline", "run", "p", "--json").json["state"] == "complete"
    assert server.job(past["id"])["state"] == "queued"
    server("pipeline", "pause", "p")
    assert server.await_end(past["id"])["state"] == "complete"


def test_a_rerun_redoes_what_follows_a_slot_that_gc_has_removed(laptop, serve, tmp_path):
    def upstream(version):
        return {"up/maki.yml": maki(OK, on={"schedule": "@yearly"}, outputs={"v": version})}

    after = {"after": {"pipeline": "up", "params": {"v": "${{ trigger.outputs.v }}"}}}
    downstream = {
        "next/maki.yml": maki(OK, on=after, params={"v": None}),
        "year/maki.yml": maki(OK, on={"schedule": "@yearly", **after}, params={"v": None}),
    }
    commit(repo := tmp_path / "repo", upstream("1") | downstream)
    server = serve(laptop)
    for name in ("up", "next", "year"):
        add(server, name, repo)
    for name in ("up", "year"):
        backfill(server, name, "2020-01-01", "2020-01-01")
    for name in ("next", "year"):
        await_states(server, name, "complete")
    until(lambda: laptop("gc", "--retention", "0s") and not server.call("GET", "/jobs")["jobs"])
    commit(repo, upstream("2"))

    backfill(server, "up", "2020-01-01", "2020-01-01", rerun="all")

    def complete():
        jobs = server.call("GET", "/jobs")["jobs"]
        return {job["pipeline"]: job["params"] for job in jobs if job["state"] == "complete"}

    until(lambda: complete() == {"up": {}, "next": {"v": "2"}, "year": {"v": "2"}})
