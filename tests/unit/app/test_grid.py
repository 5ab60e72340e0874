"""A column of a pipeline's grid has one cell for each step, and a bounded number of them."""

import yaml

from leader.app.queries.grid import MAX_ROWS, column_of
from tests.support.story import Story

OK = {"name": "load", "run": "true"}


def test_a_step_counts_the_items_that_have_not_started():
    each = {"name": "each", "for-each": list("abcde"), "parallelism": 1, "flow": [OK]}
    story = Story.of(yaml.safe_dump({"flow": [each]}))
    story.finish("each[0]/load")

    cell = column_of(story.state).cells["each/load"]

    assert (sum(cell["counts"].values()), cell["counts"]["complete"]) == (5, 1)
    assert cell["state"] != "complete"
    story.run_all()
    cell = column_of(story.state).cells["each/load"]
    assert cell == {"state": "complete", "counts": {"complete": 5}, "action": "each"}


def test_a_failure_has_a_row_however_many_steps_come_before_it():
    steps = [{**OK, "name": f"s{number}"} for number in range(MAX_ROWS + 5)]
    story = Story.of(yaml.safe_dump({"flow": [*steps, {"name": "last", "flow": [OK]}]}))
    story.run_all(failing=["last/load"])

    column = column_of(story.state)

    assert (len(column.steps), column.step_count) == (MAX_ROWS, MAX_ROWS + 7)
    assert list(column.steps)[-2:] == ["last", "last/load"]
    assert column.cells["last/load"]["state"] == "failed"
