"""Checks the right that a route declares, before the route runs. A route that declares none is refused.

    @router.post("/jobs/{id}/cancel")
    @needs(Right.OPERATE, "job.cancel", JOB)
    def cancel_job(...): ...

Each route also has a row in `tests/support/routes.py`.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request

from leader.app.access.rights import Ownership, Right
from leader.app.pipelines import catalog
from leader.app.queries.visible_jobs import find_job
from leader.app.schedules.schedules import unknown_schedule
from leader.app.units import find_unit, unknown_unit
from leader.definition.parsing.readers import checked_label
from leader.errors import Forbidden, NotFound
from leader.server.api.auth import Principal

Endpoint = TypeVar("Endpoint", bound=Callable[..., object])


class Kind(NamedTuple):
    """Describes a kind of thing that a route's path can name."""

    parameter: str
    find: Callable[[Principal, str], tuple[str, Ownership]]
    """Returns a thing's whole name and its owners. For a hidden one it raises as for a missing one."""


class Rule(NamedTuple):
    right: Right
    verb: str
    kind: Kind | None


def _job(principal: Principal, prefix: str) -> tuple[str, Ownership]:
    return find_job(principal.server.store, prefix, principal.visibility)


def _schedule(principal: Principal, name: str) -> tuple[str, Ownership]:
    # A schedule's refusal says if the name is a pipeline's.
    pipeline = principal.server.catalog.get(checked_label(name))
    if pipeline and not principal.visibility.includes(pipeline.team):
        raise unknown_schedule(name)
    submitter = principal.server.schedules.find(name).submitter
    if not principal.visibility.includes(submitter.team):
        raise unknown_schedule(name)
    return name, submitter.ownership


def _pipeline(principal: Principal, name: str) -> tuple[str, Ownership]:
    submitter = principal.server.catalog.find(name).submitter
    if not principal.visibility.includes(submitter.team):
        raise catalog.unknown(name)
    return name, submitter.ownership


def _schedule_or_pipeline(principal: Principal, name: str) -> tuple[str, Ownership]:
    with contextlib.suppress(NotFound):
        return _pipeline(principal, name)
    return _schedule(principal, name)


def _unit(principal: Principal, name: str) -> tuple[str, Ownership]:
    unit = find_unit(principal.server.store, name)
    if not principal.visibility.includes(unit.team):
        raise unknown_unit(name)
    return name, Ownership(unit.owner, unit.team)


JOB = Kind("id", _job)
SCHEDULE = Kind("name", _schedule)
PIPELINE = Kind("name", _pipeline)
SCHEDULE_OR_PIPELINE = Kind("name", _schedule_or_pipeline)
UNIT = Kind("name", _unit)


def needs(right: Right, verb: str = "", kind: Kind | None = None) -> Callable[[Endpoint], Endpoint]:
    """Declare a route's right. The audit log records a refusal under `verb`.

    With a `kind`, it is the right to the thing that the path names. Without one, it is the right
    to the caller's own things, so a route that lists must itself leave out what is hidden.
    """

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["rule"] = Rule(right, verb, kind)
        return endpoint

    return declare


def public(endpoint: Endpoint) -> Endpoint:
    """Declare that a route needs no sign-in."""
    vars(endpoint)["rule"] = None
    return endpoint


reads_job = needs(Right.READ, kind=JOB)


async def guard(connection: HTTPConnection) -> None:
    """Raise an error unless the caller has the route's right."""
    scope = connection.scope
    endpoint = scope["endpoint"]
    if not hasattr(endpoint, "rule"):
        raise Forbidden("this route declares no right, so nobody may call it")
    if not (rule := endpoint.rule):
        return
    principal: Principal = scope["principal"]
    if rule.kind:
        given = scope["path_params"][rule.kind.parameter]
        # The route gets the whole id, since among all jobs a prefix may mean a hidden one.
        scope["path_params"][rule.kind.parameter] = await run_in_threadpool(
            _check_thing, principal, rule, rule.kind, given
        )
    elif not principal.may(rule.right, principal.own):
        subject = await _subject(connection)
        await run_in_threadpool(principal.check, rule.right, rule.verb, subject, Ownership())


def _check_thing(principal: Principal, rule: Rule, kind: Kind, given: str) -> str:
    name, ownership = kind.find(principal, given)
    principal.check(rule.right, rule.verb, name, ownership)
    return name


async def _subject(connection: HTTPConnection) -> str:
    """Return the name that a refused request gives, for the audit log."""
    given = connection.path_params
    if not given and isinstance(connection, Request):
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            given = dict(await connection.json())
    return str(given.get("id") or given.get("name") or "")
