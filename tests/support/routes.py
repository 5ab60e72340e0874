"""Every route of a server, with who may call it. A new route needs a row here.

`tests/unit/server/test_routes.py` fails for a route that has none, and
`tests/e2e/server/test_rights.py` calls each row as every kind of caller. The rows that change
something are called in this order. `{id}` is a job whose action `made` is complete, and whose
actions `yes`, `no`, `idle` and `last` wait for an approval. In a body, `{repo}` is its repository.
"""

from typing import NamedTuple

ANYONE = "anyone, with no sign-in"
READER = "whoever may see what the path names"
OPERATOR = "an operator who owns what the path names, or is in its team"
ADMIN = "admins"


class Route(NamedTuple):
    method: str
    path: str
    who: str
    query: str = ""
    body: dict | None = None
    audited_as: str | None = None
    """Is the verb of its entry in the audit log. Only a route that stores nothing may have none."""
    status: int | None = None
    """Is what a caller with the right gets, if this server can't give them a success."""


def reads(*paths):
    return [
        Route("GET", path, READER, query) for path, _, query in (p.partition("?") for p in paths)
    ]


def changes(method, path, verb, body=None, who=OPERATOR):
    return Route(method, path, who, body=body, audited_as=verb)


SOURCE = {"repo": "{repo}"}
PAST = {"from": "2020-01-01", "to": "2020-01-01"}

# These paths are whole. Those of `API` are under /api/v1.
OPEN = [
    *(Route("GET", path, ANYONE) for path in ("/healthz", "/readyz", "/metrics")),
    # It checks a signature, and this server has no secret for one.
    Route("POST", "/hooks/git", ANYONE, status=404),
    # This server has no provider. `tests/e2e/web/test_sign_in.py` has one.
    Route("GET", "/api/v1/oidc", ANYONE),
    Route("GET", "/api/v1/oidc/start", ANYONE, status=409),
    Route("GET", "/api/v1/oidc/callback", ANYONE, status=409),
    Route("POST", "/api/v1/oidc/device", ANYONE, status=409),
    Route("POST", "/api/v1/oidc/device/session", ANYONE, status=400),
]

API = [
    *reads("/openapi.json", "/me", "/teams", "/channels", "/pages/session"),
    *reads("/jobs", "/schedules", "/units?all=true", "/pipelines", "/pages/pipelines"),
    *reads("/schedules/{name}", "/units/{name}", "/pipelines/{name}", "/pipelines/{name}/runs"),
    *reads(
        "/jobs/{id}",
        "/jobs/{id}/events?output=true",
        "/jobs/{id}/logs?follow=true",
        "/jobs/{id}/log?action=made",
        "/jobs/{id}/tail?action=made",
        "/jobs/{id}/artifacts",
        "/jobs/{id}/artifact?action=made&path=file",
        "/jobs/{id}/archive?action=made&name=none&size=0&start=0",
        "/jobs/{id}/record",
        "/jobs/{id}/given?action=made",
        "/jobs/{id}/failures",
        "/pages/jobs/{id}",
        "/pages/jobs/{id}/action?name=made",
        "/pages/jobs/{id}/notes?action=made&attempt=1",
        "/pages/jobs/{id}/unread",
        "/pages/jobs/{id}/log?action=made&attempt=1",
        "/pages/jobs/{id}/matches?action=made&attempt=1&text=a",
        "/pages/jobs/{id}/settings",
    ),
    *reads("/pages/home", "/pages/home/names", "/pages/pipelines/{name}"),
    Route("POST", "/pages/pipelines/{name}/form", OPERATOR, body={}),
    Route("POST", "/pages/session", READER),
    Route("DELETE", "/pages/session", READER),
    Route("POST", "/dry-runs", OPERATOR, body=SOURCE),
    Route("POST", "/pages/form", OPERATOR, body=SOURCE),
    Route("GET", "/jobs/{id}/shell", OPERATOR),
    changes("WEBSOCKET", "/jobs/{id}/shell", "job.shell", {"action": "made", "command": ["true"]}),
    changes("POST", "/jobs/{id}/approve", "job.approve", {"action": "yes"}),
    changes("POST", "/jobs/{id}/reject", "job.reject", {"action": "no"}),
    changes("POST", "/jobs/{id}/stop", "action.stop", {"action": "idle"}),
    changes("POST", "/jobs/{id}/retry", "action.retry", {"action": "idle"}),
    changes("POST", "/jobs/{id}/mark-complete", "action.mark-complete", {"action": "idle"}),
    changes("POST", "/jobs/{id}/cancel", "job.cancel", {}),
    changes("POST", "/jobs/{id}/resume", "job.resume", {}),
    changes("POST", "/jobs", "job.submit", SOURCE),
    changes("POST", "/schedules/{name}/pause", "schedule.pause"),
    changes("POST", "/schedules/{name}/resume", "schedule.resume"),
    changes("POST", "/schedules/{name}/backfill", "schedule.backfill", PAST),
    changes("DELETE", "/schedules/{name}", "schedule.remove"),
    changes("POST", "/schedules", "schedule.add", {"name": "{new}-s", "cron": "@yearly", **SOURCE}),
    changes("POST", "/pipelines/{name}/pause", "pipeline.pause"),
    changes("POST", "/pipelines/{name}/resume", "pipeline.resume"),
    changes("POST", "/pipelines/{name}/runs", "pipeline.run", {}),
    changes("POST", "/pipelines/{name}/backfill", "pipeline.backfill", PAST),
    changes("DELETE", "/pipelines/{name}", "pipeline.remove"),
    changes("POST", "/pipelines", "pipeline.add", {"name": "{new}-p", **SOURCE}),
    changes("DELETE", "/units/{name}", "unit.stop"),
    changes("POST", "/units", "unit.start", {"name": "{new}"}),
    Route("GET", "/tokens", ADMIN),
    Route("GET", "/audit", ADMIN),
    Route("GET", "/sessions", ADMIN),
    Route("DELETE", "/sessions/{which}", ADMIN, audited_as="session.end", status=404),
    changes("POST", "/tokens", "token.create", {"name": "spare", "role": "viewer"}, ADMIN),
    changes("DELETE", "/tokens/{name}", "token.revoke", who=ADMIN),
    changes("POST", "/channels/{name}/test", "channel.test", who=ADMIN),
    changes("POST", "/sweeps", "sweep.run", {}, ADMIN),
]
