"""`make release`: adds what is new to the snapshots, and stores jobs of a new format version.

Not a test. It is run by pytest for the fixtures, with a host name and a /srv of its own.
"""

import json
import subprocess
from pathlib import Path

import pytest

from leader.ports.store import FORMAT_VERSION
from tests.promises import stored, surface
from tests.support import repos
from tests.support.receivers import http_receiver
from tests.support.user import maki
from tests.support.waiting import until

SLOW = 'echo began; test "$LEADER_JOB_ID $LEADER_ATTEMPT" != "interrupted 1" || sleep 600'
JOB = maki(
    {
        "name": "first",
        "run": 'echo "for $PARAM_DAY ü"; echo kept > file; echo \'parts=["a", "b"]\' >> "$LEADER_OUTPUTS"',
        "artifacts": ["file"],
        "cache": True,
        "inputs": ["params.day"],
    },
    {"name": "each", "for-each": "actions.first.outputs.parts", "run": 'echo "$LEADER_ITEM"'},
    {"name": "flaky", "attempts": 2, "run": 'test "$LEADER_ATTEMPT" = 2'},
    {"name": "gate", "approval": "Go on?"},
    {"name": "slow", "pool": "narrow", "run": SLOW},
    {
        "name": "last",
        "run": 'cat "$LEADER_INPUTS/first/file"; echo "$PARTS"',
        "env": {"PARTS": "${{ actions.first.outputs.parts }}"},
    },
    {
        "name": "tables",
        "needs": ["gate"],
        "for-each": ["x", "y"],
        "parallelism": 1,
        "flow": [
            {"name": "poll", "repeat": {"until": "round == 1", "max": 2}, "run": "true"},
            {"name": "load", "lock": "db", "run": f'test "$LEADER_ITEM" = y || {{ {SLOW}; }}'},
        ],
    },
    params={"day": "monday"},
    concurrency=2,
    **{"finally": [{"name": "tidy", "run": "echo $LEADER_JOB_STATE"}]},
)
FIRST = """
on: {schedule: "0 3 * * *", push: true}
flow:
  - {name: gate, approval: "Go on?"}
  - {name: load, run: exit 1}
  - {name: report, run: "true"}
"""
SECOND = """
on: {after: first}
notify: [{to: hook}]
flow:
  - {name: use, run: 'test "$LEADER_ATTEMPT" = 2'}
"""


@pytest.fixture
def tmp_path():
    """What is stored names no folder, host or user of this machine."""
    subprocess.run("hostname recorder && mount -t tmpfs none /srv", shell=True, check=True)
    return Path("/srv")


def test_snapshots(laptop):
    for name, facts in surface.SURFACES.items():
        surface.release(name, facts())
    surface.release("json", surface.printed(laptop))


def test_stored_jobs(leader):
    kind = "zookeeper" if leader.namespace else "sqlite"
    if (folder := stored.STORED / str(FORMAT_VERSION) / kind).exists():
        pytest.skip("this format version has its jobs")
    leader.env |= {"USER": "team", "LOGNAME": "team"}
    leader.set(pools="{narrow: 1}")
    repo = repos.write(leader.folder / "etl", {"maki.yml": JOB})
    leader("schedule", "add", "nightly", "--cron", "@daily", "--repo", repo)
    leader("schedule", "pause", "nightly")
    leader("token", "create", "robot", "--role", "viewer")
    leader("unit", "start", "warm")
    leader("unit", "stop", "warm")

    def begin(job, day):
        running = leader.start("run", "--repo", repo, "--new-job-id", job, "-p", f"day={day}")
        running.await_text("Go on?", seconds=120)
        leader("approve", job, "gate")
        return running

    begin("ended", "monday").finish()
    running = begin("interrupted", "tuesday")
    until(lambda: "began" in leader("logs", "interrupted", "slow", expect=None).out)
    until(lambda: "began" in leader("logs", "interrupted", "tables", expect=None).out)
    running.kill()
    stored.save(leader, folder, stored.VIEWS)
    leader("cancel", "interrupted", "--force")


def test_stored_pipelines(laptop, serve):
    """Both stores hold the same bytes for these records, so SQLite stands for both."""
    if (folder := stored.STORED / str(FORMAT_VERSION) / "pipelines").exists():
        pytest.skip("this format version has its pipelines")
    laptop.env |= {"USER": "team", "LOGNAME": "team"}
    repo = laptop.folder / "etl"
    repos.commit(repo, {"first/maki.yml": FIRST, "second/maki.yml": SECOND})
    with http_receiver() as hook:
        hook.status = 500
        channels = json.dumps({"hook": hook.address})
        env = {"LEADER_CHANNELS": channels, "LEADER_TEAMS": "{data: {}}", "no_proxy": "*"}
        server = serve(laptop, env=env)
        server("token", "create", "ada", "--role", "operator", "--team", "data", "--expires", "1h")
        for name in ("first", "second"):
            server("pipeline", "add", name, "--repo", repo, "--path", name, "--team", "data")
        running = server.start("pipeline", "run", "first", "--key", "once")
        running.await_text("Go on?")
        (job,) = (each["id"] for each in server("list", "--json").json)
        server("approve", job, "gate", "--comment", "looks right")
        running.finish(expect=1)
        server("action", "mark-complete", job, "load", "--output", "rows=3")
        until(lambda: "answers 500" in server("channel", "list").out)
        for name in ("first", "second"):
            server("pipeline", "pause", name)
        server.running.kill()
    jobs = [f"status {each['id']}" for each in laptop("list", "--json").json]
    stored.save(laptop, folder, [*stored.PIPELINE_VIEWS, *jobs])
