"""Records who did what to whose job, unit, schedule or token. Only the latest entries are stored."""

import itertools
import os
import time
from collections.abc import Iterator

from msgspec import Struct, structs

from leader.app import log
from leader.core.model.formatting import valid_text
from leader.errors import LeaderError
from leader.ports.store import Store
from leader.runtime.events import Json, timestamp
from leader.runtime.persistence.tables import Table

KEPT = 10_000
MAX_TEXT = 500
ENTRIES_PER_READ = 500


class AuditRecord(Struct, frozen=True, kw_only=True):
    time: float
    actor: str
    owner: str | None
    verb: str
    subject: str
    detail: str
    address: str | None


class AuditFilter(Struct, frozen=True, kw_only=True):
    """Holds texts that an entry's fields must contain, in any case."""

    actor: str = ""
    verb: str = ""
    subject: str = ""
    before: str = ""
    """Holds the id of the last entry of the page before."""

    def matches(self, entry: AuditRecord) -> bool:
        pairs = ((self.actor, entry.actor), (self.verb, entry.verb), (self.subject, entry.subject))
        return all(part.strip().casefold() in whole.casefold() for part, whole in pairs)


EVERYTHING = AuditFilter()


class Audit:
    def __init__(self, store: Store) -> None:
        self._table = Table(store.key_values, "audit", AuditRecord)

    def record(
        self,
        actor: str,
        verb: str,
        subject: str,
        *,
        owner: str | None,
        detail: str = "",
        address: str | None = None,
    ) -> None:
        """Log and store an entry. It never raises an error, since what it records has already happened."""
        subject, detail = valid_text(subject[:MAX_TEXT]), valid_text(detail[:MAX_TEXT])
        entry = AuditRecord(
            time=time.time(),
            actor=actor,
            owner=owner,
            verb=verb,
            subject=subject,
            detail=detail,
            address=address,
        )
        log.info("audit", **_json(entry))
        try:
            self._table.put(f"{time.time_ns() // 1000:017d}-{os.urandom(3).hex()}", entry, None)
        except LeaderError as error:
            log.warn(f"an audit entry is only in this log: {error}")

    def latest(self, limit: int, wanted: AuditFilter = EVERYTHING) -> list[Json]:
        """Return the latest entries that match, newest first."""
        return list(itertools.islice(self._matching(wanted, limit), limit))

    def _matching(self, wanted: AuditFilter, limit: int) -> Iterator[Json]:
        newest_first = self._table.keys()[::-1]
        keys = [key for key in newest_first if not wanted.before or key < wanted.before]
        start, size = 0, min(limit, ENTRIES_PER_READ)
        while batch := keys[start : start + size]:
            for key, (entry, _) in self._table.rows(batch).items():
                if wanted.matches(entry):
                    yield {"id": key, **_json(entry)}
            start, size = start + size, ENTRIES_PER_READ

    def prune(self) -> None:
        for key in self._table.keys()[:-KEPT]:
            self._table.delete(key, 0)


def _json(entry: AuditRecord) -> Json:
    return structs.asdict(entry) | {"time": timestamp(entry.time)}
