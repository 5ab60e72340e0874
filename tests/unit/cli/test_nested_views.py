"""`status`, its JSON, the timeline and the graph, for jobs with groups, fan-outs and loops."""

import pytest

from leader.app.queries.selection import Selection
from leader.app.views.explain import failures, is_allowed_failure
from leader.app.views.jobs import status_json
from leader.cli.output import graph
from leader.cli.output.status import print_as_table
from leader.core.analysis.rightsizing import suggestions
from leader.core.analysis.timeline import Timeline
from leader.core.model.items import name_with_items
from leader.core.model.plan import Repeat, Resources
from leader.core.model.state import ActionResult, Usage
from leader.server.metrics import Metrics
from tests.support.jobs import new_job, spec
from tests.support.story import Story
from tests.support.views import events_of, group, printed, run_for

GIB = 2**30
LOSS = {"loss": "${{ actions.fit.outputs.loss }}"}


def status(state, name=None):
    selection = Selection(state, name) if name else None
    return printed(lambda stream: print_as_table(stream, state, selection))


def story_of(*specs, **keys):
    story = Story(*specs, **keys)
    story.now = story.state.job.started = 100
    return story


@pytest.fixture
def warehouse():
    story = story_of(
        *group("prep", "a", "b"),
        *group("each", "get", "load", for_each=["orders", "users"], needs=("prep",)),
    )
    for action, seconds in {"prep/a": 1, "prep/b": 2, "each[0]/get": 3, "each[0]/load": 4}.items():
        run_for(story, action, seconds)
    run_for(story, "each[1]/get", 5, 3)
    return story


def test_a_complete_group_is_one_row_and_a_fan_out_sets_items_against_steps(warehouse):
    assert status(warehouse.state) == [
        "ACTION  STATE  ATTEMPTS  TIME",
        "prep  complete  3s  2 complete",
        "each  failed  12s  1 of 2 failed; each[1]: get: exit code 3",
        "",
        "ITEM  get  load",
        "✓ each[0] (orders)  ✓ 3s  ✓ 4s",
        "✗ each[1] (users)  ✗ 5s  ⊘  get: exit code 3",
        "",
        "To look inside: leader status job 'each[1]'",
    ]


def test_a_group_an_item_or_a_step_of_all_items_can_be_opened(warehouse):
    assert status(warehouse.state, "prep")[2:] == [
        "prep/a  complete  1  1s",
        "prep/b  complete  1  2s",
    ]
    assert status(warehouse.state, "each[1]")[1:] == [
        "each[1]  failed  5s  users; get: exit code 3",
        "each[1]/get  failed  1  5s  exit code 3",
        "each[1]/load  canceled  each[1]/get failed",
    ]
    assert status(warehouse.state, "each/get")[1:] == [
        "each[1]/get  failed  1  5s  users; exit code 3",
        "each[0]/get  complete  1  3s  orders",
    ]


def test_a_large_table_has_the_failed_items_and_counts_the_rest():
    story = Story(*group("each", "get", "load", for_each=[f"t{n}" for n in range(150)]))
    story.run_all(failing=["each[140]/load"])

    assert status(story.state)[3:7] == [
        "ITEM  get  load",
        "✗ each[140] (t140)  ✓  ✗  load: exit code 1",
        "complete, of all 150  150  149",
        "failed, of all 150  1",
    ]
    opened = status(story.state, "each")
    assert [line.split()[1] for line in opened[4:6]] == ["each[140]", "each[0]"]
    assert (len(opened), opened[-2]) == (109, "And 50 more, which --json lists.")


def test_a_wide_table_keeps_the_step_that_failed():
    story = Story(*group("each", *(f"step-number-{n}" for n in range(30)), for_each=["a"]))
    story.run_all(failing=["each[0]/step-number-28"])

    heading, _, note = status(story.state)[3:6]

    assert heading.split()[-2:] == ["step-number-10", "step-number-28"]
    assert note == "There is no room for 18 more steps."


def test_a_loop_shows_its_last_rounds_and_is_itself_the_failure_at_its_max():
    story = Story(*group("train", "fit", outputs=LOSS, repeat=Repeat(until="false", max=12)))
    story.finish("train[0]/fit", result=ActionResult(outputs={"loss": "9"}))
    assert status(story.state)[1] == "train  running  2 rounds so far, of at most 12"

    story.run_all(outputs={f"train[{n}]/fit": {"loss": str(n)} for n in range(12)})

    assert status(story.state)[3:14] == [
        "ROUND  fit",
        *(f"✓ train[{n}]  ✓  loss={n}" for n in range(2, 12)),
    ]
    assert [node.name for node, _ in failures(story.state, story.state.in_order())] == ["train"]


def test_a_failure_is_allowed_if_a_group_around_it_may_fail():
    story = Story(*group("g", "a", allow_failure=True))
    story.run_all(failing=["g/a"])

    ((node, attempt),) = failures(story.state, story.state.in_order())

    assert (node.name, attempt.number, is_allowed_failure(story.state, node)) == ("g/a", 1, True)


@pytest.mark.parametrize(
    ("for_each", "name"),
    [
        ({"python": ["3.10"], "db": ["pg"]}, "a[0] (python=3.10, db=pg)"),
        ("""'[{"lr": 1.10, "shuffle": false}]'""", "a[0] (lr=1.10, shuffle=false)"),
        ([{"tables": ["a"]}], 'a[0] ({"tables": ["a"]})'),
        (["two\nlines"], "a[0] (two lines)"),
    ],
)
def test_a_node_and_its_events_are_named_by_the_item(for_each, name):
    story = Story(spec("a", for_each=for_each))

    assert name_with_items(story.state, story.state.actions["a[0]"]) == name
    story.finish("a[0]")
    assert {f"a[0] ({e.item})" for e in events_of(story) if e.action == "a[0]"} == {name}


def test_the_json_says_where_each_node_is():
    story = Story(*group("g", "a", for_each=["x"], repeat=Repeat(until="true", max=2)))
    story.run_all()
    usual = ("name", "state", "message", "outputs", "cached", "stale", "attempts")

    actions = status_json(story.state, None)["actions"]

    assert {a["name"]: {key: a[key] for key in a if key not in usual} for a in actions} == {
        "g": {"kind": "fan-out", "step": "g", "parent": None, "instances": 1},
        "g[0]": {"kind": "loop", "step": "g", "parent": "g", "rounds": 1, "instance_of": "g", "item": "x"},
        "g[0][0]": {"kind": "group", "step": "g", "parent": "g[0]", "item": "x", "round": 0},
        "g[0][0]/a": {"kind": "action", "step": "g/a", "parent": "g[0][0]", "item": "x", "round": 0},
    }  # fmt: skip


def test_the_critical_path_leads_through_groups_and_into_the_item_that_ended_last(warehouse):
    timeline, nodes = Timeline(warehouse.state), warehouse.state.actions

    assert timeline.critical_path() == [("prep/a", 1), ("prep/b", 2), ("each", 12)]
    assert timeline.critical_path(nodes["each"]) == [("each[1]/get", 12)]
    assert timeline.spans(nodes["each[0]/load"]) == [("running", 106, 110)]
    assert timeline.spans(nodes["each[1]"]) == [("waiting", 103, 110), ("running", 110, 115)]


def test_a_round_is_ready_when_the_one_before_has_ended():
    story = story_of(*group("train", "fit", repeat=Repeat(until="round == 1", max=2)))
    run_for(story, "train[0]/fit", 3)
    run_for(story, "train[1]/fit", 4)

    path = Timeline(story.state).critical_path(story.state.actions["train"])

    assert path == [("train[0]/fit", 3), ("train[1]/fit", 4)]


def test_a_size_is_suggested_for_a_step_once_all_its_items_have_run():
    story = Story(*group("each", "load", for_each=[1, 2], parallelism=1))

    def suggested_after(action, used):
        story.finish(action)
        attempt = story.state.attempts[action][-1]
        attempt.size = Resources(100, 16 * GIB)
        attempt.usage = Usage(memory=used, millicores=1, cpu_seconds=0)
        return suggestions(story.state, story.state.in_order())

    assert suggested_after("each[0]/load", GIB) == {}
    assert suggested_after("each[1]/load", GIB // 10) == {"each/load": "{memory: 1536Mi}"}


def test_the_gap_between_steps_is_measured_in_each_item_and_once_into_a_fan_out(warehouse):
    metrics = Metrics()

    metrics.observe(warehouse.state, events_of(warehouse))

    # They lead to prep/b, each[0]/get and each[0]/load.
    assert metrics.registry.get_sample_value("leader_handoff_seconds_count") == 3


def test_an_attempt_is_counted_although_its_node_is_dropped():
    story, metrics = Story(*group("g", "a", spec("parts", for_each=[1]), attempts=2)), Metrics()
    story.finish("g/a")
    story.finish("g/parts[0]", 1)
    story.tell()

    metrics.observe(story.state, events_of(story))

    assert metrics.registry.get_sample_value("leader_attempts_total", {"reason": "exit"}) == 2


@pytest.fixture
def plan():
    train = group("train", "fit", repeat=Repeat(until="done", max=3))
    each = group("each", "get", train, spec("tidy", in_finally=True), for_each={"a": [1, 2]})
    return new_job([*each, spec("end", needs=("each",))]).plan


def test_a_groups_steps_are_drawn_below_it(plan):
    assert list(graph.as_text(plan)) == [
        "job",
        "● each  (for each of 2 combinations of a)",
        "│   ● get",
        "│   ● train  (until done, at most 3 rounds)",
        "│       ● fit",
        "│   finally",
        "│   ● tidy",
        "● end",
    ]


def test_a_group_is_a_subgraph_in_mermaid_and_dot(plan):
    assert list(graph.as_mermaid(plan))[1:] == [
        '  subgraph a0 ["each, for each of 2 combinations of a"]',
        '    a1["get"]',
        '    subgraph a2 ["train, until done, at most 3 rounds"]',
        '      a3["fit"]',
        "    end",
        '    a4["tidy"]',
        "  end",
        '  a5["end"]',
        "  a1 --> a2",
        "  a2 -. finally .-> a4",
        "  a0 --> a5",
    ]
    assert list(graph.as_dot(plan))[-4:-1] == [
        '  "each/get" -> "each/train/fit" [lhead=cluster_2];',
        '  "each/train/fit" -> "each/tidy" [ltail=cluster_2, style=dashed, label="finally"];',
        '  "each/tidy" -> "end" [ltail=cluster_0];',
    ]
