"""No route can be added without saying who may call it."""

import asyncio
import json
from types import SimpleNamespace

from fastapi import routing

from leader.app.views.http_protocol import PREFIX
from leader.server.api.middleware import AuthMiddleware
from leader.server.application import build_app
from leader.server.web.pages import PAGES
from tests.support import routes

STORES_NOTHING = {"/dry-runs", "/pages/form", "/pages/pipelines/{name}/form", "/pages/session"}


def test_every_route_has_a_row_in_the_table_of_rights():
    served = set()
    # An older FastAPI has the routes in one flat list.
    for each in getattr(routing, "iter_route_contexts", iter)(build_app(None).routes):
        # A WebSocket's context leaves the whole path to the route that Starlette is given.
        route = getattr(each, "starlette_route", None) or each
        methods = getattr(route, "methods", None) or {"WEBSOCKET"}
        served |= {(method, route.path) for method in methods - {"HEAD"}}
    files = {
        (method, path)
        for method, path in served
        if method == "GET" and (path in PAGES or path.startswith("/static/"))
    }

    rows = [(row.method, row.path) for row in routes.OPEN]
    rows += [(row.method, PREFIX + row.path) for row in routes.API]
    assert served - files == set(rows), "give it a row in tests/support/routes.py"
    assert len(rows) == len(set(rows))


def test_every_route_that_stores_something_is_audited():
    unaudited = {row.path for row in routes.API if row.method != "GET" and not row.audited_as}

    assert unaudited == STORES_NOTHING


def test_a_route_that_declares_no_right_is_refused():
    app, called, sent = build_app(SimpleNamespace()), [], []
    app.user_middleware = [each for each in app.user_middleware if each.cls is not AuthMiddleware]
    app.add_api_route("/forgotten", lambda: called.append(True))

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "GET", "path": "/forgotten"}
    asyncio.run(app({**scope, "headers": [], "query_string": b""}, receive, send))

    assert (sent[0]["status"], called) == (403, [])
    assert "declares no right" in json.loads(sent[1]["body"])["message"]
