"""Records when each token was last used. A replica writes that once a minute at most."""

import math
import time

from leader.ports.store import Store
from leader.runtime.persistence.tables import Table

WRITE_SECONDS = 60.0
KEY_LENGTH = 40


class TokenUse:
    """Goes by a token's digest, so that a new token of the same name starts unused."""

    def __init__(self, store: Store) -> None:
        self._table = Table(store.key_values, "token-use", float)
        self._unwritten: dict[str, float] = {}
        self._written_at: dict[str, float] = {}

    def note(self, digest: str) -> None:
        self._unwritten[digest[:KEY_LENGTH]] = time.time()

    def write(self) -> None:
        for key in list(self._unwritten):
            if time.monotonic() - self._written_at.get(key, -math.inf) >= WRITE_SECONDS:
                self._raise_to(key, self._unwritten.pop(key))
                self._written_at[key] = time.monotonic()

    def latest(self, digests: list[str]) -> list[float | None]:
        keys = [digest[:KEY_LENGTH] for digest in digests]
        stored = {key: row.record for key, row in self._table.rows(keys).items()}
        return [max(stored.get(key, 0.0), self._unwritten.get(key, 0.0)) or None for key in keys]

    def keep_only(self, digests: list[str]) -> None:
        kept = {digest[:KEY_LENGTH] for digest in digests}
        for key, row in self._table.rows().items():
            if key not in kept:
                self._table.delete(key, row.version)

    def _raise_to(self, key: str, used: float) -> None:
        self._table.update(key, lambda stored: max(stored or 0.0, used))
