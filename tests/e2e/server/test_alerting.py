"""Alerts, from a job's `notify` to a mail server and an HTTP receiver."""

import json

from tests.support import repos
from tests.support.receivers import http_receiver, silent_receiver, smtp_receiver
from tests.support.waiting import until

FAILING = """
notify: [{to: [hook, mail, dead, hok]}]
params: {db_password: hunter2-hunter2}
flow:
  - name: load
    for-each: [orders, "@everyone"]
    run: |
      [ "$LEADER_ITEM" = orders ] || [ -e %s ] && exit 0
      echo "ERROR: <!channel> refused $PARAM_DB_PASSWORD $LEADER_CHANNELS"; exit 3
  - name: publish
    approval: Publish it?
"""


def with_channels(**addresses):
    return {
        "LEADER_CHANNELS": json.dumps(addresses),
        "LEADER_PUBLIC_URL": "https://leader.example.com",
        "no_proxy": "*",
    }


def test_a_job_alerts_once_of_its_failure_its_approval_and_its_recovery(laptop, serve, tmp_path):
    with http_receiver() as hook, smtp_receiver() as mail, silent_receiver() as dead:
        env = with_channels(hook=hook.address, mail=mail.address, dead=dead)
        hook.status = 500
        first = serve(laptop, env=env)
        first.submit(laptop.job(FAILING % (tmp_path / "fixed")), id="job")

        # Neither a channel that hangs nor one that refuses holds up the mail.
        until(lambda: first.metric('leader_alerts_total{channel="mail",result="sent"}'))
        until(lambda: "answers 500" in first("channel", "list").out)
        assert first.metric('leader_alerts_waiting{channel="hook"}') == 1
        listed = {each["name"]: each for each in first.call("GET", "/channels")}
        assert listed["hok"]["problem"] == "is not among the server's channels"
        assert "notify: the server has no channel hok" in first("attach", "job", expect=1).err

        first.running.kill()
        hook.status = 200
        second = serve(laptop, env=env)
        (tmp_path / "fixed").touch()
        second.call("POST", "/jobs/job/resume")
        until(lambda: len(hook.accepted) == 2)
        second("approve", "job", "publish")
        until(lambda: len(hook.accepted) == len(mail.accepted) == 3)

    titles = ["job has failed", "job needs an approval", "job has recovered"]
    assert hook.titles() == [each["Subject"] for each in mail.accepted] == titles
    lines = mail.accepted[0].get_content().splitlines()
    assert lines[1:4] == ["Action: load[1]", "Item: @everyone", "Cause: exit code 3"]
    assert lines[-2:] == ["ERROR: <!channel> refused ***", "https://leader.example.com/jobs/job"]
    assert "Question: Publish it?" in hook.accepted[1]["message"]
    stored = b"".join(each.read_bytes() for each in laptop.folder.rglob("*.db*"))
    assert b"hok" in stored and b"secret-path" not in stored
    assert "secret-path" not in first.running.printed + second.running.printed + str(listed)


def test_an_admin_tests_a_channel(laptop, serve):
    with http_receiver() as hook:
        server = serve(laptop, env=with_channels(hook=hook.address))

        server("channel", "test", "hook")
        hook.status = 403
        assert "the channel hook answers 403" in server("channel", "test", "hook", expect=3).err
        server.call("POST", "/channels/hok/test", expect=404)
        operator = server.new_token("someone", "operator")
        server.call("POST", "/channels/hook/test", token=operator, expect=403)

    assert hook.titles() == ["A test of the channel hook"]


def test_a_server_does_not_start_with_an_address_that_apprise_refuses(laptop):
    refused = laptop("serve", "--port", "0", env=with_channels(team="slak://SECRET"), expect=2)

    assert "can't use the address of team" in refused.err
    assert "SECRET" not in refused.err


NIGHTLY = """
on: {schedule: {cron: "0 0 1 1 *"}}
notify: [{to: [hook, hok]}]
due: 1s
params: {nap: "0"}
flow:
  - {name: load, run: 'sleep $PARAM_NAP; echo "ERROR: no rows"; [ $PARAM_NAP != 0 ]'}
"""


def test_a_pipeline_alerts_of_a_backfill_a_failure_lateness_and_a_bad_commit(laptop, serve):
    repos.commit(repo := laptop.folder / "repo", {"maki.yml": NIGHTLY.replace("due: 1s", "")})
    with http_receiver() as hook:
        server = serve(laptop, "--poll-interval", "1s", env=with_channels(hook=hook.address))
        server("pipeline", "add", "etl", "--repo", repo, "--branch", "main")

        server.call("POST", "/pipelines/etl/backfill", {"from": "2001-01-01", "to": "2008-12-31"})
        server.call("POST", "/pipelines/etl/runs", {})
        until(lambda: len(hook.accepted) == 2)
        assert sorted(hook.titles()) == ["etl has failed", "etl: 8 failures in a backfill"]
        assert all("ERROR: no rows" in each["message"] for each in hook.accepted)

        repos.commit(repo, {"maki.yml": "flow: 3"})
        until(lambda: len(hook.accepted) == 3)
        repos.commit(repo, {"maki.yml": NIGHTLY})
        until(lambda: len(hook.accepted) == 4)
        slow = server.call("POST", "/pipelines/etl/runs", {"params": {"nap": "600"}})["id"]
        until(lambda: len(hook.accepted) == 5)
        shown = server.call("GET", "/pipelines/etl")
        server("cancel", slow)

    assert hook.titles()[2:] == [
        "etl has a commit that doesn't load",
        "etl loads again",
        "etl is late",
    ]
    assert "maki.yml:1" in hook.accepted[2]["message"]
    assert [(each["name"], each["service"]) for each in shown["channels"]] == [
        ("hook", "JSON"),
        ("hok", None),
    ]
    assert {
        "kind": "channel",
        "message": "the channel hok is not among the server's channels",
        "job": None,
    } in shown["attention"]


def test_a_schedules_job_that_does_not_load_alerts_by_the_last_good_notify(laptop, serve):
    good = "notify: {to: hook}\nflow: [{name: a, run: 'true'}]"
    repos.commit(repo := laptop.folder / "repo", {"maki.yml": good})
    with http_receiver() as hook:
        server = serve(laptop, env=with_channels(hook=hook.address))
        server("schedule", "add", "etl", "--cron", "* * * * * *", "--repo", repo)
        until(lambda: server.call("GET", "/jobs?state=complete")["jobs"])

        repos.commit(repo, {"maki.yml": "flow: 3"})
        until(lambda: hook.accepted)
        server("schedule", "remove", "etl")
        until(lambda: all(each["ended"] for each in server.call("GET", "/jobs")["jobs"]))

    assert hook.titles()[0] == "etl has failed"
    assert "Cause: maki.yml:1" in hook.accepted[0]["message"]
