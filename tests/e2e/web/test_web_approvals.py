"""Who may answer an approval, from the command, the API and the page."""

import getpass

import pytest
from playwright.sync_api import expect

from tests.support.pages import press, sign_in
from tests.support.user import maki
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("browser")


def asking(**rule):
    said = "${{ actions.ask.approval.by }} said ${{ actions.ask.approval.comment }}"
    return maki(
        {"name": "ask", "approval": {"question": "Ship?", **rule}},
        {"name": "ship", "command": ["echo", said]},
    )


def test_only_an_approver_who_did_not_start_the_job_approves_it(laptop, serve, page):
    server = serve(laptop)
    ada, bo = server.new_token("ada", "operator"), server.new_token("bo", "viewer")
    server.submit(laptop.job(asking(approvers=["ada", "bo"], self=False)), id="job", token=ada)
    until(lambda: server.job("job")["awaiting_approval"])

    def waiting(token, query=""):
        return len(server.call("GET", f"/jobs?waiting=true{query}", token=token)["jobs"])

    def refusal(verb, token, status=403):
        answer = server.call(
            "POST", f"/jobs/job/{verb}", {"action": "ask"}, token=token, expect=status
        )
        return answer["message"]

    assert [waiting(each) for each in (ada, bo, server.token)] == [0, 1, 0]
    assert waiting(ada, "&waiting_for=anyone") == 1
    assert "whoever started" in refusal("approve", ada)
    assert "only ada, bo can answer" in refusal("approve", server.token)
    assert "only an approval" in refusal("mark-complete", server.token, 409)
    assert server.call("GET", "/audit?actor=ada&verb=approve")[0]["detail"] == "refused"

    sign_in(page, server, "/jobs/job", ada)
    expect(page.get_by_text("Someone else must approve")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    sign_in(page, server, "/", bo)
    page.get_by_role("region", name="Waiting for you").get_by_role("link").click()
    page.get_by_label("Comment on ask").fill("<b>$fine</b>")
    press(page, "Approve")

    approval = server.await_end("job")["actions"][0]["approval"]
    assert (approval["by"], approval["comment"]) == ("bo", "<b>$fine</b>")
    assert "bo said <b>$fine</b>" in server("logs", "job", "ship").out


def test_without_a_server_the_rules_go_by_the_login_name(laptop):
    me = getpass.getuser()
    leader = laptop.start_job(asking(approvers=[me, "bo"], self=False))
    leader.await_text("Ship?")
    as_bo = {"LOGNAME": "bo"}

    assert "whoever started" in laptop("approve", "job", "ask", expect=2).err
    assert laptop("list", "--waiting", "--json").json == []
    assert len(laptop("list", "--waiting", "--json", env=as_bo).json) == 1
    laptop("approve", "job", "ask", "--comment", "go", env=as_bo)

    assert "bo said go" in leader.finish().out
