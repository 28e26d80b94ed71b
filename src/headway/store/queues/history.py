"""Each queue's samples: every poll for a short while, and rolled up for a month."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby, pairwise
from typing import TypeVar

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.points import Point
from headway.model.samples import Sample, merge
from headway.store.database import Store
from headway.store.queues.tables import queues, samples

S = TypeVar("S", Sample, Point)

HOUR = 3600
DAY = 24 * HOUR
KEPT = {0: 2 * HOUR, 60: 2 * DAY, 300: 8 * DAY, 1800: 31 * DAY}
"""For how long the samples of each step are kept, finest first."""

_decode = msgpack.Decoder(Sample).decode
_decode_point = msgpack.Decoder(Point).decode
_encode = msgpack.Encoder().encode

_STEP = samples.c.step == sa.bindparam("of_step")
_SERIES = (samples.c.queue == sa.bindparam("key")) & _STEP
_SPAN = (samples.c.at > sa.bindparam("after")) & (samples.c.at < sa.bindparam("before"))
_BETWEEN = sa.select(samples.c.body).where(_SERIES, _SPAN).order_by(samples.c.at)
_OF_MANY = (
    sa.select(samples.c.queue, samples.c.body)
    .where(samples.c.queue.in_(sa.bindparam("keys")), _STEP, _SPAN)
    .order_by(*samples.primary_key)
)
_LATEST = sa.select(sa.func.max(samples.c.at)).where(_SERIES)
_PRUNE = samples.delete().where(_SERIES, samples.c.at < sa.bindparam("before"))


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[str, int] = {}

    def add_rows(self, connection: sa.Connection, rows: list[dict[str, object]]) -> None:
        if rows:
            connection.execute(self._store.insert(samples).on_conflict_do_nothing(), rows)

    def rows(self, new: Mapping[str, Sample]) -> list[dict[str, object]]:
        """One sample for each queue id, for `add_rows`, in a transaction that begins later."""
        if missing := [{"id": queue_id} for queue_id in new if queue_id not in self._keys]:
            with self._store.write(durable=False) as connection:
                connection.execute(self._store.insert(queues).on_conflict_do_nothing(), missing)
                keys = {row.id: row.key for row in connection.execute(queues.select())}
            self._keys = keys
        return [_row(self._keys[queue_id], 0, sample) for queue_id, sample in new.items()]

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
            named = queues.select().where(queues.c.id.in_(queue_ids))
            ids = {row.key: row.id for row in connection.execute(named)}
            bounds = {"keys": list(ids), "of_step": step, "after": after, "before": before}
            rows = connection.execute(_OF_MANY, bounds).all()
        found: dict[str, list[Point]] = {queue_id: [] for queue_id in queue_ids}
        for key, body in rows:
            found[ids[key]].append(_decode_point(body))
        return found

    def _read(
        self, decode: Callable[[bytes], S], queue_id: str, after: float, before: float, step: int
    ) -> list[S]:
        found: list[S] = []
        with self._store.read() as connection:
            key = connection.scalar(sa.select(queues.c.key).where(queues.c.id == queue_id))
            for coarser in (s for s in KEPT if s >= step):
                until = found[0].at if found else before
                found[:0] = map(decode, _between(connection, key, coarser, after, until))
            # The present minutes are not rolled up yet.
            for finer in (s for s in reversed(KEPT) if s < step):
                since = found[-1].at if found else after
                found += map(decode, _between(connection, key, finer, since, before))
        return found

    def roll_up(self, now: float) -> None:
        """Merge the periods that have ended, then drop what is past its time."""
        with self._store.read() as connection:
            keys = connection.scalars(sa.select(queues.c.key)).all()
        # Only whole periods of the next step go, or a read would find a hole where steps meet.
        ends = {finer: (now - KEPT[finer]) // step * step for finer, step in pairwise(KEPT)}
        ends[max(KEPT)] = now - KEPT[max(KEPT)]
        for key in keys:
            # A transaction for each queue, so that polls and reports never wait long.
            with self._store.write(durable=False) as connection:
                for finer, step in pairwise(KEPT):
                    self._roll_up(connection, key, finer, step, now)
                old = [{"key": key, "of_step": s, "before": end} for s, end in ends.items()]
                connection.execute(_PRUNE, old)

    def _roll_up(
        self, connection: sa.Connection, key: int, finer: int, step: int, now: float
    ) -> None:
        latest = connection.scalar(_LATEST, {"key": key, "of_step": step}) or 0.0
        ended = map(_decode, _between(connection, key, finer, latest, now // step * step))
        periods = groupby(ended, key=lambda sample: sample.at // step)
        self.add_rows(connection, [_row(key, step, merge(list(period))) for _, period in periods])


def _between(
    connection: sa.Connection, key: int | None, step: int, after: float, before: float
) -> Sequence[bytes]:
    bounds = {"key": key, "of_step": step, "after": after, "before": before}
    return connection.scalars(_BETWEEN, bounds).all()


def _row(key: int, step: int, sample: Sample) -> dict[str, object]:
    return {"queue": key, "step": step, "at": sample.at, "body": _encode(sample)}
