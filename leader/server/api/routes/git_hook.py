"""Defines the route by which GitHub, GitLab and Gitea tell of a push.

A delivery only makes the server read the repository's branches now. Nothing in it is run or stored,
so one that is repeated, late or out of order can't start a job that a poll wouldn't.
"""

import asyncio
import base64
import hmac
from typing import Any
from urllib.parse import parse_qs

import msgspec
from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect

from leader.app.access.rights import is_private
from leader.errors import BadInput, Busy, NotFound, Unavailable
from leader.server.api.guard import public
from leader.server.api.responses import as_json, refusal
from leader.server.background.branch_poller import host_and_path
from leader.server.background.webhooks import signing_key
from leader.server.server import Server

PATH = "/hooks/git"
# GitHub sends no more than this.
MAX_BODY = 25 * 2**20
BODY_SECONDS = 10
# A body is read before its signature can be checked, so this bounds the memory that strangers take.
MAX_UNCHECKED_BYTES = 4 * MAX_BODY
PROOFS = ("x-hub-signature-256", "x-gitea-signature", "x-gitlab-token", "webhook-signature")
ADDRESSES = ("clone_url", "ssh_url", "html_url", "git_http_url", "git_ssh_url", "web_url")


class Delivery(msgspec.Struct):
    repository: dict[str, Any] | None = None
    project: dict[str, Any] | None = None


class GitHook:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._unchecked = 0

    @public
    async def receive(self, request: Request) -> Response:
        if not (secret := self._server.settings.git_webhook_secret):
            raise NotFound("this server takes no webhooks: set git-webhook-secret")
        if not any(name in request.headers for name in PROOFS):
            return refusal(
                401, "unauthorized", "the delivery is not signed: give the webhook a secret"
            )
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for piece in request.stream():
                    body += piece
                    self._unchecked += len(piece)
                    if len(body) > MAX_BODY:
                        return refusal(
                            413, "too-large", f"a delivery can't pass {MAX_BODY // 2**20} MiB"
                        )
                    if self._unchecked > MAX_UNCHECKED_BYTES:
                        raise Busy("this server is busy with other deliveries")
            return await run_in_threadpool(self._accept, request.headers, bytes(body), secret)
        except (TimeoutError, ClientDisconnect):
            return refusal(408, "too-slow", f"the delivery did not arrive within {BODY_SECONDS}s")
        finally:
            self._unchecked -= len(body)

    def _accept(self, headers: Headers, body: bytes, secret: str) -> Response:
        if not _is_signed(headers, body, secret):
            return refusal(401, "unauthorized", "the signature does not match git-webhook-secret")
        if self._server.is_stopping:
            raise Unavailable("the server is stopping")
        # A server may know a host by another name, and reading a branch too many does no harm.
        paths, pipelines = _paths_in(body), self._server.pipelines
        named = [
            each
            for each in pipelines.catalog.all().values()
            if host_and_path(each.request.repo)[1] in paths
        ]
        for repo in {each.request.repo for each in named}:
            pipelines.poller.request(repo)
        # Every team's repositories have the same secret, and show this answer.
        shown = (each for each in named if not is_private(each.team, self._server.settings.teams))
        return as_json({"pipelines": sorted(each.name for each in shown)}, 202)


def add_git_hook(app: FastAPI, server: Server) -> None:
    app.add_api_route(PATH, GitHook(server).receive, methods=["POST"], include_in_schema=False)


def _is_signed(headers: Headers, body: bytes, secret: str) -> bool:
    def has(name: str, expected: str) -> bool:
        given = headers.get(name, "").split()
        return any(hmac.compare_digest(each.encode(), expected.encode()) for each in given)

    digest = hmac.digest(secret.encode(), body, "sha256").hex()
    if has("x-hub-signature-256", f"sha256={digest}") or has("x-gitea-signature", digest):
        return True
    # GitLab sends its secret token as it is, and with a signing token follows Standard Webhooks.
    signed = f"{headers.get('webhook-id')}.{headers.get('webhook-timestamp')}.".encode() + body
    signature = hmac.digest(signing_key(secret) or b"", signed, "sha256")
    return has("x-gitlab-token", secret) or has(
        "webhook-signature", f"v1,{base64.b64encode(signature).decode()}"
    )


def _paths_in(body: bytes) -> set[str]:
    # GitHub sends a form, unless the webhook is set to JSON.
    if body.startswith(b"payload="):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    try:
        delivery = msgspec.json.decode(body, type=Delivery)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the delivery is not the JSON of a push: {error}") from None
    parts = filter(None, (delivery.repository, delivery.project))
    addresses = (part.get(name) for part in parts for name in ADDRESSES)
    return {host_and_path(each)[1] for each in addresses if isinstance(each, str)}
