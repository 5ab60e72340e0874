"""What the store's bytes mean.

A job's record is JSON. Its journal is a row of entries, each a 4-byte big-endian length and that
many bytes of zlib-compressed JSON (`Changes`). The first entry holds the plan.
"""

import zlib
from collections.abc import Iterator

import msgspec

from leader.core.records import Changes, Job, JobState
from leader.errors import BadInput, Unavailable
from leader.ports.store import Head, Store, UnknownJob

MAX_ID = 63
JOBS_A_READ = 200


def encode_job(job: Job) -> bytes:
    return msgspec.json.encode(job)


def decode_job(head: Head) -> Job:
    try:
        return msgspec.json.decode(head.record, type=Job)
    except msgspec.DecodeError as error:
        raise Unavailable(f"a stored job is damaged: {error}") from None


def each_job(store: Store) -> Iterator[Job]:
    """A few at a time, so that a long history takes no more memory than a short one."""
    ids = store.ids()
    for start in range(0, len(ids), JOBS_A_READ):
        yield from map(decode_job, store.heads(ids[start : start + JOBS_A_READ]))


def encode_changes(changes: Changes) -> bytes:
    text = msgspec.json.encode(changes)
    # Setting up the usual window takes longer than packing a small entry does.
    packed = zlib.compress(text, 3, wbits=11 if len(text) < 4096 else zlib.MAX_WBITS)
    return len(packed).to_bytes(4) + packed


def decode_changes(data: bytes) -> Iterator[Changes]:
    start = 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        try:
            changes = msgspec.json.decode(zlib.decompress(data[start + 4 : end]), type=Changes)
        except (zlib.error, msgspec.DecodeError) as error:
            raise Unavailable(f"a stored job is damaged: {error}") from None
        yield changes
        start = end


def load(store: Store, job_id: str) -> tuple[JobState, Head]:
    head = store.head(job_id)
    return replay(decode_job(head), store.read(job_id, 0, head.length)), head


def replay(job: Job, data: bytes) -> JobState:
    entries = decode_changes(data)
    plan = next(entries).plan
    assert plan is not None
    state = JobState(job, plan)
    for changes in entries:
        state.apply(changes)
    return state


def is_valid_id(text: str) -> bool:
    plain = text.isascii() and all(letter.isalnum() or letter in "._-" for letter in text)
    return plain and text[:1].isalnum() and len(text) <= MAX_ID


def resolve_id(store: Store, prefix: str) -> str:
    if not is_valid_id(prefix):
        raise UnknownJob(prefix)
    try:
        store.head(prefix)
    except UnknownJob:
        matches = sorted(job_id for job_id in store.ids() if job_id.startswith(prefix))
        if not matches:
            raise
        if len(matches) > 1:
            raise BadInput(
                f"{prefix!r} begins {len(matches)} ids: {', '.join(matches[:8])}"
            ) from None
        return matches[0]
    return prefix
