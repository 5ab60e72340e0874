"""What a list of jobs and a job's page say of it, and the period that limits a list."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from leader.app.queries.logs import to_follow
from leader.app.queries.period import read_period
from leader.app.views.jobs import job_json, status_json
from leader.core.analysis.timeline import Timeline
from leader.core.model.facts import ApprovalDecided
from leader.core.model.plan import Approval
from leader.core.model.state import ApprovalDecision
from leader.core.policies.rerun import plan_rerun
from leader.errors import BadInput
from leader.runtime.persistence.pending_signals import PendingSignals
from tests.support.jobs import spec
from tests.support.story import Story

YES, NO = (ApprovalDecision(approved=approved, user="ada", time=0) for approved in (True, False))


def asking(name="a"):
    return spec(name, argv=(), approval=Approval(question="Sure?", timeout=None))


def listed(story):
    return job_json(story.state.job, None)


def test_a_failed_job_names_the_first_failure_with_its_item_until_it_is_resumed():
    story = Story(spec("a", for_each=["x", "y", "z"]), spec("b", allow_failure=True))
    story.run_all(failing=("a[1]", "b"))
    assert listed(story)["failure"] == "a[1] (y): exit code 1"

    story.resume()
    assert listed(story)["failure"] == ""
    story.run_all()
    assert (listed(story)["state"], listed(story)["failure"]) == ("complete", "")


def test_a_job_names_the_actions_that_wait_for_an_approval_also_under_a_new_leader():
    story = Story(asking("a"), asking("b"))
    assert listed(story)["awaiting_approval"] == ["a", "b"]

    story.tell(ApprovalDecided(story.questions[0], YES))
    assert listed(story)["awaiting_approval"] == ["b"]
    story.resume()
    assert listed(story)["awaiting_approval"] == ["b"]


def test_a_stored_answer_and_cancel_show_before_a_leader_reads_them_and_change_no_state():
    story = Story(asking())
    before = status_json(story.state, None)

    unread = PendingSignals(cancel=True, answers={story.questions[0]: NO})
    shown = status_json(unread.shown_in(story.state), None)

    assert (shown["canceling"], shown["awaiting_approval"]) == (True, [])
    assert shown["actions"][0]["approval"]["approved"] is False
    assert shown["actions"][0]["message"].startswith("rejected by ada; this takes effect")
    assert status_json(story.state, None) == before


def test_the_wait_for_an_approval_that_is_asked_again_counts_from_then():
    story = Story(asking())
    story.wait(10)
    story.tell(ApprovalDecided(*story.questions, NO))
    story.run_all()
    story.wait(3600)

    story.resume()

    assert Timeline(story.state).spans(story.action) == [("waiting", 3610, None)]


def test_the_wait_of_an_action_that_runs_again_leaves_out_the_time_before_the_resume():
    story = Story(spec("a"))
    story.wait(10)
    story.run_all(failing=("a",))
    story.wait(3600)

    story.resume(plan_rerun(story.state, story.state.plan))

    assert Timeline(story.state).spans(story.action)[-1] == ("waiting", 3610, None)


@pytest.mark.parametrize(
    ("items", "followed"), [(None, ["a"]), ([1], ["a", "a[0]"])], ids=["plain", "fan-out"]
)
def test_following_an_action_leaves_out_those_with_a_similar_name(items, followed):
    story = Story(spec("a", for_each=items), spec("a[x]"), spec("a[x][0]"))

    wanted = to_follow(story.state, "a", None)

    assert [name for name in ("a", "a[0]", "a[x]", "a[x][0]") if wanted(name, 1)] == followed


@pytest.mark.parametrize(
    ("moment", "included"),
    [
        ("2026-03-28T23:59:59+01:00", False),
        ("2026-03-29T00:00:00+01:00", True),
        ("2026-03-29T23:59:59.9+02:00", True),
        ("2026-03-30T00:00:00+02:00", False),
    ],
)
def test_a_date_stands_for_its_whole_day_in_the_zone_also_as_the_clocks_change(moment, included):
    period = read_period("2026-03-29", " 2026-03-29 ", ZoneInfo("Europe/Berlin"))

    assert period.includes(datetime.fromisoformat(moment).timestamp()) is included


@pytest.mark.parametrize(
    ("since", "until", "complaint"),
    [
        ("last week", None, "`since` is 'last week': write a date"),
        (None, "2026-02-30", "`until` is '2026-02-30'"),
        (None, "9999-12-31", "`until` is '9999-12-31'"),
        ("2026-02-02", "2026-02-01", "must be later than"),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(since, until, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_period(since, until)
