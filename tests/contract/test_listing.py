"""Lists of jobs on every store, against what reading all records gives."""

import random

import pytest

from leader.app.queries.jobs import JobQueries
from leader.app.queries.listing import Filter, Listing
from leader.app.queries.period import Period
from leader.core.model.state import State, Submission
from leader.errors import BadInput
from leader.runtime.persistence import journal
from tests.support.stored_jobs import add, record

pytestmark = pytest.mark.usefixtures("small_reads")

FILTERS = [
    Filter(),
    *(Filter(state=state) for state in State),
    Filter(name="etl"),
    Filter(user="ada"),
    Filter(user="x" * 2000),
    Filter(schedule="nightly"),
    Filter(pipeline="nightly"),
    Filter(pipeline="etl"),
    Filter(search=" REP "),
    Filter(search="job-1"),
    Filter(search="absent"),
    Filter(period=Period(since=3000.0)),
    Filter(period=Period(until=3000.0)),
    Filter(state=State.RUNNING, user="ada", period=Period(1000.0, 8000.0)),
]


@pytest.fixture
def jobs(store):
    rng = random.Random(0)
    for n in range(60):
        add(
            store,
            f"job-{n}",
            1000.0 * rng.randrange(10),
            state=rng.choice(list(State)),
            name=rng.choice(["etl", "Report"]),
            user=rng.choice(["ada", "bob", "x" * 2000]),
            submission=rng.choice([None, Submission(), Submission(schedule="nightly")]),
        )
    jobs = map(journal.decode_job, store.headers([f"job-{n}" for n in range(60)]))
    return sorted(jobs, key=lambda job: (job.created, job.id), reverse=True)


def matching(jobs, wanted):
    text = (wanted.search or "").strip().lower()
    return [
        job.id
        for job in jobs
        if wanted.state in (None, job.state)
        and wanted.name in (None, job.name)
        and wanted.user in (None, job.user)
        and wanted.schedule in (None, job.submission and job.submission.schedule)
        and (
            not wanted.pipeline
            or wanted.pipeline in (job.name, job.submission and job.submission.schedule)
        )
        and (text in job.id or text in job.name.lower())
        and wanted.period.includes(job.created)
    ]


def ids(page):
    return [job["id"] for job in page["jobs"]]


@pytest.mark.parametrize("limit", [4, 100])
def test_pages_hold_exactly_the_wanted_jobs_in_order(store, jobs, limit):
    for wanted in FILTERS:
        found = ids(page := Listing(store).page(wanted, limit, None))
        while page["next"]:
            assert len(page["jobs"]) == limit
            found += ids(page := Listing(store).page(wanted, limit, page["next"]))

        assert found == matching(jobs, wanted), wanted


def test_a_list_without_a_server_has_the_same_jobs(store, jobs):
    queries = JobQueries(None, lambda: store, pytest.fail)

    for wanted in FILTERS:
        assert [job["id"] for job in queries.listed(wanted)] == matching(jobs, wanted), wanted


def test_a_page_reads_only_the_records_that_it_shows(store, jobs, monkeypatch):
    read, headers = [], store.headers
    monkeypatch.setattr(store, "headers", lambda ids: (read.extend(ids), headers(ids))[1])

    assert ids(Listing(store).page(Filter(), 5, None)) == read == [job.id for job in jobs[:5]]


def test_a_damaged_record_is_named_and_hides_no_other(store, earlier):
    for n in range(4):
        add(store, f"job-{n}", float(n))
    earlier.overwrite("job-2", b"damaged")

    for _ in range(2):
        page = Listing(store).page(Filter(), 2, None)
        assert ids(page) == ["job-3", "job-1"]
        assert [each["id"] for each in page["unreadable"]] == ["job-2"]
        rest = Listing(store).page(Filter(), 2, page["next"])
        assert (ids(rest), rest["unreadable"], rest["next"]) == (["job-0"], [], None)


def test_a_job_that_an_earlier_release_has_loaded_is_found_by_its_name(store, earlier):
    add(store, "job", 1.0, state=State.QUEUED, submission=Submission())
    earlier.overwrite("job", record("job", 1.0, name="etl"))

    assert ids(Listing(store).page(Filter(name="etl"), 10, None)) == ["job"]
    assert [each["name"] for each in Listing(store).pipelines(5, 5)] == ["etl"]


def test_a_cursor_that_is_no_position_is_refused(store):
    with pytest.raises(BadInput, match="the cursor is not"):
        Listing(store).page(Filter(), 10, "junk")
