"""What a release has stored opens whole, and goes on."""

import pytest

from leader.ports.store import FORMAT_VERSION
from tests.promises import stored
from tests.support.waiting import until

# These go by the clock.
PASSING = ("idle_seconds", "expired")
NESTED = {
    **{f"tables{name}": [] for name in ("", "[0]", "[1]", "[0]/poll", "[1]/poll")},
    **{f"tables[{item}]/poll[{number}]": ["exit"] for item in (0, 1) for number in (0, 1)},
    "tables[0]/load": ["lost", "exit"],
    "tables[1]/load": ["exit"],
}


def cut_to(earlier, now):
    """`now`, less the fields that have been added since."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        kept = (name for name in earlier if name in now)
        return {n: earlier[n] if n in PASSING else cut_to(earlier[n], now[n]) for n in kept}
    if isinstance(earlier, list) and isinstance(now, list) and len(earlier) == len(now):
        return list(map(cut_to, earlier, now))
    return now


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_jobs_open_whole_and_resume(leader, version):
    kind = "zookeeper" if leader.namespace else "sqlite"
    printed = stored.restore(leader, stored.STORED / str(version) / kind)
    leader.set(pools="{narrow: 1}")

    assert cut_to(printed, stored.views(leader, printed)) == printed
    assert stored.format_version(leader) == version
    leader("artifacts", "ended", "--to", "got")
    assert (leader.folder / "got/first/file").read_text() == "kept\n"

    elsewhere = ["--namespace", leader.namespace.name] if leader.namespace else []
    job = leader("resume", "interrupted", "--assume-lost", "--json", *elsewhere).json
    reasons = {a["name"]: [each["reason"] for each in a["attempts"]] for a in job["actions"]}
    assert reasons == {
        **{name: ["exit"] for name in ("first", "each[0]", "each[1]", "last", "tidy")},
        "each": [],
        "gate": [],
        "flaky": ["exit", "exit"],
        "slow": ["lost", "exit"],
        **(NESTED if version >= 2 else {}),
    }
    assert leader("logs", "interrupted", "last").out == 'kept\n["a", "b"]\n'
    assert stored.format_version(leader) == FORMAT_VERSION
    listed = [each["id"] for each in leader("list", "--json").json]
    assert listed == [each["id"] for each in printed["list"]]


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_stored_pipelines_open_whole_and_go_on(laptop, serve, version):
    printed = stored.restore(laptop, stored.STORED / str(version) / "pipelines")

    assert cut_to(printed, stored.views(laptop, printed)) == printed

    server = serve(laptop, env={"LEADER_TEAMS": "{data: {}}"})
    (failed,) = (each["id"] for each in printed["list"] if each["state"] == "failed")
    server("resume", failed)
    until(lambda: server.call("GET", "/pipelines/second")["runs"][0]["state"] == "complete")
