"""The figures of each task over time.

Each poll adds one row for all queues. A row is added to the row of the next step once that period
has ended, and is marked in the same transaction. So one query finds every job exactly once,
whenever it runs, and also after the clock has stepped.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from types import GenericAlias
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa
from msgspec import Raw, msgpack

from headway.model import task_totals as totals
from headway.model.durations import DAY_S, HOUR_S
from headway.model.task_figures import ByQueue, Figures, add_queues, folded
from headway.store.database import Store
from headway.store.packing import pack, unpack
from headway.store.work.tables import task_periods, task_totals

POLL, MINUTE = 0, 60
KEPT = {MINUTE: 7 * HOUR_S, 600: 2 * DAY_S, 3600: 8 * DAY_S, 21600: 32 * DAY_S}
"""For how long the rows of each step are kept. Those of polls go as they are rolled up."""
SHARDS = 16
"""A queue's page unpacks only the rows of its own shard. Stored rows depend on this number."""

_c = task_periods.c
T = TypeVar("T")


class Period(NamedTuple, Generic[T]):
    at: float
    queues: dict[str, dict[str, T]]


def add_poll(store: Store, db: sa.Connection, at: float, body: bytes) -> bool:
    """False if it is there already, from a commit whose answer was lost."""
    insert = store.insert(task_periods).on_conflict_do_nothing().returning(_c.at)
    return db.execute(insert, _row(POLL, at, 0, body)).first() is not None


def finest_step(at: float, now: float) -> int:
    """Of the rows that still exist for that time, and for the rest of its longer period."""
    return next((step for step, kept in KEPT.items() if now - at + 10 * step < kept), max(KEPT))


def periods(
    store: Store,
    kind: type[T],
    queue_id: str | None,
    since: float,
    until: float | None = None,
    longest: float = math.inf,
) -> Iterator[Period[T]]:
    """The fewest rows that cover that time, with no step over `longest`.

    `kind` is `Figures`, or a type that reads less of them.
    Each bound must be a multiple of its `finest_step`. With no `until`, the present is included.
    """
    end = 2.0**40 if until is None else until
    steps = [POLL, *(step for step in KEPT if step <= max(longest, MINUTE))]
    wanted = []
    for step, parent in zip(steps, [*steps[1:], None], strict=True):
        inside = (_c.step == step) & (_c.at >= since) & (_c.at <= end - step)
        if parent is None or step == POLL:
            wanted.append(inside)
        else:
            first, last = math.ceil(since / parent) * parent, end // parent * parent
            wanted += [inside & each for each in (~_c.is_rolled_up, _c.at < first, _c.at >= last)]
    query = sa.select(_c.at, _c.body).where(sa.or_(*wanted))
    if queue_id is not None:
        query = query.where((_c.step == POLL) | (_c.shard % SHARDS == _shard(queue_id)))
    with store.read() as db:
        rows = db.execute(query).all()
    by_task = GenericAlias(dict, (str, kind))
    by_queue: Any = GenericAlias(dict, (str, by_task))
    for at, body in rows:
        if queue_id is None:
            yield Period(at, unpack(body, by_queue))
        elif own := unpack(body, dict[str, Raw]).get(queue_id):
            yield Period(at, {queue_id: msgpack.decode(own, type=by_task)})


def summed(store: Store, queue_id: str | None, since: float, until: float | None) -> ByQueue:
    total: ByQueue = {}
    for period in periods(store, Figures, queue_id, since, until):
        add_queues(total, period.queues)
    return total


def began_at(store: Store) -> float | None:
    """When the first figures that are still kept were stored."""
    with store.read() as db:
        firsts = {
            step: db.scalar(sa.select(sa.func.min(_c.at)).where(_c.step == step))
            for step in reversed((POLL, *KEPT))
        }
    began, within = None, math.inf
    for step, at in firsts.items():
        if at is not None and at < within:
            began, within = at, at + step
    return began


def running_totals(store: Store) -> totals.Totals:
    both = sa.union_all(
        sa.select(_c.at, _c.body).where(_c.step == POLL),
        sa.select(sa.literal(-1.0, sa.Double), task_totals.c.body),
    )
    with store.read() as db:
        rows = sorted(db.execute(both).all())
    found: totals.Totals = {}
    for at, body in rows:
        if at < 0:
            found = unpack(body, totals.Totals)
        else:
            totals.count(found, unpack(body, ByQueue), at)
    return found


def roll_up(store: Store, now: float) -> None:
    """Only for the leader. Its work is done between transactions, so that polls never wait."""
    for step, parent in pairwise((POLL, *KEPT)):
        waiting = (_c.step == step) & ~_c.is_rolled_up
        ended = sa.select(_c.at).where(waiting, _c.at < now // parent * parent).distinct()
        with store.read() as db:
            starts = sorted({at // parent * parent for at in db.scalars(ended)})
        for start in starts:
            _roll_up(store, waiting & (_c.at >= start) & (_c.at < start + parent), parent, start)
    is_old = sa.or_(*((_c.step == step) & (_c.at < now - kept) for step, kept in KEPT.items()))
    with store.write(durable=False) as db:
        db.execute(task_periods.delete().where(is_old))


def _roll_up(store: Store, parts: sa.ColumnElement[bool], step: int, start: float) -> None:
    with store.read() as db:
        rows = db.execute(sa.select(_c.at, _c.body).where(parts).order_by(_c.at)).all()
        earlier = db.scalars(sa.select(_c.shard).where(_c.step == step, _c.at == start)).all()
        stored = db.scalar(sa.select(task_totals.c.body)) if step == MINUTE else None
    counted: totals.Totals = unpack(stored, totals.Totals) if stored else {}
    total: ByQueue = {}
    for row in rows:
        queues = unpack(row.body, ByQueue)
        if step == MINUTE:
            totals.count(counted, queues, row.at)
        add_queues(total, queues)
    new = _shards(total, step, start, earlier)
    # A poll may have been added since they were read.
    taken = parts & _c.at.in_({row.at for row in rows})
    totals_row = {"id": 1, "body": pack(totals.without_stale(counted, start))}
    with store.write(durable=False) as db:
        if new:
            db.execute(task_periods.insert(), new)
        if step == MINUTE:
            db.execute(task_periods.delete().where(taken))
            db.execute(store.upsert(task_totals), totals_row)
        else:
            db.execute(task_periods.update().where(taken).values(is_rolled_up=True))


def _shards(
    total: ByQueue, step: int, start: float, earlier: Sequence[int]
) -> list[Mapping[str, object]]:
    """After the clock has stepped back, rows of this period may exist. New ones go beside them."""
    shards: dict[int, ByQueue] = defaultdict(dict)
    for queue_id, tasks in total.items():
        shards[_shard(queue_id)][queue_id] = folded(tasks)
    layer = 1 + max((shard // SHARDS for shard in earlier), default=-1)
    return [_row(step, start, layer * SHARDS + n, pack(each)) for n, each in shards.items()]


def _shard(queue_id: str) -> int:
    return zlib.crc32(queue_id.encode(errors="replace")) % SHARDS


def _row(step: int, at: float, shard: int, body: bytes) -> dict[str, object]:
    return {"step": step, "at": at, "shard": shard, "is_rolled_up": False, "body": body}
