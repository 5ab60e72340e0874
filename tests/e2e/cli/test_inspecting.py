"""`leader status ID ACTION` and the filters of `leader list`, on the store and through a server."""

from tests.support.user import maki
from tests.support.waiting import until


def test_each_attempt_shows_what_it_was_given_and_no_credential(laptop, serve):
    laptop.env["KEY"] = "the-secrets-value"
    prep = {"name": "prep", "run": "touch a; echo n=3 >> $LEADER_OUTPUTS", "artifacts": ["a"]}
    load = {
        "name": "load",
        "for-each": ["it's"],
        "run": "echo Error: no $DAY; seq 500; exit 3",
        "args": ["${{ item }}", "${{ params.api-token }}"],
        "env": {"DAY": "${{ params.day }}", "N": "${{ actions.prep.outputs.n }}"},
        "secrets": {"KEY": "shop/key"},
        "files": {"day.txt": "${{ params.day }}"},
    }
    params = {"day": "monday", "api-token": "hunter22"}
    laptop.run(maki(prep, load, params=params), expect=1)
    ended = laptop("resume", "job", "-p", "day=tuesday", expect=1).err
    server = serve(laptop)

    assert "  | Error: no tuesday\n  | …\n  | 499\n  | 500\n" in ended
    assert ended.endswith("leader shell job 'load[0]'\nWith a fix: leader resume job --reload\n")
    for leader in (laptop, server):
        shown = leader("status", "job", "load[0]").out
        first = leader("status", "job", "load[0]", "--attempt", "1", "--json").json["given"]
        assert "run        echo Error: no $DAY; seq 500; exit 3\n" in shown
        assert "DAY=tuesday\n" in shown
        assert "KEY=*** (secret shop/key)" in shown
        assert "$LEADER_INPUTS/prep/ from prep" in shown
        assert "hunter22" not in shown
        assert "the-secrets-value" not in shown
        assert (first["env"], first["files"]) == (
            {"DAY": "monday", "N": "3"},
            {"day.txt": "monday"},
        )
        assert (first["command"], first["item"]) == (["it's", "***"], "it's")
    assert server.call("GET", "/jobs/job/given?action=load[0]&attempt=1") == first
    assert (
        server.call("GET", "/jobs/job/failures")["failures"][0]["lines"][0] == "Error: no tuesday"
    )
    server.call("GET", "/jobs/job/given?action=load", expect=400)
    assert "it has had 2" in laptop("status", "job", "load[0]", "--attempt", "3", expect=2).err


def test_a_pending_action_says_what_holds_it_up_and_its_job_is_listed_as_waiting(laptop, serve):
    server = serve(laptop)
    last = {"name": "last", "file": "x.py", "args": ["${{ actions.next.outputs.n }}"]}
    last["requirements"] = ["polars>=1", "--index-url https://ci:${TOKEN}@pypi.invalid/simple"]
    flow = [{"name": "ask", "approval": "Sure?"}, {"name": "next", "run": "true"}, last]
    server.submit(laptop.job(maki(*flow), {"x.py": ""}), id="asks", name="etl")
    server.await_end(server.submit(laptop.job(maki(flow[1])), id="done", name="other"))
    until(lambda: server.job("asks")["awaiting_approval"])

    shown = server("status", "asks", "last").out

    assert "packages   polars>=1\n             --index-url https://ci:${TOKEN}@" in shown
    assert "Held up by ask, which is waiting" in shown
    assert "python3 ./x.py '${{ actions.next.outputs.n }}'" in shown
    for leader in (laptop, server):
        assert [job["id"] for job in leader("list", "--waiting", "--json").json] == ["asks"]
        found = leader("list", "--pipeline", "other", "--since", "2d", "--json").json
        assert [job["id"] for job in found] == ["done"]
    assert server.call("GET", "/jobs?until=1h")["jobs"] == []
    assert len(server.call("GET", "/jobs?since=yesterday")["jobs"]) == 2
    server("cancel", "asks")
