"""`leader action`, and the flags that choose which actions run."""

import getpass

from tests.support import repos
from tests.support.user import maki

SMALL = {"resources": {"cpu": "10m"}}


def counts(user):
    return {each["name"]: len(each["attempts"]) for each in user.status()["actions"]}


def test_single_actions_are_steered_while_the_rest_runs_and_across_a_kill(leader, gate):
    running = leader.start_job(
        maki(
            {"name": "long", "run": gate.wait("long")},
            {"name": "flaky", "needs": [], "run": '[ "$LEADER_ATTEMPT" = 2 ]'},
            {"name": "hung", "needs": [], "attempts": 3, "run": gate.wait("hung")},
            {
                "name": "last",
                "needs": ["flaky", "hung"],
                "command": ["echo", "${{ actions.hung.outputs.rows }}"],
            },
            defaults=SMALL,
        ),
        "--parallelism",
        "4",
    )
    gate.await_arrival("long", "hung")
    leader.await_reason("flaky", "exit code 1")

    assert "retries: flaky\n" in leader("action", "retry", "job", "flaky").err
    leader("action", "stop", "job", "hung")
    running.await_text("hung: failed: stopped by")
    running.kill()
    kept = leader("action", "mark-complete", "job", "hung", "--output", "rows=7")
    resumed = leader.start("resume", "job")
    resumed.await_text("last: complete")
    gate.open("long")
    resumed.finish()

    assert "No leader has read this yet" in kept.err
    assert counts(leader) == {"long": 1, "flaky": 2, "hung": 1, "last": 1}
    assert leader.log("last") == "7\n"
    assert leader.action("hung")["intervention"]["by"] == getpass.getuser()


def test_through_a_server_the_token_is_on_record(laptop, serve, tmp_path):
    flow = maki(
        {"name": "a", "run": "true", "cache": True},
        {"name": "b", "run": "exit 1"},
        {"name": "c", "run": "true"},
        {"name": "d", "run": "true"},
    )
    repos.commit(repo := tmp_path / "repo", {"maki.yml": flow})
    server = serve(laptop)
    ada, viewer = server.new_token("ada", "operator"), server.new_token("viewer", "viewer")
    run = ("run", "--repo", repo, "--branch", "main", "--new-job-id", "job", "--no-cache")

    assert "leaves d for a later" in server(*run, "--until", "c", token=ada, expect=1).out
    server("action", "retry", "job", "b", token=viewer, expect=2)
    assert "comes after b" in server("action", "retry", "job", "c", token=ada, expect=2).err
    preview = server("action", "mark-complete", "job", "b", "--dry-run", token=ada).out
    assert "then runs: c\n" in preview
    job = server("action", "mark-complete", "job", "b", "--json", token=ada).json

    assert (job["state"], job["partial"]) == ("complete", True)
    assert job["actions"][1]["message"] == "marked complete by ada"

    job = server("resume", "job", "--only", "a", "--json", token=ada).json

    assert [each["stale"] for each in job["actions"]] == [False, True, True, False]

    job = server("resume", "job", "--skip", "d", "--no-cache", "--json", token=ada).json

    assert (job["partial"], job["actions"][3]["message"]) == (False, "skipped by ada")
    assert counts(laptop) == {"a": 2, "b": 1, "c": 1, "d": 0}
    done = [(each["verb"], each["detail"]) for each in server.call("GET", "/audit")[:3]]
    assert done == [
        ("job.resume", "--skip d --no-cache"), ("job.resume", "--only a"),
        ("action.mark-complete", "b"),
    ]  # fmt: skip


def test_a_cache_miss_names_the_part_of_the_key_that_differs(laptop):
    flow = maki(
        {"name": "a", "run": "true", "cache": True, "inputs": ["data", "params.day"]},
        {"name": "b", "run": "true", "cache": True, "inputs": []},
        params={"day": "1"},
    )
    folder = laptop.job(flow, {"data": "one"})

    def miss(job_id, *flags):
        job = laptop("run", "--repo", folder, "--new-job-id", job_id, "--json", *flags).json
        return job["actions"][0].get("cache_miss")

    assert miss("first") == "it has no earlier result"
    assert miss("same") is None
    assert miss("day", "-p", "day=2") == "changed since its result from first: the parameter day"
    (folder / "data").write_text("two")
    assert (
        miss("file", "-p", "day=2") == "changed since its result from day: a file in its `inputs`"
    )


def test_bad_flags_name_their_cause_and_change_nothing(laptop):
    flow = maki({"name": "each", "for-each": ["x"], "flow": [{"name": "load", "run": "exit 1"}]})

    assert "did you mean 'each'" in laptop.run(flow, "--until", "eahc", expect=2).err
    laptop.run(flow, expect=1)
    before = laptop.status()
    for arguments, words in (
        (("resume", "job", "--only", "load"), "--only: job has no action 'load'"),
        (("resume", "job", "--until", "each[0]"), "with no index"),
        (("action", "retry", "job", "each/load"), "name one, such as each[0]/load (x)"),
        (("action", "stop", "job", "each"), "each is failed already"),
        (("action", "mark-complete", "job", "each", "--output", "a=1"), "those of its instances"),
        (
            ("action", "mark-complete", "job", "each[0]", "--output", "a b=1"),
            "can't name an output",
        ),
    ):
        assert words in laptop(*arguments, expect=2).err

    assert laptop.status() == before
