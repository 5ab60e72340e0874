"""A job knows the time zone of the schedule that started it."""

from tests.support import repos
from tests.support.user import maki

JOB = "nightly-20200101T170000Z"


def test_a_slots_job_has_its_schedules_zone(laptop, serve):
    show = {"name": "show", "command": ["echo", "${{ params.day }}", "${{ job.timezone }}"]}
    day = {"type": "date", "default": "${{ date(job.slot, tz=job.timezone) }}"}
    repos.commit(repo := laptop.folder / "repo", {"maki.yml": maki(show, params={"day": day})})
    server = serve(laptop)
    when = ("--cron", "0 2 * * *", "--timezone", "Asia/Tokyo")
    server("schedule", "add", "nightly", "--repo", repo, *when)

    server("schedule", "backfill", "nightly", "--from", "2020-01-02", "--to", "2020-01-02")

    assert server.await_end(JOB)["state"] == "complete"
    assert server("logs", JOB, "show").out == "2020-01-02 Asia/Tokyo\n"
    assert server("resume", JOB, "--reload", "--json").json["params"] == {"day": "2020-01-02"}


def test_yesterday_is_that_of_the_schedules_zone_also_across_summer_time(laptop, serve):
    yesterday = "${{ date(job.slot, days=-1, tz=job.timezone) }}"
    times = "${{ date(job.slot, '%H:%M%z', tz=job.timezone) }}"
    show = {"name": "show", "command": ["echo", "${{ params.day }}", yesterday, times]}
    fail_once = {"name": "once", "run": 'test "$LEADER_ATTEMPT" = 2 -o "$PARAM_DAY" != 2019-12-31'}
    day = {"type": "date", "default": yesterday}
    repos.commit(
        repo := laptop.folder / "repo", {"maki.yml": maki(fail_once, show, params={"day": day})}
    )
    server = serve(laptop)
    for name, zone, first, last in (
        ("tokyo", "Asia/Tokyo", "2020-01-01", "2020-01-01"),
        ("berlin", "Europe/Berlin", "2020-03-29", "2020-03-30"),
    ):
        server("schedule", "add", name, "--repo", repo, "--cron", "30 2 * * *", "--timezone", zone)
        server("schedule", "backfill", name, "--from", first, "--to", last)

    assert server.await_end("tokyo-20191231T173000Z")["state"] == "failed"
    server("resume", "tokyo-20191231T173000Z")

    for job, shown in {
        "tokyo-20191231T173000Z": "2019-12-31 2019-12-31 02:30+0900\n",
        "berlin-20200329T010000Z": "2020-03-28 2020-03-28 03:00+0200\n",
        "berlin-20200330T003000Z": "2020-03-29 2020-03-29 02:30+0200\n",
    }.items():
        assert server.await_end(job)["state"] == "complete"
        assert server("logs", job, "show").out == shown
