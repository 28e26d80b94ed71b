"""The shop's jobs table: an ordinary SQLite queue that knows nothing of Headway."""

import random
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from headway.demo.tasks import EXPORT, Task, tasks_of

BACK_OFF_S = 0.4

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, queue TEXT NOT NULL, status TEXT NOT NULL DEFAULT 'pending',
    task TEXT, recipient TEXT, attempts INTEGER NOT NULL DEFAULT 0, error TEXT,
    enqueued_at REAL NOT NULL, run_at REAL NOT NULL, started_at REAL, finished_at REAL
);
CREATE INDEX jobs_by_state ON jobs (status, queue, run_at);
CREATE TABLE frozen (queue TEXT PRIMARY KEY);
CREATE TABLE release AS SELECT 0 AS is_bad;
"""
_CLAIM = """
UPDATE jobs SET status = 'running', started_at = :now, attempts = attempts + 1
WHERE id = (
    SELECT id FROM jobs
    WHERE status IN ('pending', 'retrying') AND queue = :queue AND run_at <= :now
        AND queue NOT IN (SELECT queue FROM frozen)
    ORDER BY run_at LIMIT 1
)
RETURNING id, task, recipient, attempts, run_at
"""


class Row(NamedTuple):
    id: int
    task: str
    recipient: str | None
    attempts: int
    run_at: float


class JobsTable:
    """Each thread or process opens its own."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
        self._db.execute("PRAGMA synchronous = OFF")

    def create(self) -> None:
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def enqueue(
        self,
        queue: str,
        count: int = 1,
        task: Task | None = None,
        *,
        recipient: str | None = "ada",
        delay: float = 0,
    ) -> None:
        now, usual = time.time(), tasks_of(queue)
        names: list[str | None] = [task.name if task else None] * count
        if usual and not task:
            names = [t.name for t in random.choices(usual, [t.share for t in usual], k=count)]
        self._db.executemany(
            "INSERT INTO jobs (queue, task, recipient, enqueued_at, run_at) VALUES (?, ?, ?, ?, ?)",
            [(queue, name, recipient, now, now + delay) for name in names],
        )

    def claim(self, queue: str) -> Row | None:
        rows = self._db.execute(_CLAIM, {"queue": queue, "now": time.time()}).fetchall()
        return Row(*rows[0]) if rows else None

    def finish(self, row: Row) -> None:
        done = "UPDATE jobs SET status = 'done', finished_at = ? WHERE id = ?"
        self._db.execute(done, (time.time(), row.id))

    def retry(self, row: Row, error: Exception) -> None:
        again = "UPDATE jobs SET status = 'retrying', run_at = ?, error = ? WHERE id = ?"
        self._db.execute(again, (time.time() + BACK_OFF_S, type(error).__name__, row.id))

    def give_up(self, row: Row, error: str) -> None:
        dead = "UPDATE jobs SET status = 'dead', finished_at = ?, error = ? WHERE id = ?"
        self._db.execute(dead, (time.time(), error, row.id))

    def begin_export(self) -> None:
        """A report that is nearly done, since nobody would watch a demo for ten minutes."""
        self._db.execute(
            "INSERT INTO jobs "
            "(queue, task, status, attempts, enqueued_at, run_at, started_at) "
            "VALUES ('exports', :task, 'running', 1, :at, :at, :at)",
            {"task": EXPORT.name, "at": time.time() - 0.9 * EXPORT.seconds},
        )

    def finish_export(self) -> None:
        self._db.execute(
            "UPDATE jobs SET status = 'done', finished_at = ? "
            "WHERE queue = 'exports' AND status = 'running'",
            (time.time(),),
        )

    def deploy(self, *, is_bad: bool) -> None:
        self._db.execute("UPDATE release SET is_bad = ?", (is_bad,))

    def is_release_bad(self) -> bool:
        return bool(self._db.execute("SELECT is_bad FROM release").fetchall()[0][0])

    def freeze(self, queue: str) -> None:
        """From now on its workers stay alive and take nothing."""
        self._db.execute("INSERT INTO frozen VALUES (?)", (queue,))

    def thaw(self) -> None:
        self._db.execute("DELETE FROM frozen")

    def mend_recipients(self) -> None:
        self._db.execute("UPDATE jobs SET recipient = 'ada' WHERE recipient IS NULL")

    def prune(self) -> None:
        old = "DELETE FROM jobs WHERE status IN ('done', 'dead') AND finished_at < ?"
        self._db.execute(old, (time.time() - 60,))
