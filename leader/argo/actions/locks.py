"""Translates mutexes and semaphores."""

import contextlib
from typing import NamedTuple

from leader.argo.expressions import values
from leader.argo.model.scope import Scope
from leader.argo.model.steps import Keys
from leader.argo.reading.catalog import Catalog, Document
from leader.argo.reading.fields import Fields, Map, scalar_text
from leader.argo.report import Untranslatable


class Lock(NamedTuple):
    name: str
    limit: int
    written: str
    """Holds its name as the workflow has it."""


def of_action(template: Fields, scope: Scope) -> Keys:
    with template.translating("synchronization"):
        if lock := _read(template, scope):
            return {
                "lock": lock.name if lock.limit == 1 else {"name": lock.name, "limit": lock.limit}
            }
    return {}


def of_workflow(spec: Fields, scope: Scope) -> Keys:
    with spec.translating("synchronization"):
        if not (lock := _read(spec, scope)):
            return {}
        workflow = scope.workflow
        for other in workflow.catalog.workflows:
            is_itself = workflow.document in (other, _owner(other, workflow.catalog))
            # A name that holds the workflow's own id is never another's.
            is_itself |= "job.id" in lock.name
            if (
                other is not workflow.owner
                and not is_itself
                and _takes(other, lock, workflow.catalog)
            ):
                spec.problem(
                    "synchronization",
                    f"{other.name} has the same lock, but `concurrency` counts only this job's runs: "
                    "accept that, or give the actions of both a `lock`",
                )
                break
        per = {"per": lock.name} if "${{" in lock.name else {}
        return {"concurrency": {"limit": lock.limit, **per} if per else lock.limit}
    return {}


def _owner(document: Document, catalog: Catalog) -> Document:
    """Return the document whose templates a workflow runs."""
    reference = document.spec.get("workflowTemplateRef")
    with contextlib.suppress(Untranslatable):  # it is reported where it is translated
        if isinstance(reference, Map):
            return catalog.owner(reference, document.place)
    return document


def _takes(document: Document, lock: Lock, catalog: Catalog) -> bool:
    """Tell whether a workflow, or one of its templates, names a lock."""
    owner = _owner(document, catalog)
    whole = document.spec.get("synchronization") or owner.spec.get("synchronization")
    parts = [each.get("synchronization") for each in owner.templates.values()]
    return f'"{lock.written}"' in scalar_text([whole, *parts])


def _read(holder: Fields, scope: Scope) -> Lock | None:
    given = holder.child("synchronization")
    mutexes = [*given.children("mutexes"), *filter(None, [given.child("mutex")])]
    semaphores = [*given.children("semaphores"), *filter(None, [given.child("semaphore")])]
    given.finish()
    if len(mutexes) + len(semaphores) > 1:
        raise Untranslatable("only one lock can be held at a time: keep one")
    for mutex in mutexes:
        return Lock(scope.rendered(mutex, "name"), 1, mutex.text("name"))
    for semaphore in semaphores:
        reference = semaphore.child("configMapKeyRef")
        name, key = (values.constant(scope.text(reference, each)) or "" for each in ("name", "key"))
        limit = (scope.workflow.catalog.config_maps.value(name, key) or "").strip()
        if not limit.isdecimal() or len(limit) > 9:
            where = (
                f"the ConfigMap {name}: add that with --templates"
                if name
                else "a database: write it out"
            )
            raise Untranslatable(f"the semaphore's limit is in {where}")
        return Lock(f"{name}/{key}", int(limit), key)
    return None
