"""Each queue's baseline, as the leader last stored it."""

from collections.abc import Mapping

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.baselines import Baseline
from headway.store.database import Store
from headway.store.queues.tables import baselines

_decode = msgpack.Decoder(Baseline).decode


def load(store: Store, queue_id: str) -> Baseline | None:
    with store.read() as db:
        body = db.scalar(sa.select(baselines.c.body).where(baselines.c.queue == queue_id))
    return _decode(body) if body else None


def save(store: Store, db: sa.Connection, changed: Mapping[str, Baseline]) -> None:
    if changed:
        rows = [
            {"queue": queue_id, "saved_at": each.at, "body": msgpack.encode(each)}
            for queue_id, each in changed.items()
        ]
        db.execute(store.upsert(baselines), rows)


def prune(store: Store, before: float) -> None:
    with store.write() as db:
        db.execute(baselines.delete().where(baselines.c.saved_at < before))
