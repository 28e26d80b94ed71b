"""Each queue's samples: every poll for a short while, and rolled up for a month."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import sqlalchemy as sa
from msgspec import Raw, msgpack

from headway.model.points import Point
from headway.model.samples import Sample
from headway.store.database import Store
from headway.store.queues import sample_rows
from headway.store.queues.roll_ups import KEPT, RollUps
from headway.store.queues.sample_rows import SHARD, Row, S
from headway.store.queues.tables import queues, sample_batches

_decode = msgpack.Decoder(Sample).decode
_decode_point = msgpack.Decoder(Point).decode


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[str, int] = {}
        self._latest: dict[int, Sample] = {}
        self.roll_up = RollUps(store).step

    def add_rows(self, connection: sa.Connection, rows: list[Row]) -> None:
        if rows:
            connection.execute(self._store.insert(sample_batches).on_conflict_do_nothing(), rows)

    def rows(self, new: Mapping[str, Sample]) -> list[Row]:
        """One sample for each queue id, for `add_rows`, in a transaction that begins later."""
        if missing := [queue_id for queue_id in new if queue_id not in self._keys]:
            with self._store.write(durable=False) as connection:
                self._keys |= _keys_of(connection, missing)
                # A conflict would use up a number, and leave a gap in the shards.
                if unknown := [{"id": each} for each in missing if each not in self._keys]:
                    connection.execute(queues.insert(), unknown)
                keys = _keys_of(connection, missing)
            self._keys |= keys
        batches: dict[tuple[int, float], dict[int, Sample | None]] = defaultdict(dict)
        for queue_id, sample in new.items():
            earlier = self._latest.get(key := self._keys[queue_id])
            is_repeat = earlier is not None and sample_rows.is_repeat(earlier, sample)
            batches[key // SHARD, sample.at][key] = None if is_repeat else sample
            self._latest[key] = sample
        return [sample_rows.batch_row(0, at, batch) for (_, at), batch in batches.items()]

    def read(self, queue_id: str, after: float, before: float, step: int = 0) -> list[Sample]:
        """Samples in order, at the finest step from `step` up that still exists for each time."""
        return self._read(_decode, queue_id, after, before, step)

    def points(self, queue_id: str, after: float, before: float, step: int) -> list[Point]:
        """The same, with only what a chart needs."""
        return self._read(_decode_point, queue_id, after, before, step)

    def points_of_many(
        self, queue_ids: Collection[str], after: float, before: float, step: int
    ) -> dict[str, list[Point]]:
        """Each queue's points of that very step, in order."""
        with self._store.read() as connection:
            keys = _keys_of(connection, queue_ids)
            found = sample_rows.read(connection, _decode_point, keys.values(), step, after, before)
        return {
            queue_id: found[keys[queue_id]] if queue_id in keys else [] for queue_id in queue_ids
        }

    def last_at(self, queue_id: str, now: float) -> float | None:
        """When a queue was last read, if any of its history is left."""
        points = self.points(queue_id, 0.0, now, max(KEPT))
        return points[-1].at if points else None

    def watched_after(self, since: float) -> list[str]:
        """The ids of the queues that have samples after an instant."""
        with self._store.read() as db:
            keys = sample_rows.keys_after(db, since)
            return sorted(row.id for row in db.execute(queues.select()) if row.key in keys)

    def _read(
        self, decode: Callable[[Raw], S], queue_id: str, after: float, before: float, step: int
    ) -> list[S]:
        found: list[S] = []
        with self._store.read() as db:
            if (key := _keys_of(db, [queue_id]).get(queue_id)) is None:
                return found
            for coarser in (s for s in KEPT if s >= step):
                until = found[0].at if found else before
                found[:0] = sample_rows.read(db, decode, [key], coarser, after, until)[key]
            # The present minutes are not rolled up yet.
            for finer in (s for s in reversed(KEPT) if s < step):
                since = found[-1].at if found else after
                found += sample_rows.read(db, decode, [key], finer, since, before)[key]
        return found


def _keys_of(db: sa.Connection, queue_ids: Collection[str]) -> dict[str, int]:
    named = queues.select().where(queues.c.id.in_(queue_ids))
    return {row.id: row.key for row in db.execute(named)}
