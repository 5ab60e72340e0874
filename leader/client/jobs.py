"""Implements `JobsApi` through a server."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct, structs

from leader.app.jobs.identity import JobIdentity
from leader.app.queries import logs
from leader.app.queries.job_filter import Filter
from leader.app.queries.jobs import OnPoll, until_ended
from leader.app.views import http_protocol
from leader.app.views.started import Started
from leader.client.http import RETRY_SECONDS, ConnectionLost, HttpClient, segment
from leader.core.model.job_state import JobState
from leader.core.model.state import ApprovalDecision, Attempt, Event, Intervention, Job
from leader.definition.request import RunRequest
from leader.definition.source.git_fetch import absolute_address
from leader.errors import NotFound, Unavailable, Warn
from leader.ports.storage import LogChunk
from leader.ports.store import Owner
from leader.runtime.events import Json, seconds_of, timestamp
from leader.runtime.persistence import journal
from leader.runtime.persistence.pending_signals import PendingSignals
from leader.runtime.watch.follower import Item

if TYPE_CHECKING:
    from leader.app.inspection.given import GivenJson
    from leader.app.jobs.session import ResumeOptions
    from leader.app.queries.artifacts import ArtifactRef

MAX_TRIES_WITHOUT_PROGRESS = 5


class Record(Struct):
    job: Job
    owner: Owner | None
    journal: bytes


def source_json(request: RunRequest) -> Json:
    """Return the fields of a request that a job and a schedule share, as a server takes them."""
    fields = structs.asdict(request) | {"repo": absolute_address(request.repo)}
    only_a_jobs = ("commit", "name", "wait_for_cleanup", "until", "no_cache", "priority")
    if request.team is None:  # a server of an earlier release refuses this field
        del fields["team"]
    return {name: value for name, value in fields.items() if name not in only_a_jobs}


class HttpJobsApi:
    def __init__(self, client: HttpClient, warn: Warn) -> None:
        self._client = client
        self._warn = warn

    def run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Started:
        # With a key, the request can be repeated if its answer is lost.
        body = _new_job(request, job_id) | {"key": os.urandom(16).hex() if key is None else key}
        job = self._client.call("POST", "/jobs", body)
        return Started(job["id"], is_new=job["new"] or key is None)

    def dry_run(self, request: RunRequest, *, job_id: str | None, key: str | None) -> Json:
        return dict(self._client.call("POST", "/dry-runs", _new_job(request, job_id), slow=True))

    def resume(self, prefix: str, options: "ResumeOptions") -> Started:
        answer = self._resume(prefix, options, dry_run=False)
        return Started(answer["id"], answer["resumed"], answer["after"], answer["summary"])

    def dry_resume(self, prefix: str, options: "ResumeOptions") -> Json:
        return self._resume(prefix, options, dry_run=True)

    def intervene(self, prefix: str, name: str, intervention: Intervention) -> Started:
        answer = self._intervene(prefix, name, intervention, dry_run=False)
        return Started(
            answer["id"],
            after=answer["after"],
            summary=answer["summary"],
            runs_on=not answer["resumed"],
            is_pending=answer["pending"],
        )

    def dry_intervene(self, prefix: str, name: str, intervention: Intervention) -> Json:
        return self._intervene(prefix, name, intervention, dry_run=True)

    def cancel(self, job: Job, *, force: bool, assume_lost: bool) -> Iterator[Job]:
        body = {"force": force, "assume_lost": assume_lost}
        self._client.call("POST", f"/jobs/{job.id}/cancel", body, slow=True)
        return (current for current, _ in until_ended(self.header, job))

    def header(self, prefix: str) -> tuple[Job, Owner | None]:
        record = self._record(prefix, journal=False)
        return record.job, record.owner

    def load(self, prefix: str) -> tuple[JobState, Owner | None]:
        record = self._record(prefix, journal=True)
        return journal.replay(record.job, record.journal), record.owner

    def matching(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        page = self._client.call("GET", "/jobs", search=prefix or None, limit=limit)
        return [(job["id"], job["state"]) for job in page["jobs"] if job["id"].startswith(prefix)]

    def pending_signals(self, job: Job) -> PendingSignals:
        if job.state.ended:
            return PendingSignals()
        try:
            return msgspec.convert(
                self._client.call("GET", f"/pages/jobs/{job.id}/unread"), PendingSignals
            )
        except NotFound:  # a server of an earlier release has no such route
            return PendingSignals()

    def given(self, job: Job, attempt: Attempt) -> "GivenJson | None":
        query: Json = {"action": attempt.action, "attempt": attempt.number}
        try:
            return cast("GivenJson", self._client.call("GET", f"/jobs/{job.id}/given", **query))
        except NotFound:  # a server of an earlier release has no such route
            return None

    def listed(self, wanted: Filter) -> Iterator[Json]:
        page: Json = {}
        query: Json = structs.asdict(wanted) | {
            "since": timestamp(wanted.period.since),
            "until": timestamp(wanted.period.until),
            # A server of an earlier release refuses a filter that it doesn't know.
            "waiting": wanted.waiting or None,
        }
        del query["period"]
        while page.get("next", True):
            page = self._client.call("GET", "/jobs", **query, limit=500, cursor=page.get("next"))
            for each in page.get("unreadable", ()):
                self._warn(each["message"])
            yield from page["jobs"]

    def events(self, job_id: str, *, output: bool, after: int, on_poll: OnPoll) -> Iterator[Item]:
        return self._follow(f"/jobs/{job_id}/events", {"output": output, "after": after}, on_poll)

    def logs(
        self, state: JobState, action: str | None, attempt: int | None, on_poll: OnPoll | None
    ) -> Iterator[Item]:
        logs.chosen_attempts(state, action, attempt)
        query = {"action": action, "attempt": attempt, "follow": bool(on_poll)}
        return self._follow(f"/jobs/{state.job.id}/logs", query, on_poll or (lambda: None))

    def tail(self, job: Job, attempt: Attempt) -> bytes:
        return b"".join(
            self._client.stream(
                f"/jobs/{job.id}/tail", action=attempt.action, attempt=attempt.number
            )
        )

    def archive(self, job: Job, artifact: "ArtifactRef", start: int) -> Iterator[bytes]:
        archive = artifact.archive
        return self._client.stream(
            f"/jobs/{job.id}/archive",
            action=artifact.action,
            name=archive.name,
            size=archive.size,
            start=start,
        )

    def decide(
        self, state: JobState, name: str, *, approved: bool, user: str, comment: str
    ) -> ApprovalDecision:
        path = f"/jobs/{state.job.id}/{'approve' if approved else 'reject'}"
        given = self._client.call("POST", path, {"action": name, **_if_given(comment=comment)})
        return ApprovalDecision(
            approved=approved,
            user=given["by"],
            time=seconds_of(given["at"]) or 0.0,
            comment=given.get("comment", ""),
        )

    def _intervene(self, prefix: str, name: str, asked: Intervention, *, dry_run: bool) -> Json:
        body = {"action": name, "dry_run": dry_run, **_if_given(outputs=asked.outputs)}
        path = f"/jobs/{segment(prefix)}/{asked.verb}"
        return dict(self._client.call("POST", path, body, slow=True))

    def _resume(self, prefix: str, options: "ResumeOptions", *, dry_run: bool) -> Json:
        body = {
            "branch": options.changes.branch,
            "reload": options.changes.reload,
            "params": options.changes.params,
            "from": options.changes.start_from,
            "repo": options.repo and absolute_address(options.repo),
            "assume_lost": options.assume_lost,
            "dry_run": dry_run,
            **_if_given(
                wait_for_cleanup=options.wait_for_cleanup,
                only=options.changes.only,
                skip=options.changes.skip,
                until=options.changes.until,
                keep_complete=options.changes.keep_complete,
                no_cache=options.changes.no_cache,
            ),
        }
        return dict(self._client.call("POST", f"/jobs/{segment(prefix)}/resume", body, slow=True))

    def _record(self, prefix: str, *, journal: bool) -> Record:
        answer = self._client.call("GET", f"/jobs/{segment(prefix)}/record", journal=journal)
        try:
            return msgspec.convert(answer, Record)
        except msgspec.ValidationError as error:
            raise Unavailable(
                f"the server's answer is not understood, so upgrade Leader: {error}"
            ) from None

    def _follow(self, path: str, query: dict[str, Any], on_poll: OnPoll) -> Iterator[Item]:
        """Follow a stream. If a replica breaks off, go on through another, and yield nothing twice."""
        given: dict[tuple[str, int], int] = {}
        failures = 0
        while (failures := failures + 1) <= MAX_TRIES_WITHOUT_PROGRESS:
            for line in self._lines(path, query):
                failures = 0
                on_poll()
                if line["type"] == "end":
                    return
                if line["type"] == "error":
                    raise http_protocol.as_error(line)
                item = http_protocol.as_item(line)
                if isinstance(item, Event):
                    query["after"] = item.seq
                elif isinstance(item, LogChunk):
                    item = _what_is_new(item, given)
                if item:
                    yield item
            time.sleep(RETRY_SECONDS)
        raise Unavailable("the server keeps closing the connection")

    def _lines(self, path: str, query: dict[str, Any]) -> Iterator[Json]:
        """Yield a stream's lines until the connection breaks. Raise an error if none can be made."""
        rest, stream = b"", self._client.stream(path, **query)
        with contextlib.suppress(ConnectionLost):
            for data in stream:
                *whole, rest = (rest + data).split(b"\n")
                yield from map(json.loads, whole)


def _new_job(request: RunRequest, job_id: str | None) -> Json:
    JobIdentity(user="", job_id=job_id, name=request.name)  # this checks them in the flags' words
    optional = _if_given(
        wait_for_cleanup=request.wait_for_cleanup, until=request.until, no_cache=request.no_cache
    )
    if request.priority is not None:
        optional["priority"] = request.priority
    return source_json(request) | {"name": request.name, "id": job_id} | optional


def _if_given(**fields: Any) -> Json:
    """Leave the defaults out, since a server of an earlier release refuses a field that it doesn't know."""
    return {name: value for name, value in fields.items() if value}


def _what_is_new(chunk: LogChunk, given: dict[tuple[str, int], int]) -> LogChunk | None:
    key, end = (chunk.action, chunk.attempt), chunk.offset + len(chunk.data)
    if (start := max(given.get(key, 0), chunk.offset)) >= end:
        return None
    given[key] = end
    return structs.replace(chunk, offset=start, data=chunk.data[start - chunk.offset :])
