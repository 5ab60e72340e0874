"""Each page says what it shows."""

import datetime
import re

import pytest
from playwright.sync_api import expect

from tests.support.pages import press, sign_in, state_of
from tests.support.user import maki

pytestmark = pytest.mark.xdist_group("browser")
CUT_OFF = """(text) => [...document.querySelectorAll("main *")]
  .filter((each) => !each.children.length && each.textContent.includes(text) && each.offsetParent)
  .map((each) => {
    const box = each.getBoundingClientRect(), clipped = each.closest(".clip") ?? each;
    return box.right > innerWidth || box.width < 8 || clipped.scrollWidth > clipped.clientWidth + 1;
  })"""


def test_a_search_finds_coloured_and_later_text_and_a_bar_is_one_line(laptop, serve, page, gate):
    server = serve(laptop)
    script = (
        r"printf 'no \033[31mrate\033[0m\n'; for n in $(seq 100); do printf '\r%s%%' $n; done; echo"
    )
    server.submit(
        laptop.job(maki({"name": "a", "run": f"{script}; {gate.wait('a')}; echo late"})), id="job"
    )
    gate.await_arrival("a")
    sign_in(page, server, "/jobs/job?action=a")
    expect(page.locator(".log")).to_contain_text("100%")
    expect(page.locator(".log")).not_to_contain_text("99%")

    page.get_by_role("searchbox").fill("no rate")
    page.keyboard.press("Enter")
    expect(page.get_by_text("1 line with “no rate”")).to_be_visible()
    page.get_by_role("searchbox").fill("late")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No line has “late” yet")).to_be_visible()
    gate.open("a")

    expect(page.get_by_text("1 line with “late”")).to_be_visible()


def test_an_answer_shows_although_the_job_has_no_leader(laptop, serve, page):
    leader = laptop.start_job(maki({"name": "a", "approval": "Go on?"}))
    laptop.await_reason("a", "Go on?")
    leader.kill()
    ui = laptop.start("ui", "--no-browser")
    ui.await_text("#token=")
    page.goto(re.search(r"http\S+", ui.printed)[0])
    expect(page.get_by_text("needs approval: a")).to_be_visible()
    page.get_by_role("row").get_by_role("link", name="job", exact=True).click()

    press(page, "Approve")

    expect(page.get_by_role("status").filter(has_text="was approved")).to_be_visible()
    laptop("resume", "job")
    ui.process.terminate()
    ui.finish()


def test_an_item_an_earlier_attempt_and_notes_are_named(laptop, serve, page):
    note = """echo '["info", "few rows"]' >> "$LEADER_NOTES" """
    actions = [
        {
            "name": "flaky",
            "run": f'{note}; test "$LEADER_ATTEMPT" = 2',
            "attempts": 2,
            "backoff": "0s",
        },
        {"name": "each", "for-each": ["Zürich", "Bern"], "run": 'test "$LEADER_ITEM" != Bern'},
    ]
    laptop.run(maki(*actions), expect=1)
    server = serve(laptop)
    sign_in(page, server, "/jobs/job")

    expect(page.get_by_text("each[1] (Bern) failed")).to_be_visible()
    page.goto(f"{server.url}/jobs/job?action=flaky&attempt=1")
    expect(page.get_by_text("This is attempt 1 of 2, which failed")).to_be_visible()
    expect(page.get_by_label("Notes")).to_contain_text("few rows")


def test_the_list_tells_more_and_keeps_its_filters_and_its_place(laptop, serve, page):
    server = serve(laptop, "--max-jobs", "2")
    bad = laptop.job(maki({"name": "load", "run": "exit 7"}, **{"job-name": "sales"}))
    good = laptop.job(maki({"name": "a", "run": "true"}, **{"job-name": "stock"}))
    for job_id in [server.submit(each) for each in (bad, *[good] * 14)]:
        server.await_end(job_id)
    page.set_viewport_size({"width": 1280, "height": 500})
    sign_in(page, server, "/jobs")
    failed = page.get_by_role("row").filter(has_text="load: exit")
    expect(failed.get_by_role("link", name="sales", exact=True)).to_be_visible()
    expect(failed.locator("time")).to_have_text(re.compile(r"\d:\d\d"))

    failed.locator("a.name").click()
    expect(state_of(page)).to_have_text("failed")
    page.go_back()
    expect(failed).to_be_in_viewport()

    page.get_by_label("Search jobs").fill("sales ")
    expect(page.get_by_role("row")).to_have_count(2)
    press(page, "failed")
    page.get_by_label("Latest results by name").get_by_role(
        "link", name="stock", exact=True
    ).click()
    expect(page.get_by_text("No job matches")).to_be_visible()
    press(page, "all")
    expect(page.get_by_role("row")).to_have_count(15)
    page.get_by_label("From").fill(str(datetime.date.today() + datetime.timedelta(days=2)))
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_skipped_job_is_told_from_a_canceled_one(laptop, serve, page, gate):
    server = serve(laptop)
    folder = laptop.job(
        maki({"name": "a", "run": gate.wait("a")}, concurrency={"limit": 1, "policy": "skip"})
    )
    server.submit(folder, id="first")
    gate.await_arrival("a")

    done = server("run", "--repo", folder, "--new-job-id", "second", "--json", expect=130)

    assert (done.json["state"], done.json["skipped"]) == ("canceled", True)
    assert "skipped" in server("list").out
    sign_in(page, server, "/jobs/second")
    expect(state_of(page)).to_have_text("skipped")
    assert server("cancel", "first", "--json").json["skipped"] is False


def test_nothing_is_cut_off_on_a_phone(laptop, serve, page):
    server, zone = serve(laptop), "America/Argentina/Buenos_Aires"
    folder = laptop.job(maki({"name": "a", "run": "true"}))
    server.await_end(server.submit(folder))
    server(
        "schedule", "add", "s", "--cron", "30 2 1 1,4,7,10 *", "--timezone", zone, "--repo", folder
    )
    server("unit", "start", "warm")
    server("unit", "stop", "warm")
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, server)
    expect(page.get_by_role("table")).to_be_visible()

    for path, text in [("/jobs", "canceled"), ("/schedules", "30 2 1"), ("/units", "stopped it")]:
        page.goto(server.url + path)
        expect(page.get_by_role("table")).to_be_visible()
        assert page.evaluate(CUT_OFF, text) == [False], text
    page.goto(f"{server.url}/schedules")
    expect(page.locator(".phone-only")).to_contain_text(zone)
