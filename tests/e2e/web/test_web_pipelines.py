"""The home page, a pipeline's page and the metrics show how pipelines stand."""

import re
from pathlib import Path

import urllib3
import yaml
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.pages import press, sign_in, state_of
from tests.support.repos import commit
from tests.support.user import maki
from tests.support.waiting import until

OK = {"name": "a", "run": "true"}
YEARLY = {"schedule": {"cron": "@yearly"}}
RULES = Path(__file__).parents[3] / "deploy/prometheus/alerts.yml"
LOAD = {"name": "load", "run": 'test "$LEADER_ITEM" != "$PARAM_BAD"'}
ETL = maki(
    OK,
    {"name": "each", "for-each": ["x", "y"], "flow": [LOAD]},
    on=YEARLY,
    params={"bad": "none", "note": "not ${{ params.bad }}"},
)


def add(server, name, repo, **fields):
    server.call("POST", "/pipelines", {"name": name, "repo": str(repo), "path": name, **fields})


def run(server, name, **params):
    job = server.call("POST", f"/pipelines/{name}/runs", {"params": params})
    return server.await_end(job["id"])["id"]


def test_a_pipeline_is_added_run_followed_and_removed_on_its_page(laptop, serve, page, tmp_path):
    files = {"etl/maki.yml": ETL, "report/maki.yml": maki(OK, on={"after": "etl"})}
    commit(repo := tmp_path / "repo", files)
    server = serve(laptop, "--poll-interval", "1s")
    sign_in(page, server)
    expect(page.get_by_text("No pipelines yet")).to_be_visible()
    press(page, "Add a pipeline…")
    for label, text in {
        "Name": "etl",
        "Repository": repo,
        "Folder": "etl",
        "Parameters": "x",
    }.items():
        page.get_by_label(label, exact=True).fill(str(text))
    press(page, "Add the pipeline")
    expect(page.get_by_text("is not KEY=VALUE")).to_be_visible()
    page.get_by_label("Parameters").fill("")
    press(page, "Add the pipeline")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    add(server, "report", repo)

    press(page, "Run…")
    page.get_by_label("bad", exact=True).fill("y")
    expect(page.get_by_label("note", exact=True)).to_have_value("not y")
    expect(page.get_by_text("It has 2 actions")).to_be_visible()
    press(page, "Run")
    expect(state_of(page)).to_have_text("failed")
    expect(page.locator(".started-by")).to_have_text("Started by a call from admin")
    page.locator(".crumbs").get_by_role("link", name="etl").click()
    press(page, "each for each")
    page.reload()
    page.locator("a.run").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(page.locator(".told")).to_contain_text(re.compile("each/load.*1 failed, 1 complete"))
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"\?action=each%5B1%5D%2Fload$"))

    page.go_back()
    press(page, "Backfill…")
    page.get_by_label("From").fill("2020-01-01")
    page.get_by_label("To", exact=True).fill("2020-01-01")
    page.get_by_label("Slots that have had a job").select_option("all")
    press(page, "Queue the jobs")
    expect(page.get_by_text("Queued 1 new job, and 0 to run again")).to_be_visible()
    press(page, "Close")
    expect(page.locator(".dot")).to_have_count(2)
    page.get_by_label("Is followed by").locator(".strip a.complete").click()
    page.locator(".started-by").get_by_role("link", name="etl", exact=True).click()
    commit(repo, {"etl/maki.yml": "flow:\n  - {name: a, rnu: x}\n"})
    expect(page.locator(".callout pre")).to_contain_text("maki.yml:2")
    press(page, "Pause")
    expect(state_of(page)).to_have_text("paused")
    press(page, "Remove…")
    press(page, "Remove")
    expect(page.get_by_role("row", name="report")).to_contain_text("No upstream")


def test_the_home_page_and_the_metrics_put_trouble_in_sight(laptop, serve, page, tmp_path):
    files = {
        "calm/maki.yml": maki(OK, on=YEARLY),
        "etl/maki.yml": ETL,
        "quiet/maki.yml": maki(OK, **{"expect-every": "1s"}),
    }
    commit(repo := tmp_path / "repo", files)
    server = serve(laptop)
    for name in ("calm", "etl", "quiet"):
        add(server, name, repo)
    server("schedule", "add", "typed", "--cron", "@yearly", "--repo", repo, "--path", "calm")
    day = server.call("GET", "/schedules/typed")["created"][:4] + "-01-01"
    server.call("POST", "/schedules/typed/backfill", {"from": day, "to": day})
    run(server, "calm")
    failed = run(server, "etl", bad="x")

    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, server)
    names = page.locator("tbody a.name")
    expect(names).to_have_text(["etl", "quiet", "calm", "typed"])
    expect(page.get_by_role("row", name="typed").locator(".strip a.complete")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="attention").click()
    expect(page.locator(".need b")).to_have_text(["Failed", "Late"])
    page.get_by_label("Search pipelines").fill("ETL")
    expect(names).to_have_text(["etl"])
    page.goto(f"{server.url}/?state=failed")
    expect(page).to_have_url(f"{server.url}/jobs?state=failed")
    press(page, "all")
    page.get_by_label("Pipeline", exact=True).fill("etl")
    expect(names).to_have_text([failed])

    until(lambda: server.metric('leader_pipeline_attention{kind="failed",pipeline="etl"'))
    until(lambda: server.metric('leader_pipeline_attention{kind="late",pipeline="quiet"'))
    until(lambda: server.metric('leader_pipeline_jobs_total{pipeline="etl",state="failed"') == 1)
    text = urllib3.request("GET", f"{server.url}/metrics").data.decode()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    calm = {s.name: s.value for s in samples if s.labels == {"pipeline": "calm", "team": ""}}
    usual = server.call("GET", "/pipelines/calm")["usual_seconds"]
    assert calm["leader_pipeline_job_seconds_sum"] == usual
    assert calm["leader_pipeline_usual_duration_seconds"] == usual
    rules = [
        rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    ]
    used = {name for rule in rules for name in re.findall(r"leader_\w+", rule["expr"])}
    assert used <= set(re.findall(r"# TYPE (\w+)", text))
