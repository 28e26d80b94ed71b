"""Each queue's samples: every poll for a short while, and rolled up for a month."""

from collections.abc import Mapping
from itertools import groupby, pairwise

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.samples import Sample, merge
from headway.store.database import Store
from headway.store.tables import queues, samples

HOUR = 3600
DAY = 24 * HOUR
KEPT = {0: 2 * HOUR, 60: 2 * DAY, 300: 8 * DAY, 1800: 31 * DAY}
"""For how long the samples of each step are kept, finest first."""

_decode = msgpack.Decoder(Sample).decode
_encode = msgpack.Encoder().encode

_SERIES = (samples.c.queue == sa.bindparam("key")) & (samples.c.step == sa.bindparam("of_step"))
_BETWEEN = (
    sa.select(samples.c.body)
    .where(_SERIES, samples.c.at > sa.bindparam("after"), samples.c.at < sa.bindparam("before"))
    .order_by(samples.c.at)
)
_LATEST = sa.select(sa.func.max(samples.c.at)).where(_SERIES)
_PRUNE = samples.delete().where(_SERIES, samples.c.at < sa.bindparam("before"))


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[str, int] = {}

    def add(self, new: Mapping[str, Sample]) -> None:
        """Store one sample for each queue id."""
        if not new:
            return
        if missing := [{"id": queue_id} for queue_id in new if queue_id not in self._keys]:
            with self._store.write() as connection:
                connection.execute(self._store.insert(queues).on_conflict_do_nothing(), missing)
                keys = {row.id: row.key for row in connection.execute(queues.select())}
            self._keys = keys
        rows = [_row(self._keys[queue_id], 0, sample) for queue_id, sample in new.items()]
        with self._store.write() as connection:
            connection.execute(self._store.insert(samples).on_conflict_do_nothing(), rows)

    def read(self, queue_id: str, after: float, before: float, step: int = 0) -> list[Sample]:
        """Samples in order, at the finest step from `step` up that still exists for each time."""
        with self._store.read() as connection:
            key = connection.scalar(sa.select(queues.c.key).where(queues.c.id == queue_id))
            found: list[Sample] = []
            for coarser in (s for s in KEPT if s >= step):
                found[:0] = _between(connection, key, coarser, after, before)
                before = found[0].at if found else before
            # The present minutes are not rolled up yet.
            for finer in (s for s in reversed(KEPT) if s < step):
                found += _between(connection, key, finer, found[-1].at if found else after, 1e12)
        return found

    def roll_up(self, now: float) -> None:
        """Merge the periods that have ended, then drop what is past its time."""
        with self._store.read() as connection:
            keys = connection.scalars(sa.select(queues.c.key)).all()
        for key in keys:
            # A transaction for each queue, so that polls and reports never wait long.
            with self._store.write() as connection:
                for finer, step in pairwise(KEPT):
                    self._roll_up(connection, key, finer, step, now)
                old = [{"key": key, "of_step": s, "before": now - kept} for s, kept in KEPT.items()]
                connection.execute(_PRUNE, old)

    def _roll_up(
        self, connection: sa.Connection, key: int, finer: int, step: int, now: float
    ) -> None:
        latest = connection.scalar(_LATEST, {"key": key, "of_step": step}) or 0.0
        ended = _between(connection, key, finer, latest, now // step * step)
        periods = groupby(ended, key=lambda sample: sample.at // step)
        if rows := [_row(key, step, merge(list(period))) for _, period in periods]:
            connection.execute(self._store.insert(samples).on_conflict_do_nothing(), rows)


def _between(
    connection: sa.Connection, key: int | None, step: int, after: float, before: float
) -> list[Sample]:
    bounds = {"key": key, "of_step": step, "after": after, "before": before}
    return [_decode(body) for body in connection.scalars(_BETWEEN, bounds)]


def _row(key: int, step: int, sample: Sample) -> dict[str, object]:
    return {"queue": key, "step": step, "at": sample.at, "body": _encode(sample)}
