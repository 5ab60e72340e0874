"""What a resume and the cache keep inside groups and loops."""

import pytest

from leader.app.views.rerun import rerun_json, rerun_text
from leader.core.model.effects import CacheLookup
from leader.core.model.facts import CancelRequested
from leader.core.model.state import ActionResult, Archive
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import RerunOptions
from tests.support.jobs import compiled
from tests.support.story import Story

TABLES = """
    params: {day: monday}
    flow:
      - name: each
        for-each: [a, b, c]
        flow:
          - {name: extract, inputs: []}
          - {name: load, run: load}
        finally: [{name: tidy, inputs: []}]
        outputs: {n: "1"}
      - {name: report, inputs: []}
"""


def rerun(story, definition=TABLES, start_from=(), files=None, **params):
    """Resumes with this definition, and returns what then runs."""
    options = RerunOptions(start_from=tuple(start_from))
    story.resume(plan_rerun(story.state, compiled(definition, files, **params), options))
    ran = story.run_all()
    assert story.state.job.state == "complete"
    return sorted(ran)


def in_items(indexes, *steps):
    return [f"each[{index}]/{step}" for index in indexes for step in steps]


def ran_tables(*failing):
    story = Story.of(TABLES)
    story.run_all(failing=failing)
    return story


def test_a_plain_resume_reruns_only_what_failed():
    story = ran_tables("each[1]/load")
    story.resume()

    assert story.run_all() == ["each[1]/load", "each[1]/tidy", "report"]


def test_new_code_reruns_only_the_changed_step_of_the_failed_items():
    story, mended = ran_tables("each[1]/load"), TABLES.replace("run: load", "run: mended")
    rerun_plan = plan_rerun(story.state, compiled(mended))

    assert rerun_text(story.state, rerun_plan).splitlines()[1:] == [
        "keeps: no whole step, but the other finished work within those below",
        "reruns: each (1 of its 3 instances)",
        "reruns: report (canceled before)",
        "reruns: each[1]/load (its definition changed)",
        "reruns: each[1]/tidy (`finally` runs each time)",
        "finished work that runs again: 1 action (each instance counts as one)",
        "keeps 2 results of each/load from the old code, in items or rounds that are complete "
        "(--from each/load reruns them)",
    ]
    assert rerun_json(story.state, rerun_plan)["outdated"] == [{"name": "each/load", "count": 2}]
    assert rerun(story, mended) == ["each[1]/load", "each[1]/tidy", "report"]
    assert "mended" in " ".join(story.gos["each[1]/load"].spec.argv)


def test_with_no_failed_item_new_code_reruns_the_step_in_all():
    ran = rerun(ran_tables(), TABLES.replace("run: load", "run: mended"))

    assert ran == [*in_items(range(3), "load", "tidy"), "report"]


def test_a_changed_parameter_reaches_the_complete_items_too():
    ran = rerun(ran_tables("each[1]/load"), day="tuesday")

    assert ran == [*in_items(range(3), "load", "tidy"), "report"]


@pytest.mark.parametrize(
    ("name", "ran"),
    [
        ("each/load", in_items(range(3), "load", "tidy")),
        ("each[2]/load", in_items([2], "load", "tidy")),
        ("each[2]", in_items([2], "extract", "load", "tidy")),
    ],
)
def test_from_takes_a_step_an_item_or_one_action(name, ran):
    assert rerun(ran_tables(), start_from=[name]) == [*ran, "report"]


def test_a_new_step_runs_in_every_item_and_a_removed_one_goes():
    story = ran_tables()
    longer = TABLES.replace("run: load}", "run: load}\n          - {name: check}")

    assert rerun(story, longer) == [*in_items(range(3), "check", "tidy"), "report"]
    assert rerun(story) == []
    assert "each[0]/check" not in story.state.actions


def test_new_outputs_rerun_no_action_of_the_group():
    story = ran_tables()

    assert rerun(story, TABLES.replace('n: "1"', 'n: "2"')) == ["report"]
    assert story.state.actions["each[0]"].result.outputs == {"n": "2"}


def test_a_new_error_action_reopens_no_complete_item():
    story = ran_tables()

    assert rerun(story, TABLES.replace("run: load", "run: load, error: {name: alert}")) == []
    assert story.states["each[0]/alert"] == "skipped"


@pytest.mark.parametrize("body", ["run: fit", "flow: [{name: a, run: fit}]"])
@pytest.mark.parametrize(("failing", "rounds"), [(2, [2, 3]), (None, [0, 1, 2, 3])])
def test_new_code_keeps_the_rounds_before_one_that_failed(body, failing, rounds):
    loop = f"flow: [{{name: train, repeat: {{until: round == 3, max: 9}}, {body}}}]"
    suffix = "/a" if "flow" in body else ""
    story = Story.of(loop)
    story.run_all(failing={f"train[{failing}]{suffix}"})

    assert rerun(story, loop.replace("fit", "mended")) == [f"train[{n}]{suffix}" for n in rounds]


def test_new_code_with_new_outputs_reaches_the_complete_items():
    mended = TABLES.replace("run: load", "run: mended").replace('n: "1"', 'rows: "1"')

    assert rerun(ran_tables("each[1]/load"), mended) == [
        *in_items(range(3), "load", "tidy"),
        "report",
    ]


def test_a_new_condition_skips_the_failed_item_and_keeps_the_rest():
    story = ran_tables("each[1]/load")

    assert rerun(story, TABLES.replace("[a, b, c]", "[a, b, c]\n        when: item != 'b'")) == [
        "report"
    ]
    assert story.states["each[1]"] == "skipped"


def test_a_value_that_is_filled_in_at_the_start_reaches_the_complete_items():
    definition = TABLES.replace("run: load", 'inputs: [], image: "db:${{ params.day }}"')
    story = Story.of(definition)
    story.run_all(failing={"each[1]/load"})

    assert rerun(story, definition, day="tuesday") == [
        *in_items(range(3), "load", "tidy"),
        "report",
    ]


def test_a_parameters_new_type_reruns_what_reads_it():
    doubled = """
        params: {n: {default: "5", type: text}}
        flow: [{name: a, command: [a, "${{ params.n + params.n }}"]}]
    """
    story = Story.of(doubled)
    story.run_all()

    assert rerun(story, doubled.replace("text", "int")) == ["a"]
    assert story.gos["a"].spec.argv == ("a", "10")


def test_a_library_runs_again_if_a_value_in_a_late_default_changes():
    caller = """
        params: {stage: dev}
        flow:
          - {name: list, inputs: []}
          - {name: u, uses: lib, with: {t: "${{ actions.list.state }}", stage: "${{ params.stage }}"}}
    """
    files = {
        "lib/maki.yml": """
            params: {t: {help: x}, stage: x, target: "${{ params.stage }}.${{ params.t }}"}
            flow: [{name: w, inputs: [params.target], command: [w, "${{ params.target }}"]}]
        """
    }
    story = Story.of(caller, files)
    story.run_all()

    assert rerun(story, caller, files=files, stage="prod") == ["u/w"]
    assert story.gos["u/w"].spec.argv == ("w", "prod.complete")


def test_what_follows_a_group_runs_again_without_a_removed_steps_artifacts():
    definition = "flow: [{name: g, flow: [{name: a}, {name: b, artifacts: [x]}]}, {name: report}]"
    story = Story.of(definition)
    story.run_all(archive=Archive(name="a", size=1, digest="d", index=1))

    assert rerun(story, definition.replace(", {name: b, artifacts: [x]}", "")) == ["report"]


def test_from_goes_past_the_cache_in_items_that_had_not_opened():
    definition = (
        "flow: [{name: each, for-each: [a, b], parallelism: 1, flow: [{name: load, cache: true}]}]"
    )
    story = Story.of(definition)
    story.tell(CancelRequested(force=False))
    story.run_all()

    assert rerun(story, definition, ["each/load"]) == in_items(range(2), "load")
    assert not any(isinstance(each, CacheLookup) for each in story.effects)


CACHED = """
    flow:
      - {{name: first}}
      - name: each
        for-each: {items}
        flow:
          - {{name: extract}}
          - {{name: load, cache: true, inputs: [], run: {run}}}
"""


def key_of(index, *, items="[a, b]", first="1", extracted="1", run="x"):
    story = Story.of(CACHED.format(items=items, run=run))
    story.finish("first", result=ActionResult(outputs={"n": first}))
    effects = story.finish(f"each[{index}]/extract", result=ActionResult(outputs={"n": extracted}))
    (lookup,) = (each for each in effects if isinstance(each, CacheLookup))
    return lookup.key


def test_a_key_in_a_group_goes_by_the_item_and_by_all_that_is_upstream():
    assert key_of(0) == key_of(1, items="[b, a]")
    assert len({key_of(0), key_of(1), key_of(0, first="2"), key_of(0, extracted="2")}) == 4
    by_index = "echo $LEADER_INDEX"
    assert key_of(0, run=by_index) != key_of(1, items="[b, a]", run=by_index)


def test_each_round_has_a_key_of_its_own():
    story = Story.of("flow: [{name: a, cache: true, repeat: {until: round == 2, max: 3}}]")
    for index in range(3):
        story.answer_lookup(f"a[{index}]", ActionResult())

    assert len({each.key for each in story.effects if isinstance(each, CacheLookup)}) == 3
    assert story.states["a"] == "complete"
