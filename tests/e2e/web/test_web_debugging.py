"""Finding a failure's cause on the pages, and going on from it."""

import pytest
from playwright.sync_api import expect

from tests.support.pages import press, sign_in, state_of
from tests.support.user import maki

pytestmark = pytest.mark.xdist_group("browser")


def test_failures_are_grouped_and_an_action_shows_what_each_attempt_was_given(laptop, serve, page):
    each = {
        "name": "each",
        "for-each": ["orders", "users"],
        "run": "echo Error: no table $LEADER_ITEM; seq 300; exit 1",
        "env": {"DAY": "${{ params.day }}"},
    }
    laptop.run(maki(each, params={"day": "monday", "db-password": "hunter22"}), expect=1)
    laptop("resume", "job", "-p", "day=tuesday", expect=1)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    sign_in(page, serve(laptop), "/jobs/job")

    expect(page.locator(".tail")).to_have_text("Error: no table orders … 299 300")
    expect(page.locator("main")).not_to_contain_text("hunter22")
    page.locator(".alike", has_text="2 failed alike").get_by_role("link", name="users").click()
    expect(page.locator(".tail")).to_contain_text("Error: no table users")
    expect(page.get_by_text("DAY=tuesday", exact=True)).to_be_visible()
    press(page, "#1")
    expect(page.get_by_text("DAY=monday", exact=True)).to_be_visible()
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == "leader shell job 'each[1]'"


def confirm(page, opener, preview, verb):
    press(page, opener)
    expect(page.locator("dialog .note")).to_contain_text(preview)
    press(page, verb)
    expect(page.locator("dialog")).to_have_count(0)


def test_an_action_is_stopped_retried_and_marked_while_the_rest_runs(laptop, serve, page, gate):
    flow = [
        {"name": "load", "run": gate.wait("never")},
        {"name": "tell", "run": "echo $ROWS", "env": {"ROWS": "${{ actions.load.outputs.rows }}"}},
        {"name": "other", "needs": [], "run": gate.wait("other")},
    ]
    server = serve(laptop)
    server.submit(laptop.job(maki(*flow)), id="job")
    sign_in(page, server, "/jobs/job?action=load")
    expect(state_of(page)).to_have_text("running")

    confirm(page, "Stop…", "stops: load", "Stop it")
    expect(state_of(page)).to_have_text("failed")
    confirm(page, "Retry…", "retries: load", "Retry it")
    expect(state_of(page)).to_have_text("running")
    assert "retried by admin" in server("status", "job").out
    press(page, "Mark complete…")
    page.get_by_label("Outputs").fill("rows")
    expect(page.locator("dialog")).to_contain_text("write KEY=VALUE")
    page.get_by_label("Outputs").fill("\n rows = 12\n")
    expect(page.locator("dialog .note")).to_contain_text("marks as complete: load")
    press(page, "Mark it")
    expect(state_of(page)).to_have_text("complete")
    expect(page.get_by_text("Marked complete by admin, ")).to_be_visible()
    gate.open("other")

    assert server.await_end("job")["state"] == "complete"
    assert server("logs", "job", "tell").out == "12\n"


def test_a_job_runs_until_an_action_and_then_one_is_rerun_alone_or_skipped(laptop, serve, page):
    flow = [
        {"name": "a", "run": "true"},
        {"name": "b", "run": "true"},
        {"name": "c", "run": "false"},
    ]
    server = serve(laptop)
    sign_in(page, server, f"/new?repo={laptop.job(maki(*flow))}")
    press(page, "Load its parameters")
    page.get_by_label("Run until").select_option("b")
    expect(page.locator(".note")).to_contain_text("leaves c for a later resume")
    press(page, "Start the job")

    expect(state_of(page)).to_have_text("partial")
    job = page.url.rpartition("/")[2]
    expect(page.locator(".node").last).to_contain_text("postponed")
    expect(page.get_by_text("2 complete, 1 postponed")).to_be_visible()
    assert "To run the rest: leader resume" in server("status", job).out
    page.goto(f"{server.url}/jobs/{job}?action=a")
    confirm(page, "Rerun only this…", "keeps as stale: b", "Rerun it")
    server.await_end(job)
    assert "stale: based on an earlier result of a" in server("status", job).out
    page.goto(f"{server.url}/jobs/{job}?action=c")
    confirm(page, "Skip…", "skips: c", "Skip it")

    expect(state_of(page)).to_have_text("complete")
    expect(page.locator(".node").nth(1)).to_contain_text("stale")
    expect(page.get_by_role("row", name="skipped by admin")).to_be_visible()
