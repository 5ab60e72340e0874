"""`--only`, `--skip`, `--keep-complete`, `--until` and `--no-cache`."""

import pytest

from leader.app.views.explain import state_counts
from leader.app.views.rerun import rerun_text
from leader.core.model.effects import CacheLookup, CacheStore, CleanUp
from leader.core.model.state import ActionFilter, Intervention, Verb
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import Refusal, RerunOptions
from tests.support.jobs import compiled
from tests.support.story import Story

CHAIN = """
flow:
  - {name: a, run: a}
  - {name: b, run: b}
  - {name: c, run: c}
  - {name: side, run: side, needs: []}
finally:
  - {name: tidy, run: tidy}
"""
SWEEP = """
flow:
  - {name: fit, for-each: [x, y, z], run: fit}
  - {name: best, run: best}
"""
TABLES = """
flow:
  - name: each
    for-each: [x, y]
    flow:
      - {name: extract, run: extract}
      - {name: load, run: load}
    outputs: {rows: "${{ actions.load.outputs.rows }}"}
  - {name: report, run: report}
outputs: {rows: "${{ actions.each.outputs.rows }}"}
"""
ROWS = {f"each[{index}]/load": {"rows": "1"} for index in (0, 1)}


def ended(definition, **results):
    story = Story.of(definition)
    story.run_all(**results)
    return story


def resume(story, definition=None, *, keep_complete=False, start_from=(), **flags):
    """Returns the preview."""
    if "skip" in flags:
        flags["skipped_by"] = Intervention(verb=Verb.SKIP, user="ada", time=0)
    options = RerunOptions(
        start_from=start_from, keep_complete=keep_complete, filter=ActionFilter(**flags)
    )
    plan = compiled(definition) if definition else story.state.plan
    preview = rerun_text(story.state, rerun_plan := plan_rerun(story.state, plan, options))
    story.resume(rerun_plan)
    return preview.splitlines()


def stale(story):
    return [node.name for node in story.state.in_order() if node.stale]


def test_only_reruns_one_action_and_marks_all_after_it_until_they_run_again():
    story = ended(CHAIN)

    assert "keeps as stale: b, c (based on an earlier result of a)" in resume(story, only=("a",))
    assert story.run_all() == ["a", "tidy"]
    assert (story.state.job.state, story.state.job.partial) == ("complete", False)
    assert stale(story) == ["b", "c"]

    resume(story, start_from=("c",))

    assert story.run_all() == ["c", "tidy"]
    assert stale(story) == ["b"]


def test_only_leaves_what_never_ran_for_a_plain_resume():
    story = ended(CHAIN, failing=["b"])

    assert "leaves for a later resume: c" in resume(story, only=("b",))
    assert story.run_all() == ["b", "tidy"]
    assert (story.state.job.state, story.state.job.partial) == ("complete", True)
    assert state_counts(story.state.children_of(None)).endswith(" complete, 1 postponed")

    resume(story)

    assert story.run_all() == ["c", "tidy"]
    assert story.state.job.is_finished


def test_the_preview_of_only_names_the_instance_and_what_stays_failed():
    flow = "flow: [{name: fit, run: fit, for-each: [a, b, c]}, {name: best, run: best}]"
    story = ended(flow, failing=["fit[1]", "fit[2]"])

    assert resume(story, only=("fit[1]",)) == [
        "reruns: fit[1] (--only names it)",
        "leaves failed: fit[2]",
        "leaves for a later resume: best",
    ]
    assert story.run_all() == ["fit[1]"]


@pytest.mark.parametrize(
    ("skip", "reruns"),
    [(("fit[1]",), ["reruns: fit (1 of its 3 instances)"]), (("fit[1]", "fit[2]"), [])],
)
def test_the_preview_does_not_count_a_skipped_instance_as_a_rerun(skip, reruns):
    flow = "flow: [{name: fit, run: fit, for-each: [a, b, c]}, {name: best, run: best}]"
    story = ended(flow, failing=["fit[1]", "fit[2]"])

    assert [line for line in resume(story, skip=skip) if line.startswith("reruns: fit")] == reruns
    assert story.run_all() == ["fit[2]"] * len(reruns) + ["best"]


def test_only_hides_no_other_failure():
    story = ended(CHAIN, failing=["b", "side"])
    resume(story, only=("b",))

    assert story.run_all() == ["b", "tidy"]
    assert (story.state.job.state, story.states["side"]) == ("failed", "failed")


def test_an_action_waits_for_one_that_runs_again_beyond_a_kept_result():
    story = ended(CHAIN)
    resume(story, only=("a", "c"))

    assert story.live == ["a"]
    story.resume()
    assert story.live == ["a"]
    assert story.run_all(failing=["a"]) == ["a", "tidy"]
    assert story.state.actions["c"].message == "a failed"


def test_only_takes_one_step_of_one_item_with_new_code():
    story = ended(TABLES, outputs=ROWS)
    resume(story, TABLES.replace("run: extract", "run: mended"), only=("each[1]/extract",))

    assert story.run_all() == ["each[1]/extract"]
    assert stale(story) == ["each[0]/extract", "each[0]/load", "each[1]/load", "report"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"only": ("c",)}, "c comes after b, which has failed"),
        ({"only": ("a",), "start_from": ("b",)}, "--only can't go with"),
        ({"skip": ("a",)}, "a is complete, and would not run again"),
    ],
)
def test_a_flag_that_could_have_no_effect_is_refused(flags, words):
    with pytest.raises(Refusal, match=words):
        resume(ended(CHAIN, failing=["b"]), **flags)


def test_skip_lets_even_a_follower_that_names_it_run():
    story = ended(CHAIN.replace("run: c", "run: c, needs: [b]"), failing=["b"])

    assert "skips: b" in resume(story, skip=("b",))
    assert story.run_all() == ["c", "tidy"]
    assert (story.state.actions["b"].message, story.state.job.state) == (
        "skipped by ada",
        "complete",
    )


def test_skipping_a_fan_out_keeps_its_complete_instances():
    story = ended(SWEEP, failing=["fit[1]"])
    resume(story, skip=("fit",))

    assert story.run_all() == ["best"]
    assert [story.states[f"fit[{n}]"] for n in range(3)] == ["complete", "skipped", "complete"]


def test_keep_complete_runs_a_fix_only_for_the_instances_that_failed():
    story = ended(SWEEP, failing=["fit[1]"])

    preview = resume(story, SWEEP.replace("run: fit", "run: mended"), keep_complete=True)

    assert "keeps as stale: 2 results of fit (its definition changed)" in preview
    assert story.run_all() == ["fit[1]", "best"]
    assert "mended" in repr(story.gos["fit[1]"].spec)
    assert stale(story) == ["fit[0]", "fit[2]"]


def test_keep_complete_runs_only_the_new_items_of_a_written_list():
    story = ended(SWEEP)
    resume(story, SWEEP.replace("[x, y, z]", "[x, q, z, w]"), keep_complete=True)

    assert story.run_all() == ["fit[1]", "fit[3]"]
    assert [story.gos[f"fit[{n}]"].variables["LEADER_ITEM"] for n in (1, 3)] == ["q", "w"]
    assert stale(story) == ["best"]

    resume(story, SWEEP.replace("[x, y, z]", "[x]"), keep_complete=True)
    story.resume()

    assert (story.run_all(), list(story.states)) == ([], ["fit", "fit[0]", "best"])


def until(definition, name):
    story = Story.of(definition, wanted=ActionFilter(until=(name,)))
    story.resume()
    return story


def test_until_runs_what_the_action_needs_and_finally_and_keeps_the_workspace():
    story = until(CHAIN, "b")

    assert story.run_all() == ["a", "b", "tidy"]
    assert (story.state.job.state, story.state.job.partial) == ("complete", True)
    assert CleanUp(complete=False) in story.effects

    resume(story)

    assert story.run_all() == ["c", "side", "tidy"]


def test_until_holds_through_a_failure_on_the_way():
    story = until(CHAIN, "b")
    story.run_all(failing=["a"])
    resume(story)

    assert story.run_all() == ["a", "b", "tidy"]


def test_until_a_step_in_a_group_works_out_no_outputs_before_their_time():
    story = until(TABLES, "each/extract")

    assert story.run_all() == ["each[0]/extract", "each[1]/extract"]
    assert (story.state.job.partial, story.state.job.outputs) == (True, {})

    resume(story)

    assert story.run_all(outputs=ROWS) == ["each[0]/load", "each[1]/load", "report"]
    assert story.state.job.outputs == {"rows": '["1", "1"]'}


def test_no_cache_reads_nothing_and_still_stores_the_result():
    story = Story.of("flow: [{name: a, run: a, cache: true}]", wanted=ActionFilter(no_cache=True))

    assert story.run_all() == ["a"]
    assert [type(e) for e in story.effects if isinstance(e, CacheLookup | CacheStore)] == [
        CacheStore
    ]
    assert story.action.cache_miss == "it was not looked up, as the job has --no-cache"
