"""Serves the pages. They hold no data, so they need no token."""

import hashlib
from collections.abc import Awaitable, Callable
from importlib import resources

from fastapi import FastAPI, Request, Response

PAGES = (
    "/", "/pipelines", "/pipelines/", "/pipelines/{name}", "/new", "/jobs", "/jobs/", "/jobs/{id}",
    "/schedules", "/units", "/audit",
)  # fmt: skip
TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_pages(app: FastAPI, path_prefix: str) -> None:
    static = resources.files(__package__) / "static"
    for file in static.iterdir():
        if kind := TYPES.get(file.name.rpartition(".")[2]):
            route = _serving(file.read_bytes(), kind)
            app.add_route(f"/static/{file.name}", route, include_in_schema=False)
    index = (static / "index.html").read_bytes()
    for path in PAGES:
        # A relative address also works behind a proxy that removes a prefix which we don't know.
        root = f"{path_prefix}/" if path_prefix else "../" * (path.count("/") - 1)
        page = index.replace(b'"static/', f'"{root}static/'.encode())
        app.add_route(path, _serving(page, "text/html"), include_in_schema=False)


def _serving(content: bytes, kind: str) -> Callable[[Request], Awaitable[Response]]:
    headers = {**HEADERS, "ETag": f'"{hashlib.sha256(content).hexdigest()[:20]}"'}

    async def serve(request: Request) -> Response:
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(content, media_type=kind, headers=headers)

    return serve
