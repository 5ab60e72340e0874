"""Calls one URL at least once for each job's end, signed as Standard Webhooks specifies."""

import base64
import binascii
import contextlib
import hmac
import html
import json
import time
from collections.abc import Callable

import urllib3
from msgspec import Struct

from leader.app import log
from leader.app.http_pool import pool_for, root_cause
from leader.app.outbox import Outbox
from leader.app.views.jobs import job_json
from leader.core.model.failure_cause import cause_of_failure
from leader.core.model.job_state import JobState
from leader.core.model.state import SKIPPED_PREFIX, State
from leader.errors import BadInput
from leader.ports.store import Store
from leader.runtime.events import timestamp

ANSWER_SECONDS = 10
GIVE_UP_SECONDS = 86400.0
# The body must fit in a record of the store, where it is quoted once more.
MAX_BYTES = 100_000
SECRET_PREFIX = "whsec_"


class WebhookDelivery(Struct, frozen=True):
    job: str
    written: float
    body: str


class Webhooks:
    def __init__(
        self, store: Store, url: str | None, secret: str | None, count: Callable[[str], None]
    ) -> None:
        self._outbox = Outbox(store, "webhooks", WebhookDelivery, GIVE_UP_SECONDS)
        self._url = url
        self._key = signing_key(secret)
        self._count = count
        self._pool = pool_for(url or "")

    def post(self, state: JobState) -> None:
        """Store a delivery, which the primary replica then sends."""
        if not self._url:
            return
        job = state.job
        body = {
            "type": "job.ended",
            "timestamp": timestamp(job.ended),
            "text": _text(state),
            "data": job_json(job, None),
        }
        text = json.dumps(body, ensure_ascii=False)
        if len(text.encode()) > MAX_BYTES:
            brief = job_json(job, None) | {
                "params": {},
                "message": job.message[:2000],
                "leaked": [],
            }
            text = json.dumps(body | {"data": brief}, ensure_ascii=False)
        key = f"{int((job.ended or 0) * 1000):014d}-{job.slug}-{job.generation}"
        self._outbox.add(key, WebhookDelivery(job.id, time.time(), text))

    def send(self, is_primary: Callable[[], bool]) -> None:
        outbox = self._outbox
        for key in outbox.waiting() if self._url and is_primary() else []:
            if not outbox.is_due(key) or not is_primary() or not (row := outbox.table.get(key)):
                continue
            problem = self._deliver(key, row.record.body.encode())
            self._count(result := outbox.settle({key: row}, sent=not problem))
            if problem:
                ending = ": giving up" if result == "dropped" else ""
                log.warn(f"the webhook {problem}{ending}", job=row.record.job)

    def _deliver(self, key: str, body: bytes) -> str | None:
        """Send a delivery, and return what went wrong. That never quotes the URL, which may be a secret."""
        now = str(int(time.time()))
        headers = {"Content-Type": "application/json", "webhook-id": key, "webhook-timestamp": now}
        if self._key:
            signature = hmac.digest(self._key, f"{key}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        try:
            response = self._pool.request(
                "POST",
                self._url or "",
                body=body,
                headers=headers,
                timeout=ANSWER_SECONDS,
                preload_content=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = root_cause(error)
            return (
                f"can't be reached: {cause if isinstance(cause, OSError) else type(cause).__name__}"
            )
        response.close()
        return f"answers {response.status}" if response.status >= 300 else None


def signing_key(secret: str | None) -> bytes | None:
    """Return the key that `webhook-secret` stands for, or raise `BadInput`."""
    if not secret:
        return None
    if not secret.startswith(SECRET_PREFIX):
        return secret.encode()
    text = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    with contextlib.suppress(binascii.Error):
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    raise BadInput(f"webhook-secret: what follows {SECRET_PREFIX} must be Base64")


def _text(state: JobState) -> str:
    """Return the text for Slack, escaped because a `<` would begin a link or a mention."""
    job = state.job
    cause = cause_of_failure(state) or job.message.removeprefix(SKIPPED_PREFIX)
    if job.skipped:
        result = "was skipped"
    elif job.state is State.FAILED:
        result = "has failed"
    else:
        result = f"is {job.state}"
    text = f"{job.name} ({job.id}) {result}"
    return html.escape(f"{text}. {cause[:500]}" if cause else text, quote=False)
