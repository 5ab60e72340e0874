"""Implements `PipelinesApi` through a server."""

import os
from typing import TYPE_CHECKING

from leader.client.http import HttpClient, segment
from leader.client.jobs import source_json
from leader.definition.request import RunRequest
from leader.runtime.events import Json

if TYPE_CHECKING:
    from leader.app.pipelines.pipelines import PipelineSpec


class HttpPipelinesApi:
    def __init__(self, client: HttpClient) -> None:
        self._call = client.call

    def add(self, spec: "PipelineSpec", *, replace: bool) -> Json:
        body = {
            **source_json(spec.request),
            "name": spec.name,
            "replace": replace,
        }
        return dict(self._call("POST", "/pipelines", body, slow=True))

    def listed(self) -> list[Json]:
        return list(self._call("GET", "/pipelines"))

    def get(self, name: str) -> Json:
        return dict(self._call("GET", f"/pipelines/{segment(name)}"))

    def set_paused(self, name: str, paused: bool) -> Json:
        verb = "pause" if paused else "resume"
        return dict(self._call("POST", f"/pipelines/{segment(name)}/{verb}"))

    def remove(self, name: str) -> Json:
        return dict(self._call("DELETE", f"/pipelines/{segment(name)}", slow=True))

    def run(self, name: str, asked: RunRequest, *, key: str | None) -> Json:
        # With a key, the request can be repeated if its answer is lost.
        own_key = os.urandom(16).hex() if key is None else key
        body = {"params": asked.params, "priority": asked.priority, "key": own_key}
        job = dict(self._call("POST", f"/pipelines/{segment(name)}/runs", body, slow=True))
        return job | {"new": job["new"] or key is None}

    def backfill(self, name: str, first: str, last: str, rerun: str | None) -> list[Json]:
        body = {"from": first, "to": last, "rerun": rerun}
        return list(self._call("POST", f"/pipelines/{segment(name)}/backfill", body, slow=True))
