"""Reads and writes the cache, outside the controller's thread.

A hit gives the job its own copy of the artifacts, so removing one job's history harms no other.
Each team has its own entries, so none can read or plant another's results.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from leader.core.model.effects import CacheLookup, CacheStore, KeyParts
from leader.core.model.facts import CacheResult
from leader.core.model.formatting import first_few
from leader.core.model.names import for_team
from leader.core.model.state import ActionResult, Job
from leader.ports.storage import Storage
from leader.runtime.thread_pool import Background
from leader_executor import wire


class CacheEntry(Struct, kw_only=True, rename={"result": "product"}):
    job: str
    slug: Annotated[str, Meta(pattern=r"\A[\w-]+\Z")]
    time: float
    result: ActionResult


class LatestKey(Struct, kw_only=True):
    """Describes the key that an action's latest result was stored under, to explain a miss."""

    job: str
    digests: dict[str, str]


class Cache:
    def __init__(
        self,
        job: Job,
        storage: Storage,
        background: Background,
        post: Callable[[CacheResult | None], None],
    ) -> None:
        self.unwritten: set[str] = set()
        self._job = job
        self._storage = storage
        self._background = background
        self._post = post

    def look_up(self, effect: CacheLookup) -> None:
        def read() -> None:
            try:
                self._post(self._read_entry(effect))
            except OSError as error:
                self._post(CacheResult(effect.action, effect.key, problem=str(error)))

        self._background(read)

    def store(self, effect: CacheStore) -> None:
        job = self._job
        entry = CacheEntry(job=job.id, slug=job.slug, time=effect.time, result=effect.result)

        latest = LatestKey(job=job.id, digests=effect.parts.digests)

        def write() -> None:
            with contextlib.suppress(OSError):  # a failed write only costs a later job a miss
                self._storage.write_cache(self._own(effect.key), msgspec.json.encode(entry))
                self._storage.write_cache(
                    self._own(effect.parts.action_key), msgspec.json.encode(latest)
                )
            self.unwritten.discard(effect.key)
            self._post(None)

        self.unwritten.add(effect.key)
        self._background(write)

    def _own(self, key: str) -> str:
        return for_team(self._job.team, key)

    def _read_entry(self, effect: CacheLookup) -> CacheResult:
        miss = functools.partial(CacheResult, effect.action, effect.key)
        try:
            entry = msgspec.json.decode(
                self._storage.read_cache(self._own(effect.key)) or b"", type=CacheEntry
            )
        except (msgspec.DecodeError, UnicodeError):
            return miss(miss=self._what_differs(effect.parts))
        if entry.time < effect.not_before:
            return miss(miss=f"its result from {entry.job} is older than its `ttl`")
        if not (archive := entry.result.archive):
            return CacheResult(effect.action, effect.key, entry.result, entry.job)
        # The copy is named by its content, so a later hit under the same key replaces nothing in use.
        own = structs.replace(archive, name=f"cached-{archive.digest[:32]}")
        gone = f"the artifacts of its result from {entry.job} are gone"
        if "/" in archive.name + own.name:
            return miss(miss=gone)
        for number, (part, size) in enumerate(wire.parts(archive.name, archive.size)):
            as_part = wire.part_name(own.name, number)
            if not self._storage.artifacts.copy_from(entry.slug, part, size, as_part=as_part):
                return miss(miss=gone)
        return CacheResult(
            effect.action, effect.key, structs.replace(entry.result, archive=own), entry.job
        )

    def _what_differs(self, parts: KeyParts) -> str:
        try:
            stored = self._storage.read_cache(self._own(parts.action_key)) or b""
            latest = msgspec.json.decode(stored, type=LatestKey)
        except (msgspec.DecodeError, UnicodeError):
            return "it has no earlier result"
        now, before = parts.digests, latest.digests
        if changed := [name for name in {**now, **before} if now.get(name) != before.get(name)]:
            return f"changed since its result from {latest.job}: {first_few(changed, 10)}"
        return f"its result from {latest.job} has been removed"
