"""Merges samples into coarser steps, moves them from batches to chunks, and drops the oldest."""

from collections import defaultdict
from itertools import groupby, pairwise

import sqlalchemy as sa
from msgspec import Raw, msgpack

from headway.model.durations import DAY_S, HOUR_S
from headway.model.samples import Sample, merge
from headway.store.database import Store
from headway.store.queues import sample_rows
from headway.store.queues.sample_rows import SHARD
from headway.store.queues.tables import queues
from headway.store.queues.tables import sample_batches as batches
from headway.store.queues.tables import sample_chunks as chunks

KEPT = {0: 2 * HOUR_S, 60: 2 * DAY_S, 300: 8 * DAY_S, 1800: 31 * DAY_S}
"""For how long the samples of each step are kept, finest first."""
CHUNK_S = {60: HOUR_S, 300: 6 * HOUR_S, 1800: DAY_S}
"""How much time a chunk of each step holds. Single polls are gone too soon to be worth moving."""
LATE_S = 45
"""A sample reaches the store within this time of its poll."""

_decode = msgpack.Decoder(Sample).decode
_SHARD = (batches.c.first_key // SHARD).label("shard")
_SPANS = sa.select(batches.c.step, _SHARD, sa.func.min(batches.c.at), sa.func.max(batches.c.at))


class RollUps:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._done: dict[int, float] = {}
        """For each step, the time before which all of it has been rolled up in this term."""
        self._pruned_at = 0.0

    def step(self, now: float) -> None:
        for finer, step in pairwise(KEPT):
            if (until := (now - LATE_S) // step * step) != self._done.get(step):
                self._roll_up(finer, step, until)
                self._done[step] = until
        self._prune(now)

    def _roll_up(self, finer: int, step: int, until: float) -> None:
        with self._store.read() as db:
            keys = db.scalars(sa.select(queues.c.key).order_by(queues.c.key)).all()
            query = _SPANS.where(batches.c.step == step).group_by(batches.c.step, "shard")
            spans = {shard: (first, last) for _, shard, first, last in db.execute(query)}
        # A transaction for each shard, so that polls and reports never wait long.
        for shard, group in groupby(keys, key=lambda key: key // SHARD):
            first, last = spans.get(shard, (until, None))
            self._merge(list(group), finer, step, last, until)
            # The latest batch stays, as it tells how far its shard has been rolled up.
            if last is not None and first < (end := last - last % CHUNK_S[step]):
                self._move_to_chunks(shard, step, end)

    def _merge(
        self, keys: list[int], finer: int, step: int, last: float | None, until: float
    ) -> None:
        with self._store.read() as db:
            done = dict.fromkeys(keys, last) if last else _chunked_until(db, keys, step)
            since = min(done.values())
            if (since := max(since, self._done.get(step, 0.0) - 1)) >= until:
                return
            found = sample_rows.read(db, _decode, keys, finer, since, until)
        periods: dict[float, dict[int, Sample]] = defaultdict(dict)
        for key, samples in found.items():
            for number, period in groupby(samples, key=lambda sample: sample.at // step):
                if number > done[key] // step:
                    periods[number][key] = merge(list(period))
        rows = [
            sample_rows.batch_row(step, max(sample.at for sample in merged.values()), merged)
            for merged in periods.values()
        ]
        if rows:
            with self._store.write(durable=False) as db:
                db.execute(self._store.insert(batches).on_conflict_do_nothing(), rows)

    def _move_to_chunks(self, shard: int, step: int, until: float) -> None:
        parts: dict[tuple[int, float], list[Raw]] = defaultdict(list)
        with self._store.read() as db:
            for at, bodies in sample_rows.read_batches(db, [shard], step, 0.0, until):
                for key, body in bodies.items():
                    parts[key, at // CHUNK_S[step]].append(body)
        rows = [
            sample_rows.chunk_row(key, step, _decode(each[0]).at, _decode(each[-1]).at, each)
            for (key, _), each in parts.items()
        ]
        moved = batches.c.step == step, batches.c.at < until, batches.c.first_key // SHARD == shard
        with self._store.write(durable=False) as db:
            if rows:
                db.execute(self._store.insert(chunks).on_conflict_do_nothing(), rows)
            db.execute(batches.delete().where(*moved))

    def _prune(self, now: float) -> None:
        # Only whole periods of the next step go, or a read would find a hole where steps meet.
        ends = {finer: (now - KEPT[finer]) // step * step for finer, step in pairwise(KEPT)}
        ends[max(KEPT)] = now - KEPT[max(KEPT)]
        is_due = not 0 <= now - self._pruned_at < HOUR_S
        for step, end in ends.items():
            with self._store.write(durable=False) as db:
                db.execute(batches.delete().where(batches.c.step == step, batches.c.at < end))
                if is_due:
                    db.execute(chunks.delete().where(chunks.c.step == step, chunks.c.last_at < end))
        self._pruned_at = now if is_due else self._pruned_at


def _chunked_until(db: sa.Connection, keys: list[int], step: int) -> dict[int, float]:
    latest = sa.select(chunks.c.queue, sa.func.max(chunks.c.last_at)).group_by(chunks.c.queue)
    rows = db.execute(latest.where(chunks.c.queue.in_(keys), chunks.c.step == step))
    return dict.fromkeys(keys, 0.0) | dict(rows.all())
