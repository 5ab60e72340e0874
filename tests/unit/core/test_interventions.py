"""Retrying, stopping and marking one node while the rest of its job runs."""

import json

import pytest

from leader.app.views.rerun import rerun_text
from leader.core.model.facts import ContainerGone, InterventionRequested
from leader.core.model.state import ActionFilter, ActionResult, Intervention, Verb
from leader.core.policies.interventions import plan_intervention
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import Refusal, RerunOptions
from tests.support.story import Story
from tests.support.views import events_of

JOB = """
flow:
  - {name: long, run: long}
  - {name: a, run: a, needs: [], error: {name: alert, run: alert}}
  - {name: b, run: b, env: {ROWS: "${{ actions.a.outputs.get('rows', 'none') }}"}}
"""
TABLES = """
flow:
  - name: each
    for-each: [x, y, z]
    flow:
      - {name: extract, run: extract}
      - {name: load, run: load}
    finally:
      - {name: unlock, run: unlock}
  - {name: report, run: report}
"""


def asked(verb, **outputs):
    return Intervention(verb=Verb(verb), user="ada", time=0, outputs=outputs)


def ask(story, verb, name, **outputs):
    """Returns why the request was refused, or None."""
    job = story.state.job
    request = InterventionRequested(
        number=job.interventions + 1,
        generation=job.generation,
        action=name,
        intervention=asked(verb, **outputs),
    )
    story.tell(request, request)
    return job.refusals.get(request.number)


def start(story, name):
    story.start(container := story.state.attempts[name][-1].container)
    return container


def end_stopped(story, container):
    story.end(143, container, interrupted=True)
    story.tell(ContainerGone(container, "uid"))


def test_a_failed_action_is_retried_with_what_waited_for_it():
    story = Story.of(JOB)
    story.finish("a", 1)
    story.finish("alert")

    assert ask(story, "retry", "a") is None
    assert story.run_all() == ["long", "a", "b"]
    assert (story.state.job.state, story.action.intervention.user) == ("complete", "ada")


def test_a_running_attempt_ends_before_its_retry_starts_even_across_a_kill():
    story = Story.of(JOB)
    first = start(story, "a")
    ask(story, "retry", "a")
    story.resume()

    assert len(story.state.attempts["a"]) == 1
    end_stopped(story, first)
    assert sorted(story.run_all()) == ["a", "b", "long"]


def test_a_retry_cuts_a_backoff_short_and_gives_a_fresh_budget():
    story = Story.of("flow: [{name: a, run: a, attempts: 2, backoff: 1h}]")
    story.finish("a", 1)
    ask(story, "retry", "a")
    story.finish("a", 1)

    assert story.action.message == "retry 1 of 1 in 1h"


def test_a_stopped_action_fails_with_no_further_attempt():
    story = Story.of(JOB.replace("needs: []", "needs: [], attempts: 5"))
    container = start(story, "a")
    ask(story, "stop", "a")
    end_stopped(story, container)

    assert story.run_all() == ["long", "alert"]
    assert story.state.job.failure == "a: stopped by ada"


def test_a_stop_that_comes_too_late_leaves_the_success():
    story = Story.of(JOB)
    container = start(story, "a")
    ask(story, "stop", "a")
    story.end(0, container)

    assert (story.action.state, story.action.intervention) == ("complete", None)


@pytest.mark.parametrize("when", ["running", "failed"])
def test_followers_read_the_outputs_of_a_mark(when):
    story = Story.of(JOB)
    if when == "failed":
        story.finish("a", 1, result=ActionResult(outputs={"rows": "1", "kept": "yes"}))
        story.finish("alert")
    else:
        container = start(story, "a")
    ask(story, "mark-complete", "a", rows="7")
    if when == "running":
        end_stopped(story, container)

    assert story.run_all() == ["long", "b"]
    assert story.gos["b"].spec.env["ROWS"] == "7"
    assert ("kept" in story.action.result.outputs) == (when == "failed")


def test_a_pending_action_is_marked_when_its_turn_comes():
    story = Story.of(JOB)
    ask(story, "mark-complete", "b")

    assert story.states["b"] == "pending"
    assert story.run_all() == ["long", "a"]
    assert story.state.actions["b"].message == "marked complete by ada"


def test_nothing_changes_upstream_of_an_action_that_is_under_way():
    story = Story.of(JOB)
    story.finish("a")

    assert "b comes after a, and is under way" in ask(story, "retry", "a")
    story.finish("b")
    assert ask(story, "retry", "a") is None
    assert story.run_all() == ["long", "a"]
    assert story.state.actions["b"].stale == "based on an earlier result of a"


def test_retrying_a_running_fan_out_takes_up_only_what_has_failed_in_it():
    story = Story.of(TABLES)
    for name, code in (("extract", 0), ("load", 1), ("unlock", 0)):
        story.finish(f"each[0]/{name}", code)

    assert ask(story, "retry", "each") is None
    ran = story.run_all()
    assert [name for name in ran if "[0]" in name] == ["each[0]/load", "each[0]/unlock"]
    assert story.state.job.state == "complete"


def test_a_stopped_item_runs_its_finally_and_the_others_go_on():
    story = Story.of(TABLES)
    container = start(story, "each[1]/extract")
    ask(story, "stop", "each[1]")
    end_stopped(story, container)

    assert [name for name in story.run_all() if "[1]" in name] == ["each[1]/unlock"]
    assert [story.states[f"each[{n}]"] for n in range(3)] == ["complete", "failed", "complete"]


def test_in_an_ended_job_other_failures_stand():
    story = Story.of(TABLES)
    story.run_all(failing=["each[0]/load", "each[2]/load"])
    story.resume(plan_intervention(story.state, "each[0]/load", asked("retry")))

    assert story.run_all() == ["each[0]/load", "each[0]/unlock"]

    story.resume(plan_intervention(story.state, "each[2]", asked("mark-complete")))

    assert story.run_all() == ["report"]
    assert story.state.job.state == "complete"


@pytest.mark.parametrize(
    ("verb", "name", "words"),
    [
        ("retry", "b", "b comes after a, which is failed"),
        ("stop", "a", "a is failed already"),
        ("retry", "a", "alert comes after a, and is under way"),
        ("retry", "gone", "gone no longer exists"),
    ],
)
def test_a_refusal_changes_nothing(verb, name, words):
    story = Story.of(JOB)
    story.finish("a", 1)
    before = story.states

    assert words in ask(story, verb, name)
    assert story.states == before


LISTED = """
flow:
  - {name: list, run: list}
  - {name: load, for-each: "${{ actions.list.outputs.tables }}", run: load}
"""


def with_new_list(tables):
    """Returns a job whose fan-out has failed for `y`, and whose list was then made again."""
    story = Story.of(LISTED)
    story.run_all(failing=["load[1]"], outputs={"list": {"tables": '["x", "y"]'}})
    story.resume(plan_intervention(story.state, "list", asked("retry")))
    story.run_all(outputs={"list": {"tables": tables}})
    return story


@pytest.mark.parametrize("way", ["resume", "keep-complete", "retry"])
@pytest.mark.parametrize(
    ("tables", "ran"), [('["x", "y"]', ["load[1]"]), ('["z"]', ["load[0]"])], ids=["same", "new"]
)
def test_a_failed_fan_out_goes_on_with_its_items_only_if_its_list_is_the_same(way, tables, ran):
    story = with_new_list(tables)
    if way == "retry":
        story.resume(plan_intervention(story.state, "load", asked("retry")))
    else:
        options = RerunOptions(keep_complete=way == "keep-complete")
        story.resume(plan_rerun(story.state, story.state.plan, options))

    assert story.run_all() == ran
    instances = story.state.children_of(story.state.actions["load"])
    assert [json.loads(each.item) for each in instances] == json.loads(tables)


def test_an_item_of_a_list_that_has_changed_does_not_run_alone():
    state = with_new_list('["z"]').state

    with pytest.raises(Refusal, match="the list of load has changed"):
        plan_intervention(state, "load[1]", asked("retry"))
    with pytest.raises(Refusal, match="its list has changed"):
        plan_rerun(state, state.plan, RerunOptions(filter=ActionFilter(only=("load[1]",))))


def test_a_group_that_has_ended_does_not_start_over_for_a_mark_in_it():
    story = Story.of(
        "flow: [{name: g, attempts: 2, backoff: 0s, flow: "
        "[{name: a, run: a}, {name: b, run: b, needs: []}, {name: c, run: c, needs: []}]}]"
    )
    story.run_all(failing=["g/a", "g/b"])
    story.resume(plan_intervention(story.state, "g/a", asked("mark-complete")))

    assert story.run_all() == []
    assert [story.states[name] for name in ("g/a", "g/b")] == ["complete", "failed"]

    story.resume()

    assert story.run_all(failing=["g/b"]) == ["g/b", "g/a", "g/b", "g/c"]


def test_a_loop_that_is_marked_after_its_last_round_keeps_the_outputs_of_that():
    story = Story.of(
        "flow: [{name: a, run: a, repeat: {until: \"outputs.loss == '0'\", max: 2}},"
        " {name: b, run: b, env: {LOSS: '${{ actions.a.outputs.loss }}'}}]"
    )
    story.run_all(outputs={"a[0]": {"loss": "9"}, "a[1]": {"loss": "3"}})
    story.resume(plan_intervention(story.state, "a", asked("mark-complete")))

    assert story.run_all() == ["b"]
    assert (story.gos["b"].spec.env["LOSS"], story.action.children) == ("3", 2)


def test_an_intervention_is_an_event_of_its_own_and_no_warning():
    story = Story.of("flow: [{name: a, run: a}, {name: long, run: long, needs: []}]")
    story.finish("a", 1)
    ask(story, "retry", "a")

    told = [each for each in events_of(story) if each.kind in ("intervention", "warning")]
    assert [(e.kind, e.action, e.state, e.message) for e in told] == [
        ("intervention", "a", "retry", "retried by ada")
    ]


def test_the_preview_does_not_promise_what_another_failure_holds_up():
    story = Story.of(
        "flow: [{name: a, run: a}, {name: b, run: b}, {name: x, run: x, needs: []},"
        " {name: y, run: y, needs: [a, x]}, {name: z, run: z}]"
    )
    story.run_all(failing=["a", "x"])
    plan = plan_intervention(story.state, "a", asked("retry"))
    preview = rerun_text(story.state, plan).splitlines()
    story.resume(plan)

    assert story.run_all() == ["a", "b"]
    assert preview == [
        "retries: a",
        "then runs: b",
        "leaves failed: x",
        "still can't run: y, z (x has failed)",
    ]


@pytest.mark.parametrize(
    ("verb", "name", "preview", "runs"),
    [
        (
            "mark-complete",
            "each[1]/y",
            ["marks as complete: each[1]/y (b)", "then runs: each[1]/z", "keeps: first",
             "leaves failed: each[2]", "still can't run: last (each[2] has failed)"],
            ["each[1]/z"],
        ),
        (
            "retry",
            "each",
            ["retries: each", "reruns: each[1]/y, each[2]/y (failed before)",
             "then runs: each[1]/z, each[2]/z, last", "keeps: first"],
            ["each[1]/y", "each[1]/z", "each[2]/y", "each[2]/z", "last"],
        ),
    ],
)  # fmt: skip
def test_the_preview_names_just_what_runs_in_a_fan_out(verb, name, preview, runs):
    story = Story.of("""
        flow:
          - {name: first, run: first}
          - {name: each, for-each: [a, b, c], flow: [{name: y, run: y}, {name: z, run: z}]}
          - {name: last, run: last}
    """)
    story.run_all(failing=["each[1]/y", "each[2]/y"])
    plan = plan_intervention(story.state, name, asked(verb))

    assert rerun_text(story.state, plan).splitlines() == preview
    story.resume(plan)
    assert sorted(story.run_all()) == runs


def test_a_resume_does_not_reopen_a_fan_out_ahead_of_a_retry_before_it():
    story = Story.of(LISTED + "  - {name: long, run: long, needs: []}")
    story.finish("list", result=ActionResult(outputs={"tables": '["y"]'}))
    story.finish("load[0]", 1)
    ask(story, "retry", "list")
    start(story, "list")
    story.resume(plan_rerun(story.state, story.state.plan))

    assert sorted(story.live) == ["list", "long"]
    assert story.states["load"] == "pending"


def test_a_marked_group_has_the_outputs_that_can_be_worked_out():
    story = Story.of("""
        flow:
          - name: g
            flow: [{name: a, run: a}, {name: b, run: b}]
            outputs:
              lost: ${{ actions.b.outputs.n }}
              given: ${{ actions.b.outputs.n }}
              left: ${{ actions.a.outputs.n }}
    """)
    story.run_all(failing=["g/b"], outputs={"g/a": {"n": "1"}})
    story.resume(plan_intervention(story.state, "g", asked("mark-complete", given="2")))
    story.run_all()

    assert story.state.actions["g"].result.outputs == {"left": "1", "given": "2"}


def test_a_mark_lets_the_actions_run_that_were_skipped_with_it():
    story = Story.of(
        "flow: [{name: first, run: first}, {name: a, run: a, when: \"actions.first.outputs.n == '1'\"},"
        " {name: b, run: b, needs: [a]}, {name: c, run: c, needs: [b]}]"
    )
    assert story.run_all(outputs={"first": {"n": "0"}}) == ["first"]
    story.resume(plan_intervention(story.state, "a", asked("mark-complete")))

    assert story.run_all() == ["b", "c"]
