"""An imported `dag` runs the tasks that Argo would, and ends as it would, whichever of them fail."""

import random
import re

import pytest

from leader.core.model.state import State
from tests.support.argo import TRUE, imported, workflow
from tests.support.story import Story

RESULTS = ("", "", ".Succeeded", ".Failed", ".Skipped", ".Omitted")


def random_tasks(dice):
    tasks = []
    for number in range(dice.randint(2, 6)):
        task = {"name": f"t{number}", "template": "work"}
        earlier = [each["name"] for each in tasks if dice.random() < 0.5]
        tests = ["!" * (dice.random() < 0.1) + name + dice.choice(RESULTS) for name in earlier]
        if tests:
            task["depends"] = tests[0] + "".join(
                dice.choice((" && ", " || ")) + t for t in tests[1:]
            )
        if dice.random() < 0.3:
            task["when"] = "{{workflow.parameters.side}} == " + dice.choice(("left", "right"))
        tasks.append(task)
    return tasks


def as_argo(tasks, failing):
    """The tasks that run, and whether the graph fails: a task that didn't run passes a failure on."""
    phases, carries_failure, needed = {}, {}, set()

    def result(match):
        return str(phases[match[1]] in ([match[2]] if match[2] else ["Succeeded", "Skipped"]))

    for task in tasks:
        name, depends = task["name"], task.get("depends", "True")
        needs = re.findall(r"t\d", depends)
        needed.update(needs)
        formula = re.sub(r"(t\d)\.?(\w*)", result, depends)
        if not eval(formula.replace("&&", "and").replace("||", "or").replace("!", "not ")):
            phases[name] = "Omitted"
        elif task.get("when", "").endswith("right"):
            phases[name] = "Skipped"
        else:
            phases[name] = "Failed" if name in failing else "Succeeded"
        passes_on = phases[name] in ("Omitted", "Skipped") and any(map(carries_failure.get, needs))
        carries_failure[name] = phases[name] == "Failed" or passes_on
    ran = {name for name, phase in phases.items() if phase in ("Succeeded", "Failed")}
    return ran, any(carries_failure[name] for name in phases.keys() - needed)


def as_leader(definition, failing):
    story, ran = (
        Story.of(definition.replace("defaults:\n", "defaults:\n  prestart: false\n")),
        set(),
    )
    while attempts := story.state.live_attempts():
        ran.add(name := attempts[0].action)
        story.finish(name, int(name in failing or name == "fail-if-unhandled"))
    return ran - {"fail-if-unhandled"}, story.state.result(with_finally=True) is State.FAILED


@pytest.mark.parametrize("seed", range(2))
def test_random_graphs(seed, tmp_path):
    dice = random.Random(seed)
    for _ in range(15):
        tasks = random_tasks(dice)
        outcome, definition = imported(
            tmp_path,
            workflow(
                {"name": "main", "dag": {"tasks": tasks}},
                {"name": "work", "container": TRUE},
                arguments={"parameters": [{"name": "side", "value": "left"}]},
            ),
        )
        assert outcome.problems == []
        for _ in range(3):
            failing = {task["name"] for task in tasks if dice.random() < 0.3}
            assert as_leader(definition, failing) == as_argo(tasks, failing), (
                tasks,
                failing,
                definition,
            )
