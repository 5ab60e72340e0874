"""Holds what the backfills of schedules and of pipelines share: their range, limits and answer."""

import itertools
import time
from collections.abc import Iterator
from typing import TypeVar

from leader.definition.parsing.cron import Cron
from leader.errors import BadInput
from leader.runtime.events import Json, timestamp

MAX_BACKFILL = 1000

Slot = TypeVar("Slot")


def period(cron: Cron, first: str, last: str) -> tuple[float, float]:
    """Return the time after which a backfill's slots begin, and the time up to which they go."""
    start, end = cron.read_time(first, as_end=False), cron.read_time(last, as_end=True)
    if start > end:
        raise BadInput(f"{first} is after {last}")
    return start - 0.001, min(end, time.time())


def limited(slots: Iterator[Slot]) -> list[Slot]:
    if len(found := list(itertools.islice(slots, MAX_BACKFILL + 1))) > MAX_BACKFILL:
        raise BadInput(f"that is more than the limit of {MAX_BACKFILL} slots: take a shorter range")
    return found


def slot_json(job_id: str, slot: float, state: str, *, new: bool, rerun: bool) -> Json:
    return {"id": job_id, "slot": timestamp(slot), "new": new, "rerun": rerun, "state": state}
