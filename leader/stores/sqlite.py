"""Jobs in one SQLite file: the store that needs no set-up."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from leader.errors import NotOwner, Unavailable
from leader.ports.store import FORMAT_VERSION, Head, JobExists, Owner, UnknownJob, check_format

BUSY_SECONDS = 5.0
SCHEMA = (
    "CREATE TABLE installation (id TEXT NOT NULL)",
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        record BLOB NOT NULL,
        length INTEGER NOT NULL,
        writer TEXT NOT NULL,  -- the token of the last to acquire the job: the fence
        owner BLOB NOT NULL,
        expires REAL NOT NULL,
        cancel_round INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE journal (
        job TEXT NOT NULL,
        start INTEGER NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (job, start)
    )""",
    """CREATE TABLE notes (
        job TEXT NOT NULL,
        key TEXT NOT NULL,
        note BLOB NOT NULL,
        PRIMARY KEY (job, key)
    )""",
)


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self.name = f"the SQLite store {path}"
        self._lock = threading.Lock()
        with self._errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Made here, so that only the user can read the jobs' keys.
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._db = sqlite3.connect(
                path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = FULL")
        try:
            version = self.query("PRAGMA user_version")[0][0] or self._set_up()
            check_format(version, self.name)
        except BaseException:
            self.close()
            raise

    def installation(self) -> str:
        return str(self.query("SELECT id FROM installation")[0][0])

    def create(self, job_id: str, data: bytes, record: bytes, owner: Owner) -> "SqliteLease":
        with self.transaction() as db:
            added = db.execute(
                "INSERT OR IGNORE INTO jobs (id, record, length, writer, owner, expires)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (job_id, record, len(data), *_tenure(owner)),
            )
            if not added.rowcount:
                raise JobExists(f"the id {job_id!r} is in use")
            db.execute("INSERT INTO journal VALUES (?, 0, ?)", (job_id, data))
        return SqliteLease(self, job_id, owner)

    def acquire(self, job_id: str, owner: Owner, *, evict: str | None = None) -> "SqliteLease":
        with self.transaction() as db:
            row = db.execute("SELECT writer, expires FROM jobs WHERE id = ?", (job_id,)).fetchone()
            if not row:
                raise UnknownJob(job_id)
            if row[1] > time.time() and row[0] != evict:
                raise NotOwner(f"another leader owns {job_id}")
            db.execute(
                "UPDATE jobs SET writer = ?, owner = ?, expires = ? WHERE id = ?",
                (*_tenure(owner), job_id),
            )
        return SqliteLease(self, job_id, owner)

    def ids(self) -> list[str]:
        return [row[0] for row in self.query("SELECT id FROM jobs")]

    def head(self, job_id: str) -> Head:
        rows = self.query("SELECT record, length, owner, expires FROM jobs WHERE id = ?", job_id)
        if not rows:
            raise UnknownJob(job_id)
        return _head(*rows[0])

    def heads(self) -> list[Head]:
        return [
            _head(*row) for row in self.query("SELECT record, length, owner, expires FROM jobs")
        ]

    def tidy(self, owner: Owner) -> None:
        """Transactions leave no remains."""

    def read(self, job_id: str, start: int, end: int) -> bytes:
        sql = "SELECT data FROM journal WHERE job = ? AND start >= ? AND start < ? ORDER BY start"
        return b"".join(row[0] for row in self.query(sql, job_id, start, end))

    def request_cancel(self, job_id: str, round: int) -> None:
        with self.transaction() as db:
            sql = "UPDATE jobs SET cancel_round = max(cancel_round, ?) WHERE id = ?"
            if not db.execute(sql, (round, job_id)).rowcount:
                raise UnknownJob(job_id)

    def leave_note(self, job_id: str, key: str, note: bytes) -> bytes:
        with self.transaction() as db:
            sql = "INSERT OR IGNORE INTO notes SELECT id, ?, ? FROM jobs WHERE id = ?"
            db.execute(sql, (key, note, job_id))
            sql = "SELECT note FROM notes WHERE job = ? AND key = ?"
            if not (row := db.execute(sql, (job_id, key)).fetchone()):
                raise UnknownJob(job_id)
        return bytes(row[0])

    def close(self) -> None:
        with self._lock, contextlib.suppress(sqlite3.Error):
            self._db.close()

    def query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._errors():
            return self._db.execute(sql, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"{self.name} can't be used: {error}") from None

    def _set_up(self) -> int:
        # Changing the journal mode fails at once, rather than waits, if another process is at it.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                break
            except Unavailable as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with self.transaction() as db:
            if version := db.execute("PRAGMA user_version").fetchone()[0]:
                return int(version)
            for statement in SCHEMA:
                db.execute(statement)
            db.execute("INSERT INTO installation VALUES (?)", (os.urandom(6).hex(),))
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        return FORMAT_VERSION


class SqliteLease:
    """Expires unless renewed, as a ZooKeeper session does, so a frozen leader can be replaced."""

    def __init__(self, store: SqliteStore, job_id: str, owner: Owner) -> None:
        self._store = store
        self._job_id = job_id
        self._owner = owner
        self._renewal_failed = False
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="leader-lease", daemon=True)
        self._renewer.start()

    def append(self, at: int, data: bytes, record: bytes) -> None:
        with self._store.transaction() as db:
            fenced = db.execute(
                "UPDATE jobs SET record = ?, length = ? WHERE id = ? AND writer = ?",
                (record, at + len(data), self._job_id, self._owner.token),
            )
            if not fenced.rowcount:
                raise self._deposed()
            db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", (self._job_id, at, data))

    def poll(self) -> int:
        if self._renewal_failed:  # a full disk, say, which a read wouldn't show
            self._expire_at(time.time() + self._owner.session_timeout)
        sql = "SELECT cancel_round FROM jobs WHERE id = ? AND writer = ?"
        if not (rows := self._store.query(sql, self._job_id, self._owner.token)):
            raise self._deposed()
        return int(rows[0][0])

    def notes(self, keys: Sequence[str]) -> dict[str, bytes]:
        rows = self._store.query("SELECT key, note FROM notes WHERE job = ?", self._job_id)
        wanted = set(keys)
        return {key: note for key, note in rows if key in wanted}

    def delete(self) -> None:
        with self._store.transaction() as db:
            sql = "DELETE FROM jobs WHERE id = ? AND writer = ?"
            if not db.execute(sql, (self._job_id, self._owner.token)).rowcount:
                raise self._deposed()
            db.execute("DELETE FROM journal WHERE job = ?", (self._job_id,))
            db.execute("DELETE FROM notes WHERE job = ?", (self._job_id,))

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(Unavailable):
            self._expire_at(0)

    def _renew(self) -> None:
        while not self._released.wait(self._owner.session_timeout / 4):
            try:
                self._expire_at(time.time() + self._owner.session_timeout)
            except Unavailable:
                self._renewal_failed = True

    def _expire_at(self, expires: float) -> None:
        with self._store.transaction() as db:
            sql = "UPDATE jobs SET expires = ? WHERE id = ? AND writer = ?"
            db.execute(sql, (expires, self._job_id, self._owner.token))
        self._renewal_failed = False

    def _deposed(self) -> NotOwner:
        return NotOwner(f"another leader has taken over {self._job_id}")


def _tenure(owner: Owner) -> tuple[str, bytes, float]:
    return owner.token, msgspec.json.encode(owner), time.time() + owner.session_timeout


def _head(record: bytes, length: int, owner: bytes, expires: float) -> Head:
    live = msgspec.json.decode(owner, type=Owner) if expires > time.time() else None
    return Head(record=record, length=length, owner=live)
