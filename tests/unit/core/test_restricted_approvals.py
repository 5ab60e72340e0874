"""Approvals with `approvers` or `self: false`, and the ways round them."""

import re

import pytest
from msgspec import structs

from leader.core.model.facts import ApprovalDecided
from leader.core.model.plan import Approval, Approvers
from leader.core.model.state import (
    ActionFilter,
    ApprovalDecision,
    Intervention,
    State,
    Submission,
    Trigger,
    TriggerKind,
    Verb,
)
from leader.core.policies.interventions import plan_intervention
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import Refusal, RerunOptions
from leader.core.policies.restricted_approvals import starters_of
from leader.errors import BadInput
from tests.support.jobs import compiled
from tests.support.story import Story

RULE = "{question: Go, approvers: [leads, ada], self: false}"
JOB = """
params: {who: leads}
flow:
  - {name: build, run: x}
  - {name: ask, approval: RULE}
  - {name: ship, run: x}
"""
GROUPED = f"""
flow:
  - {{name: build, run: x}}
  - name: each
    for-each: [eu]
    flow: [{{name: ask, approval: {RULE}}}, {{name: ship, run: x}}]
"""


def job(rule=RULE):
    return JOB.replace("RULE", rule)


def answer(story, approved=True, comment=""):
    decision = ApprovalDecision(approved=approved, user="ada", time=60, comment=comment)
    story.tell(ApprovalDecided(story.questions[0], decision))


def asked(definition=None):
    story = Story.of(definition or job())
    story.finish("build")
    return story


def by_bo(verb):
    return Intervention(verb=verb, user="bo", time=0)


def test_the_keys_are_read_and_the_timeout_holds_beside_a_command():
    rule = (
        "{question: Go, approvers: '${{ params.who }}', self: no, timeout: 4h}, run: x, timeout: 1"
    )
    approvers = Approvers(names=("leads",), allows_self=False)
    assert compiled(job(rule)).specs[1].approval == Approval(
        question="Go", timeout=14400, approvers=approvers
    )


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{approvers: a}", "needs a `question`"),
        ("{question: Go, approvers: []}", "must name 1 to"),
        ("{question: Go, approvers: }", "name someone"),
        ("{question: Go, approver: a}", "approvers"),
        ("Go, env: {A: '${{ actions.build.approval.by }}'}, run: x", "has no `approval`"),
        ("Go, error: {name: e, command: [x, '${{ actions.ask.approval.who }}']}", "no 'who'"),
    ],
)
def test_a_mistake_names_its_cause(rule, cause):
    with pytest.raises(BadInput, match=re.escape(cause)):
        compiled(job(rule))


@pytest.mark.parametrize(
    ("is_answered", "seen"),
    [(True, "false|ada|1970-01-01T00:01:00Z|not\ntoday"), (False, "false|||")],
)
def test_an_error_action_reads_the_rejection_or_that_there_was_none(is_answered, seen):
    parts = ("approved", "by", "at", "comment")
    text = "|".join(f"${{{{ actions.ask.approval.{part} }}}}" for part in parts)
    story = asked(job(f"{{question: Go, timeout: 9}}, error: {{name: e, command: [x, '{text}']}}"))
    if is_answered:
        answer(story, False, "not\ntoday")
        assert story.state.actions["ask"].message == "rejected by ada: not today"
    story.wait(10)
    story.finish("e")
    assert seen in story.gos["e"].spec.argv


@pytest.mark.parametrize("is_rejected", [False, True])
@pytest.mark.parametrize("name", ["each", "each[0]", "each[0]/ask"])
def test_it_can_be_neither_marked_nor_skipped(name, is_rejected):
    story = asked(GROUPED)
    if is_rejected:
        answer(story, False)
        story.run_all()
    skip = RerunOptions(filter=ActionFilter(skip=(name,), skipped_by=by_bo(Verb.SKIP)))
    with pytest.raises(Refusal, match="only an approval lets the job pass"):
        plan_intervention(story.state, name, by_bo(Verb.MARK_COMPLETE))
    with pytest.raises(Refusal, match="only an approval lets the job pass"):
        plan_rerun(story.state, story.state.plan, skip)


def test_a_group_that_has_not_asked_yet_can_not_be_marked():
    with pytest.raises(Refusal, match="each/ask has `approvers`"):
        plan_intervention(Story.of(GROUPED).state, "each", by_bo(Verb.MARK_COMPLETE))


def test_a_command_that_failed_after_its_approval_can_be_marked_and_keeps_the_answer():
    story = asked(job(f"{RULE}, run: x"))
    answer(story)
    story.run_all(failing=["ask"])
    story.resume(plan_intervention(story.state, "ask", by_bo(Verb.MARK_COMPLETE)))
    assert (story.live, story.state.actions["ask"].answer.user) == (["ship"], "ada")
    assert starters_of(story.state.job) == {story.state.job.user, "bo"}


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (job("Go"), "lets others answer ask"),
        (job("{question: Go, approvers: [leads, bo], self: false}"), "lets others answer"),
        (job("{question: Go, approvers: [leads]}"), "lets others answer"),
        (job().replace("ask", "other"), "removes the approval of ask"),
        (job(f"{RULE}, when: 'false'"), "changes `when`"),
        (job(f"{RULE}, allow-failure: true"), "changes `when` or `allow-failure`"),
        (job().replace("ship,", "ship, needs: [],"), "lets ship run without ask"),
    ],
)
def test_a_resume_can_not_loosen_it(changed, cause):
    with pytest.raises(Refusal, match=cause):
        plan_rerun(asked().state, compiled(changed), RerunOptions(user="bo"))


@pytest.mark.parametrize("keep_complete", [False, True])
def test_new_code_after_it_is_asked_about_again_and_its_author_has_started_the_job(keep_complete):
    story = asked()
    answer(story)
    story.run_all(failing=["ship"])
    assert plan_rerun(story.state, story.state.plan, RerunOptions(user="cy")).changed_by == ""
    plan = compiled(job().replace("ship, run: x", "ship, run: other"))
    alone = RerunOptions(filter=ActionFilter(only=("ship",)), user="bo")
    with pytest.raises(Refusal, match="must be asked again"):
        plan_rerun(story.state, plan, alone)

    story.resume(
        plan_rerun(story.state, plan, RerunOptions(keep_complete=keep_complete, user="bo"))
    )

    assert list(story.states.values()) == [State.COMPLETE, State.WAITING, State.PENDING]
    assert "bo" in starters_of(story.state.job)


def test_only_a_call_starts_a_pipelines_job_and_its_owner_starts_a_schedules():
    def starters(**submission):
        base = structs.replace(asked().state.job, user="owner")
        return starters_of(structs.replace(base, submission=Submission(**submission)))

    assert starters(schedule="s") == {"owner"}
    assert starters(pipeline="p", trigger=Trigger(kind=TriggerKind.PUSH)) == set()
    assert starters(pipeline="p", trigger=Trigger(kind=TriggerKind.CALL, user="bo")) == {"bo"}


def test_many_questions_for_others_do_not_hide_the_one_for_a_group():
    story = Story.of(f"""
        flow:
          - {{name: each, for-each: {list(range(30))}, flow: [{{name: ask, approval: Go}}]}}
          - {{name: build, needs: [], run: x}}
          - {{name: last, approval: {RULE}}}
    """, parallelism=50)  # fmt: skip
    story.finish("build")
    ((approvers, (key,)),) = story.state.job.restricted_questions
    assert (approvers.names, story.state.job.open_questions[key]) == (("leads", "ada"), "last")


def test_a_kept_result_lets_nothing_pass_an_approval_that_is_asked_again():
    definition = f"{job()}  - {{name: last, run: x}}\n"
    story = asked(definition)
    answer(story)
    story.run_all(failing=["last"])
    plan = compiled(definition.replace("last, run: x", "last, run: other"))

    story.resume(plan_rerun(story.state, plan, RerunOptions(keep_complete=True, user="bo")))
    assert (story.states["ship"], story.live) == (State.COMPLETE, [])
    answer(story, False)

    assert story.run_all() == []
