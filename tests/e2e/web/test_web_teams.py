"""A team is chosen in the forms and shown on the pages, and its operators get the buttons."""

import json

from playwright.sync_api import expect

from tests.support.pages import press, sign_in, state_of
from tests.support.user import maki


def test_a_job_is_started_for_a_team_and_a_colleague_steers_it(laptop, serve, page):
    laptop.set(teams=json.dumps({"data": {}, "web": {}, "pay": {"private": True}}))
    server, folder = serve(laptop), laptop.job(maki({"name": "a", "approval": "Go?"}))

    sign_in(page, server, "/new", server.new_token("both", "operator", "data", "web"))
    page.get_by_label("Repository").fill(str(folder))
    expect(page.get_by_label("Team").locator("option")).to_have_text(
        ["Choose a team", "data", "web"]
    )
    page.get_by_label("Team").select_option("web")
    press(page, "Load its parameters")
    press(page, "Start the job")
    expect(page.get_by_role("link", name="web", exact=True)).to_be_visible()
    path = page.url.removeprefix(server.url)

    press(page, "Sign out")
    sign_in(page, server, path, server.new_token("outsider", "operator", "data"))
    expect(page.get_by_text("an operator of web or an admin can answer")).to_be_visible()
    press(page, "Sign out")
    sign_in(page, server, path, server.new_token("colleague", "operator", "web"))
    press(page, "Approve")
    expect(state_of(page)).to_have_text("complete")
    page.get_by_role("link", name="web", exact=True).click()
    expect(page.get_by_role("link", name="team web")).to_have_count(1)
