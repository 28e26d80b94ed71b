"""How samples lie in rows: new ones in batches of many queues, and older ones in chunks of one.

A disk is written in whole pages. Batches are appended side by side, so a poll of a thousand queues
writes a few pages and not a thousand. Chunks compress far better, and are quick to read.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

import sqlalchemy as sa
from msgspec import Raw, msgpack
from msgspec.structs import replace

from headway.model.points import Point
from headway.model.samples import Sample
from headway.store.packing import pack, unpack
from headway.store.queues.tables import sample_batches as batches
from headway.store.queues.tables import sample_chunks as chunks

S = TypeVar("S", Sample, Point)
Row = dict[str, object]

SHARD = 32
"""A batch holds queues whose keys are the same when divided by this."""
WHOLE_EVERY_S = 60
"""The first poll of each such period is stored whole, and a later one only if it differs."""
_NIL = msgpack.encode(None)


_OF_STEP = batches.c.step == sa.bindparam("of_step")
_BATCHES = (
    sa.select(batches.c.at, batches.c.body)
    .where(_OF_STEP, batches.c.at >= sa.bindparam("since"), batches.c.at < sa.bindparam("until"))
    .where((batches.c.first_key // SHARD).in_(sa.bindparam("shards")))
    .order_by(batches.c.at)
)
_CHUNKS = (
    sa.select(chunks.c.queue, chunks.c.body)
    .where(chunks.c.queue.in_(sa.bindparam("keys")), chunks.c.step == sa.bindparam("of_step"))
    .where(chunks.c.last_at > sa.bindparam("after"), chunks.c.first_at < sa.bindparam("before"))
    .order_by(chunks.c.queue, chunks.c.last_at)
)


@lru_cache(256)
def _opened(batch: bytes) -> dict[int, Raw]:
    """A start reads the same batches for each queue of a shard."""
    return unpack(batch, dict[int, Raw])


def is_repeat(earlier: Sample, sample: Sample) -> bool:
    """Nothing has changed but the time, so a batch need only say so."""
    if earlier.at >= sample.at or earlier.at // WHOLE_EVERY_S != sample.at // WHOLE_EVERY_S:
        return False
    return _repeated(earlier, sample.at) == sample


def _repeated(earlier: S, at: float) -> S:
    return replace(earlier, at=at, span=round(at - earlier.at, 3))


def batch_row(step: int, at: float, samples: Mapping[int, Sample | None]) -> Row:
    """`samples` are by the keys of one shard. None is a repeat."""
    return {"step": step, "at": at, "first_key": min(samples), "body": pack(samples)}


def chunk_row(key: int, step: int, first_at: float, last_at: float, samples: object) -> Row:
    body = pack(samples)
    return {"queue": key, "step": step, "first_at": first_at, "last_at": last_at, "body": body}


def read_batches(
    db: sa.Connection, shards: Iterable[int], step: int, since: float, until: float
) -> Iterable[tuple[float, dict[int, Raw]]]:
    bounds = {"shards": list(shards), "of_step": step, "since": since, "until": until}
    for at, body in db.execute(_BATCHES, bounds).all():
        yield at, _opened(body)


def read(
    db: sa.Connection,
    decode: Callable[[Raw], S],
    keys: Collection[int],
    step: int,
    after: float,
    before: float,
) -> dict[int, list[S]]:
    """Each queue's samples of that very step between two instants, in order."""
    # A batch of roll-ups has the time of its latest, and one of polls may repeat an earlier one.
    since, until = (after, before + step) if step else (after - after % WHOLE_EVERY_S, before)
    recent: dict[int, list[S]] = {key: [] for key in keys}
    for at, bodies in read_batches(db, {key // SHARD for key in keys}, step, since, until):
        for key in bodies.keys() & recent.keys():
            if len(body := bodies[key]) > len(_NIL):
                recent[key].append(decode(body))
            elif recent[key]:
                recent[key].append(_repeated(recent[key][-1], at))
    # Chunks are read second, so that samples which move meanwhile are seen twice and not missed.
    found: dict[int, dict[float, S]] = {key: {} for key in keys}
    bounds = {"keys": list(keys), "of_step": step, "after": after, "before": before}
    for key, chunk in db.execute(_CHUNKS, bounds).all():
        found[key].update((s.at, s) for s in map(decode, unpack(chunk, list[Raw])))
    for key, samples in recent.items():
        found[key].update((sample.at, sample) for sample in samples)
    return {
        key: [by_time[at] for at in sorted(by_time) if after < at < before]
        for key, by_time in found.items()
    }


def keys_after(db: sa.Connection, since: float) -> set[int]:
    keys = set(db.scalars(sa.select(chunks.c.queue).where(chunks.c.last_at > since).distinct()))
    newer_than = since
    # Each step's batches need only be read from where the next coarser one's end.
    for step in sorted(db.scalars(sa.select(batches.c.step).distinct()), reverse=True):
        rows = sa.select(batches.c.at, batches.c.body).where(batches.c.step == step)
        for at, body in db.execute(rows.where(batches.c.at > newer_than)).all():
            keys.update(_opened(body))
            newer_than = max(newer_than, at)
    return keys
