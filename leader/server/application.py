"""Builds the web application. The API needs a token, and the pages and probes don't."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, disable_created_metrics, generate_latest
from starlette.exceptions import HTTPException

from leader.app.views.http_protocol import PREFIX
from leader.errors import BadInput, LeaderError
from leader.server.api import schemas
from leader.server.api.guard import guard, public
from leader.server.api.middleware import AuthMiddleware
from leader.server.api.path_prefix import StripPathPrefix
from leader.server.api.responses import as_json, failure, refusal
from leader.server.api.routes import (
    admin,
    channels,
    git_hook,
    inspection,
    jobs,
    output,
    pipelines,
    schedules,
    shells,
    sign_in,
    teams,
    units,
)
from leader.server.server import Server
from leader.server.web import form_routes as web_routes
from leader.server.web import job_routes, pages, pipeline_routes, session_routes

# The advice depends on the type of pydantic's error. Only names have a pattern.
FIELD_ADVICE = {
    "string_pattern_mismatch": (
        "use up to 40 letters, digits, dots, dashes and underscores, and begin with a letter or digit"
    ),
    "string_too_short": "fill this in",
    "missing": "fill this in",
}


def build_app(server: Server, path_prefix: str = "") -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from another site.
    app = FastAPI(
        title="Leader",
        version=metadata.version("maki-leader"),
        openapi_url=f"{PREFIX}/openapi.json",
        servers=[{"url": path_prefix}] if path_prefix else None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Depends(guard)],
        generate_unique_id_function=lambda route: route.name,
    )
    problem = {"model": schemas.Problem, "description": "It was refused, or could not be done."}
    for routes in (jobs, output, inspection, pipelines, schedules, units, channels, teams, admin):
        app.include_router(
            routes.router,
            prefix=PREFIX,
            dependencies=[Depends(HTTPBearer(scheme_name="token", auto_error=False))],
            responses={"4XX": problem, 503: problem},
        )
    app.include_router(shells.router, prefix=PREFIX, include_in_schema=False)
    app.include_router(sign_in.router, prefix=PREFIX, include_in_schema=False)
    app.include_router(session_routes.router, prefix=PREFIX, include_in_schema=False)
    app.include_router(web_routes.router, prefix=PREFIX, include_in_schema=False)
    app.include_router(job_routes.router, prefix=PREFIX, include_in_schema=False)
    app.include_router(pipeline_routes.router, prefix=PREFIX, include_in_schema=False)
    git_hook.add_git_hook(app, server)
    pages.add_pages(app, path_prefix)
    _add_probes(app, server)
    for kind in (LeaderError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(AuthMiddleware, server=server)
    if path_prefix:
        # The last one added runs first, so the token check and the routes see the same path.
        app.add_middleware(StripPathPrefix, prefix=path_prefix)
    return app


def _add_probes(app: FastAPI, server: Server) -> None:
    """Add the probes. They need no thread, so they answer however busy the replica is."""
    disable_created_metrics()  # type: ignore[no-untyped-call]

    @app.get("/healthz", include_in_schema=False)
    @public
    async def health() -> Response:
        return as_json({"status": "ok"})

    @app.get("/readyz", include_in_schema=False)
    @public
    async def readiness() -> Response:
        if problem := server.problem:
            return refusal(503, "unavailable", problem)
        return as_json({"status": "ok"})

    @app.get("/metrics", include_in_schema=False)
    @public
    async def metrics() -> Response:
        text = generate_latest(server.metrics.registry) + server.pipeline_metrics.text
        return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _explain(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
        return refusal(400, "bad-input", "the body must be sent as Content-Type: application/json")
    if isinstance(error, RequestValidationError):
        return failure(_as_bad_input(error.errors()[:20]))
    if isinstance(error, HTTPException):
        code = "not-found" if error.status_code == 404 else "bad-input"
        return refusal(
            error.status_code, code, f"{error.detail}: see {PREFIX}/openapi.json", error.headers
        )
    return failure(error)


def _as_bad_input(errors: Sequence[Any]) -> BadInput:
    lines = (f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg']}" for each in errors)
    error = BadInput("\n".join(lines))
    error.fields = {
        str(each["loc"][1])[:200]: FIELD_ADVICE.get(each["type"], each["msg"])
        for each in errors
        if len(each["loc"]) == 2 and each["loc"][0] == "body"
    }
    return error
