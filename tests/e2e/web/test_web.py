"""The web interface, in Chromium against a real server."""

import re

import pytest
import urllib3
from playwright.sync_api import expect

from tests.support import repos
from tests.support.pages import press, sign_in, state_of
from tests.support.user import maki
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("browser")
HOSTILE = "<img src=x onerror=alert(1)>"


def test_from_the_list_to_the_cause_and_to_a_resumed_job(laptop, serve, page):
    server, mended = serve(laptop), laptop.folder / "mended"
    load = {
        "name": HOSTILE,
        "run": f"test -e {mended} || {{ printf '\\033[31m{HOSTILE} no rate\\n'; exit 3; }}",
    }
    sign_in(page, server, "/jobs/")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    server.submit(
        laptop.job(maki({"name": "parts", "for-each": ["Zürich", 2], "run": "true"}, load)),
        id="job",
    )

    page.get_by_role("row").get_by_role("link", name="job", exact=True).click()

    expect(page.locator(".tail")).to_have_text(f"{HOSTILE} no rate")
    expect(page.locator(".node")).to_have_text(
        [re.compile("parts2/2"), re.compile(f"{re.escape(HOSTILE)}failed")]
    )
    expect(state_of(page)).to_have_text("failed")
    mended.touch()
    press(page, "Resume")
    expect(state_of(page)).to_have_text("complete")
    page.locator(".node", has_text="parts").click()
    expect(page.get_by_role("row", name="parts[0]")).to_contain_text("Zürich")
    page.get_by_role("link", name="parts[1]").click()
    expect(page.get_by_text("It wrote nothing")).to_be_visible()
    expect(page.get_by_text("of 256 MiB requested")).to_be_visible()
    page.get_by_role("link", name="Jobs").first.click()
    page.get_by_label("Search jobs").fill("nothing-like-it")
    expect(page.get_by_text("No job matches")).to_be_visible()
    page.goto(f"{server.url}/jobs/unknown")
    expect(page.get_by_text("no job has the id")).to_be_visible()


def test_a_timeline_shortens_a_long_lull_and_gives_the_time_of_the_latest_run(scripts):
    spans = [["running", 0, 40], ["waiting", 40, 30_000], ["running", 30_000, 30_040]]

    places, time = scripts.evaluate(
        """async (spans) => {
          const [{ axisOf }, { timeOf }] = [await import("/axis.js"), await import("/timeline.js")];
          return [[40, 30000, 30040].map(axisOf(spans).place), timeOf({ spans })];
        }""",
        spans,
    )

    assert (places, time) == (pytest.approx([4 / 9, 5 / 9, 1]), "40s")


def test_a_poll_that_overtakes_a_reload_does_not_undo_it(scripts):
    scripts.evaluate(
        """async () => {
          const { live } = await import("/parts.js");
          let filter = "all", release;
          const held = new Promise((done) => (release = done));
          const load = async (known) => {
            if (filter === "failed" && !window.asked) return (window.asked = held).then(() => filter);
            if (window.asked) setTimeout(release);
            return known ? null : filter;
          };
          const view = live({ main: document.body, signal: new AbortController().signal }, load, String);
          await new Promise((done) => setTimeout(done));
          filter = "failed";
          await view.reload();
        }"""
    )

    assert scripts.inner_text("body") == "failed"


def test_a_job_is_started_from_its_form_approved_canceled_and_resumed_on_a_branch(
    laptop, serve, page, gate
):
    def definition(command):
        params = {
            "day": {"help": "Which day"},
            "region": {"default": "eu", "choices": ["eu", "us"]},
        }
        return {
            "maki.yml": maki(
                {"name": "a", "run": "true"},
                {"name": "b", "approval": "Go on?"},
                {"name": "c", "run": command},
                params=params,
            )
        }

    repos.commit(repo := laptop.folder / "repo", definition(gate.wait("c")))
    repos.git(repo, "checkout", "-b", "fix")
    repos.commit(repo, definition("true"))
    server = serve(laptop)
    sign_in(page, server, "/new")
    page.get_by_label("Repository").fill(str(repo))
    page.get_by_label("Branch, tag or commit").fill("main")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Which day")).to_be_visible()
    page.get_by_label("day", exact=True).fill("monday")
    page.get_by_label("region").select_option("us")
    press(page, "Start the job")

    press(page, "Approve")
    gate.await_arrival("c")
    press(page, "Cancel")
    press(page, "Cancel the job")
    expect(state_of(page)).to_have_text("canceled")
    press(page, "Resume with…")
    page.get_by_label("Branch, tag or commit").fill("fix")
    page.get_by_label("From").select_option("c")
    expect(page.get_by_role("dialog")).to_contain_text("keeps: a, b")
    press(page, "Resume")

    expect(state_of(page)).to_have_text("complete")
    (job,) = server.call("GET", "/jobs")["jobs"]
    assert (job["branch"], job["params"]) == ("fix", {"day": "monday", "region": "us"})


def test_a_log_follows_searches_downloads_and_is_shared_by_a_link(laptop, serve, page, gate):
    server = serve(laptop)
    script = f"seq 100000; printf 'half'; {gate.wait('a')}; echo ' and whole'; "
    script += "echo '<script>alert(1)</script>' > page.html"
    bar = {
        "name": "bar",
        "needs": [],
        "run": "echo before; seq 50000 | tr '\\n' '\\r'; echo; echo after",
    }
    server.submit(
        laptop.job(maki({"name": "a", "run": script, "artifacts": ["page.html"]}, bar)), id="job"
    )
    gate.await_arrival("a")
    sign_in(page, server, "/jobs/job?action=a")
    lines = page.locator(".lines > div")

    expect(lines.last).to_have_text("half")
    gate.open("a")
    expect(lines.last).to_have_text("half and whole")
    expect(lines.last).to_be_in_viewport()
    page.get_by_label("Search the log").fill("54321")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="54321").click()
    expect(page.locator(".marked")).to_have_text("54321")
    page.reload()
    expect(page.locator(".marked")).to_be_in_viewport()
    page.locator(".lines").evaluate("pane => pane.scrollTop = 0")
    until(lambda: int(lines.first.inner_text()) < 54000)
    shown = list(map(int, lines.all_inner_texts()))
    assert shown == list(range(shown[0], shown[0] + len(shown)))
    for name, ending in {
        "Download": b"100000\nhalf and whole\n",
        "page.html": b"</script>\n",
    }.items():
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.path().read_bytes().endswith(ending)
    page.goto(f"{server.url}/jobs/job?action=bar")
    expect(lines).to_contain_text(["before", "50000", "after"])


def test_schedules_and_units_are_managed_from_their_pages(laptop, serve, page):
    server = serve(laptop)
    sign_in(page, server, f"/new?schedule=1&repo={laptop.job(maki({'name': 'a', 'run': 'true'}))}")
    press(page, "Load its parameters")
    page.get_by_label("Cron").fill("nonsense")
    press(page, "Add the schedule")
    expect(page.get_by_role("alert")).to_contain_text("is no cron expression")
    page.get_by_label("Cron").fill("@yearly")
    press(page, "Add the schedule")
    press(page, "Pause")
    expect(page.get_by_role("table")).to_contain_text("paused")

    page.get_by_role("link", name="Units").click()
    press(page, "Start a unit")
    page.get_by_label("Name").fill("dev")
    press(page, "Start")
    press(page, "Stop…")
    press(page, "Stop")

    expect(page.get_by_role("table")).to_contain_text("user-requested")
    until(lambda: server.call("GET", "/units/dev")["state"] == "ended")


def test_the_cookie_is_guarded_and_a_viewer_can_press_no_button(laptop, serve, page):
    server = serve(laptop)
    server.await_end(server.submit(laptop.job(maki({"name": "a", "run": "false"})), id="job"))
    token = server.new_token("eve", "viewer")
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, server, "/jobs/job", token)

    expect(state_of(page)).to_have_text("failed")
    enabled = page.locator("main").get_by_role("button", disabled=False)
    expect(enabled.filter(has_not_text="Copy")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], token in cookie["value"]) == (
        True,
        "Strict",
        False,
    )

    def status(method, path, value=cookie["value"], **headers):
        given = {
            "Cookie": f"{cookie['name']}={value}",
            **{k.replace("_", "-"): v for k, v in headers.items()},
        }
        found = urllib3.request(method, f"{server.url}/api/v1{path}", headers=given)
        return found.status, found.json().get("message", "")[:8]

    assert status("GET", "/me") == (200, "")
    assert status("GET", "/me", Sec_Fetch_Site="same-site") == (403, "a cookie")
    assert status("POST", "/jobs/job/resume") == (403, "a cookie")
    assert status("POST", "/jobs/job/resume", Leader_Page="1") == (403, "the toke")
    assert status("GET", "/me", value="9" + cookie["value"])[0] == 401
    assert (
        "default-src 'none'"
        in urllib3.request("GET", server.url).headers["Content-Security-Policy"]
    )
    server.call("DELETE", "/tokens/eve")
    expect(page.get_by_label("Token")).to_be_visible()


def test_ui_opens_this_machines_history_and_takes_over_no_job(laptop, page, gate):
    left = laptop.start_job(
        maki({"name": "a", "run": gate.wait("a")}, {"name": "b", "needs": [], "approval": "Sure?"})
    )
    gate.await_arrival("a")
    left.kill()
    opener = (
        repos.write(laptop.folder, {"opener": f'#!/bin/sh\necho "$1" > {laptop.folder}/opened\n'})
        / "opener"
    )
    opener.chmod(0o755)
    ui = laptop.start("ui", env={"BROWSER": str(opener)})
    link = until(lambda: (file := laptop.folder / "opened").exists() and file.read_text().strip())

    page.goto(link)
    page.get_by_role("row").get_by_role("link", name="job", exact=True).click()
    expect(page.get_by_text("It has no leader")).to_be_visible()
    expect(page.get_by_text("An answer is kept")).to_be_visible()
    press(page, "Approve")
    gate.open("a")
    press(page, "Resume")

    expect(state_of(page)).to_have_text("complete")
    address, _, spent = link.partition("/#token=")
    printed = re.search("#token=(.*)", ui.printed)[1]
    asked = (
        urllib3.request("GET", f"{address}/api/v1/me", headers={"Authorization": f"Bearer {each}"})
        for each in (spent, printed)
    )
    assert [each.status for each in asked] == [401, 200]
    ui.process.terminate()
    ui.finish()
