"""Finding a failure's cause on the pages, and going on from it."""

import pytest
from playwright.sync_api import expect

from tests.support.pages import press, sign_in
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
