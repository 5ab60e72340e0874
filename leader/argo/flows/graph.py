"""Reads `steps` or a `dag` into one kind of graph, and finds the failures that it goes on after."""

import heapq
import re
from dataclasses import dataclass

from leader.argo.expressions import values
from leader.argo.flows import depends
from leader.argo.flows.depends import FAILED, OMITTED, Formula, Operation
from leader.argo.model.scope import Scope
from leader.argo.reading.fields import Fields
from leader.argo.report import Untranslatable

_ERRORS = "Leader doesn't tell Errored from Failed: go by Failed, or leave it to `relaunches`"


@dataclass
class Task:
    name: str
    fields: Fields
    continues: bool
    """Is true if its failure fails nothing."""
    formula: Formula = Operation("&&", ())  # noqa: RUF009
    is_handled: bool = False
    """Is true if some later task may run after it has failed."""

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(test.task for test in depends.tests_in(self.formula)))


def read(template: Fields, scope: Scope) -> dict[str, Task]:
    """Return a template's tasks in the order of the file, but each after those that it needs."""
    if "steps" in template:
        return _of_steps(template)
    dag = template.child("dag")
    tasks: dict[str, Task] = {}
    for fields in dag.children("tasks"):
        _add(tasks, fields)
    for task in tasks.values():
        key = "depends" if task.fields.text("depends").strip() else "dependencies"
        with task.fields.translating(key):
            task.formula = _formula(task.fields, key, tasks)
    tasks = _in_order(tasks, dag)
    with dag.translating("target"):
        tasks = _needed_by_target(tasks, values.constant(scope.text(dag, "target")))
    if any(re.search(r"[.!|]", task.fields.text("depends")) for task in tasks.values()):
        for task in tasks.values():
            task.is_handled = not task.continues and _may_be_followed(task, tasks)
    dag.finish("failFast")
    return tasks


def _add(tasks: dict[str, Task], fields: Fields) -> Task:
    go_on = fields.child("continueOn")
    task = Task(fields.text("name"), fields, go_on.flag("failed"))
    if go_on.flag("error") and not task.continues:
        go_on.note("error", "Leader relaunches a pod that doesn't start, and then fails the action")
    if not task.name or task.name in tasks:
        fields.problem("name", "each step needs a name of its own")
    return tasks.setdefault(task.name, task)


def _of_steps(template: Fields) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    before: list[Task] = []
    for listed in template.listed("steps"):
        formula = Operation(
            "&&", tuple(depends.plain(t.name, continues=t.continues) for t in before)
        )
        known = len(tasks)
        for fields in template.each_of("steps", listed if isinstance(listed, list) else [listed]):
            _add(tasks, fields)
        before = list(tasks.values())[known:] or before
        for task in list(tasks.values())[known:]:
            task.formula = formula
    return tasks


def _formula(fields: Fields, key: str, tasks: dict[str, Task]) -> Formula:
    def plain(name: str) -> depends.Test:
        return depends.plain(name, continues=name in tasks and tasks[name].continues)

    if key == "depends":
        formula = depends.parse(fields.text(key), plain)
    else:
        formula = Operation("&&", tuple(map(plain, fields.texts(key))))
    for test in depends.tests_in(formula):
        if test.task not in tasks:
            raise Untranslatable(f"there is no task {test.task!r}")
        if "Errored" in test.results and f"{test.task}.Failed" not in fields.text(key):
            raise Untranslatable(_ERRORS)
    return formula


def _in_order(tasks: dict[str, Task], dag: Fields) -> dict[str, Task]:
    listed = list(tasks.values())
    waiting = [set(task.needs) for task in listed]
    ready = [at for at, needs in enumerate(waiting) if not needs]
    found: dict[str, Task] = {}
    while ready:
        task = listed[heapq.heappop(ready)]
        found[task.name] = task
        for at, needs in enumerate(waiting):
            if task.name in needs:
                needs.remove(task.name)
                if not needs:
                    heapq.heappush(ready, at)
    if len(found) < len(tasks):
        stuck = ", ".join(name for name in tasks if name not in found)
        dag.report.problem(dag.place("tasks"), f"tasks: these wait for a circle of tasks: {stuck}")
    return found


def ancestors(tasks: dict[str, Task], names: list[str]) -> set[str]:
    """Return these tasks, and all that come before them."""
    found = set(names)
    for task in reversed(tasks.values()):
        if task.name in found:
            found.update(task.needs)
    return found


def _needed_by_target(tasks: dict[str, Task], target: str | None) -> dict[str, Task]:
    if target is None:
        raise Untranslatable("remove it, and choose the tasks with `leader run --until`")
    wanted = ancestors(tasks, target.split())
    return {name: task for name, task in tasks.items() if name in wanted or not wanted}


def _may_be_followed(failed: Task, tasks: dict[str, Task]) -> bool:
    phases = {failed.name: [FAILED]}
    for task in tasks.values():
        if phases.keys() & task.needs:
            if depends.can_be(True, task.formula, phases):
                return True
            phases[task.name] = [OMITTED]
    return False
