"""What a name stands for, in `status`, `logs` and `artifacts`."""

import pytest

from leader.app.access.approvers import without_server
from leader.app.jobs import approve
from leader.app.queries import artifacts, logs
from leader.app.queries.selection import Selection
from leader.core.model.node_names import parts_of
from leader.core.model.plan import Repeat
from leader.core.model.state import Archive
from leader.errors import BadInput, NotFound
from tests.support.jobs import new_job, spec
from tests.support.story import Story
from tests.support.views import events_of, group

TWICE = Repeat(until="round == 1", max=5)
ARCHIVE = Archive(name="a", size=1, digest="", index=0)


@pytest.fixture(scope="module")
def ended():
    parts = spec("parts", for_each=["x", "y"], artifacts=("f",))
    story = Story(
        *group("each", "get", parts, for_each=["orders", "users"]),
        *group("train", spec("fit", artifacts=("f",)), repeat=TWICE),
    )
    story.run_all(archive=ARCHIVE)
    return story.state


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("g[2][0]/a/b", [("g", (2, 0)), ("g/a/b", ())]),
        ("g/a[1]", [("g", ()), ("g/a[1]", ())]),
        ("g[2]/a[1][7]", [("g", (2,)), ("g/a[1]", (7,))]),
        ("g/other", [("g/other", ())]),
        ("g[1][2][3]", []),
        ("g[01]", []),
        ("g[0]/other", []),
        ("g[0]/", []),
        ("", []),
    ],
)
def test_a_name_is_read_although_steps_have_slashes_and_brackets(name, parts):
    members = ("a/b", spec("a[1]", for_each=[1]))
    state = new_job([*group("g", *members, for_each=[1], repeat=TWICE), spec("g/other")])

    assert [(each.name, indexes) for each, indexes in parts_of(state.steps, name)] == parts


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("each", ["each"]),
        ("each[1]/get", ["each[1]/get"]),
        ("each/get", ["each[0]/get", "each[1]/get"]),
        ("each/parts[1]", ["each[0]/parts[1]", "each[1]/parts[1]"]),
        ("train/fit", ["train[0]/fit", "train[1]/fit"]),
    ],
)
def test_an_index_that_is_left_out_stands_for_all(ended, name, nodes):
    selection = Selection(ended, name)

    assert [node.name for node in selection.nodes] == nodes
    assert list(filter(selection.includes, (each.name for each in ended.in_order()))) == [
        each.name for each in selection.with_descendants()
    ]


@pytest.mark.parametrize(
    ("name", "advice"), [("each/gt", "'each/get'"), ("each[2]", ""), ("each[0]/parts[2]", "")]
)
def test_a_wrong_name_is_refused(ended, name, advice):
    with pytest.raises(NotFound, match=f"job has no action .*{advice}"):
        Selection(ended, name)


def test_the_logs_of_an_item_are_those_of_all_its_actions(ended):
    found = logs.chosen_attempts(ended, "each[1]", None)

    assert [each.action for each in found] == [
        "each[1]/get",
        "each[1]/parts[0]",
        "each[1]/parts[1]",
    ]
    assert not logs.is_one_log(ended, "each[1]")
    assert Selection(ended, "each[1]").example() == "each[1]/get"
    assert Selection(ended, "each/parts").example() == "each[0]/parts[0]"


def test_a_loops_artifacts_are_its_last_rounds_unless_rounds_are_named(ended):
    def folders(name):
        return [each.folder for each in artifacts.chosen(ended, name, None)]

    assert folders("each[1]") == ["each/1/parts/0", "each/1/parts/1"]
    assert folders("train") == ["train/fit"]
    assert folders("train/fit") == ["train/0/fit", "train/1/fit"]
    assert folders(None)[-2:] == ["each/1/parts/1", "train/fit"]
    with pytest.raises(BadInput, match="train/fit stands for several"):
        artifacts.chosen(ended, "train/fit", 1)


def test_following_a_step_ends_with_a_group_that_never_starts():
    story = Story(spec("a"), *group("g", "b", needs=("a",)))
    before = Story(spec("a"), *group("g", "b", needs=("a",))).state
    wanted = logs.to_follow(before, "g/b", None)
    story.run_all(failing=["a"])
    events = iter(events_of(story))

    assert (wanted("g/b", 1), wanted("a", 1)) == (True, False)
    assert list(logs.followed(events, before, "g/b")) == []
    assert next(events).kind == "job"
    assert logs.to_follow(story.state, "g/b", None) is None


def test_the_log_of_a_node_that_a_retry_has_dropped_can_still_be_read():
    story = Story(*group("g", "a", spec("parts", for_each=[1]), attempts=2))
    story.finish("g/a")
    story.finish("g/parts[0]", 1)
    story.tell()

    assert "g/parts[0]" not in story.state.actions
    assert [each.number for each in logs.chosen_attempts(story.state, "g/parts[0]", None)] == [1]
    assert logs.to_follow(story.state, "g/parts[0]", None) is None


NAMED_ITEMS = """
    flow: [{name: each, for-each: [orders, users], flow: [{name: ask, approval: go}, {name: load}]}]
"""


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("each[users]", "did you mean 'each[1]'?"),
        ("each[orders]/load", "did you mean 'each[0]/load'?"),
        ("each[other]", "an instance is named by its index"),
        ("ask", "did you mean 'each/ask'?"),
    ],
)
def test_a_suggestion_never_names_another_item(name, hint):
    with pytest.raises(NotFound) as raised:
        Selection(Story.of(NAMED_ITEMS).state, name)

    assert str(raised.value).endswith(f"({hint})")


def test_an_answer_for_every_item_lists_those_that_wait():
    state = Story.of(NAMED_ITEMS).state

    with pytest.raises(BadInput, match=r"answer one of each\[0\]/ask \(orders\), each\[1\]/ask"):
        approve.decide(None, state, "each/ask", without_server("user"), approved=True)
