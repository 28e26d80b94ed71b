"""The size of a SQLite store that holds 31 days of samples and baselines of 1,000 queues.

A few queues go through the real engine and roll-ups for 25 hours, with the time passed in. Those
that are not idle have the traffic of `scale`. Copies of their rows then fill a store to each
step's retention.
"""

import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import sqlalchemy as sa

from benchmarks.scale import TRAFFIC
from headway.config.load import Config
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.model.durations import DAY_S, HOUR_S
from headway.model.figures import EMPTY
from headway.model.processes import Received
from headway.model.readings import QueueReading, Reading
from headway.model.reports import Report
from headway.monitor.watch import engine_for
from headway.sources import kind_of
from headway.store.database import Store
from headway.store.queues.history import History
from headway.store.queues.roll_ups import CHUNK_S, KEPT
from headway.store.queues.sample_rows import SHARD
from headway.store.queues.tables import baselines, sample_batches, sample_chunks

QUEUES, POLL_S, BEGAN = 1000, 5, 20_000 * DAY_S


def received(names, second, tally):
    said = {"process": "p", "seq": second, "since": second - 1, "at": second, "system": "celery"}
    said |= {"worker": "w", "serves": names, "slots": 2 * len(names)}
    said["queues"] = {name: tally(second) for name in names}
    return Received(msgspec.convert(said, Report), BEGAN + second, second)


def live_a_day(store, count, tally):
    names, history = [f"q{n}" for n in range(count)], History(store)
    engine = engine_for(Config(), ProcessRegistry((), BEGAN))
    engine.add_source("shop", kind_of("celery"))
    reading = Reading(tuple(QueueReading(name, EMPTY, EMPTY, EMPTY, EMPTY) for name in names))
    for second in range(POLL_S, int(25.1 * HOUR_S), POLL_S):
        now, past = BEGAN + second, range(second - POLL_S + 1, second + 1)
        reports = [received(names, each, tally) for each in past] if tally else []
        out = engine.step(Inputs([SourceRead("shop", now, reading)], reports), now)
        rows = history.rows(out.samples)
        with store.write(durable=False) as db:
            history.add_rows(db, rows)
        if not second % 60:
            history.roll_up(now)
    assert {queue.cause for queue in out.verdicts[0].queues} == {"flowing" if tally else "idle"}
    return [msgspec.msgpack.encode(each) for each in engine.baselines().values()]


def fill(db, lived, learned):
    def bodies(table, step):
        return lived.scalars(sa.select(table.c.body).where(table.c.step == step)).all()

    for step, kept_s in KEPT.items():
        # Polls are never moved to chunks. Of the other steps, one chunk's time is in batches.
        batches = int(CHUNK_S[step] / step if step else kept_s / POLL_S)
        real, shards = bodies(sample_batches, step), range(0, QUEUES, len(learned))
        for at in range(batches):
            row = {"step": step, "at": at, "body": real[at % len(real)]}
            db.execute(sample_batches.insert(), [row | {"first_key": key} for key in shards])
        real = bodies(sample_chunks, step)
        for at in range(int(kept_s / CHUNK_S[step]) if step else 0):
            row = {"step": step, "first_at": at, "last_at": at}
            rows = [row | {"queue": n, "body": real[(n + at) % len(real)]} for n in range(QUEUES)]
            db.execute(sample_chunks.insert(), rows)
    rows = [{"queue": str(n), "body": learned[n % len(learned)]} for n in range(QUEUES)]
    db.execute(baselines.insert().values(saved_at=0), rows)


def main():
    for name, count in (("idle", SHARD), ("plain", 4), ("mixed", 4)):
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Store(f"sqlite:///{folder}/day.db")) as day,
        ):
            learned = live_a_day(day, count, TRAFFIC.get(name))
            month = Store(f"sqlite:///{folder}/month.db")
            with closing(month), day.read() as lived, month.write() as db:
                fill(db, lived, learned)
            size = Path(folder, "month.db").stat().st_size
        print(f"{QUEUES:,} {name} queues: {size / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
