"""A worker loop on a SQLite jobs table. Usage: python -m tests.fleets.table_worker FILE QUEUE"""

import os
import signal
import sqlite3
import sys
import time
from contextlib import nullcontext

import headway
from tests.fleets.work import is_on, perform

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, queue TEXT, status TEXT DEFAULT 'pending',
    kind TEXT DEFAULT 'plain', retries INTEGER DEFAULT 0, back_off REAL DEFAULT 0,
    attempts INTEGER DEFAULT 0, error TEXT, pid INTEGER,
    enqueued_at REAL, run_at REAL, started_at REAL, finished_at REAL
);
CREATE INDEX by_state ON jobs (status, queue, run_at);
"""
CLAIM = """
UPDATE jobs SET status = 'running', started_at = :now, attempts = attempts + 1, pid = :pid
WHERE id = (
    SELECT id FROM jobs WHERE status IN ('pending', 'retrying') AND queue = :queue
    AND coalesce(run_at, 0) <= :now ORDER BY coalesce(run_at, enqueued_at) LIMIT 1
) RETURNING id, kind, retries, back_off, attempts
"""


def connect(path):
    db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = OFF")
    return db


def run_one(db, queue, job_id, kind, retries, back_off, attempts):
    watched = headway.job(queue, id=job_id, attempt=attempts, canary=kind == "canary")
    try:
        with watched if os.environ["FLEET_SDK"] else nullcontext():
            if kind != "canary" and not headway.drill(kind):
                perform(kind)
    except Exception as error:
        dead = attempts > retries
        db.execute(
            "UPDATE jobs SET status = ?, error = ?, run_at = ?, finished_at = ? WHERE id = ?",
            (
                "dead" if dead else "retrying",
                type(error).__name__,
                time.time() + back_off,
                time.time() if dead else None,
                job_id,
            ),
        )
    else:
        done = "UPDATE jobs SET status = 'done', finished_at = ? WHERE id = ?"
        db.execute(done, (time.time(), job_id))


def main(path, queue):
    db, stopping = connect(path), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    print("ready", flush=True)
    while not stopping:
        claim = {"now": time.time(), "pid": os.getpid(), "queue": queue}
        if not is_on("frozen") and (rows := db.execute(CLAIM, claim).fetchall()):
            run_one(db, queue, *rows[0])
        else:
            time.sleep(0.05)


if __name__ == "__main__":
    main(*sys.argv[1:])
