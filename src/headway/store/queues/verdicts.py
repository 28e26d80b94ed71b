"""The latest verdicts of each source, where every server can read them."""

import zlib
from collections.abc import Collection

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.status import Verdicts
from headway.store.compression import compress
from headway.store.database import Store
from headway.store.queues.tables import verdicts

_decode = msgpack.Decoder(Verdicts).decode


def publish(store: Store, new: Collection[Verdicts], current: Collection[str]) -> None:
    """Store new verdicts, and drop those of sources that are no longer `current`."""
    rows = [{"source": each.source.name, "body": compress(each)} for each in new]
    with store.write(durable=False) as connection:
        if rows:
            connection.execute(store.upsert(verdicts), rows)
        connection.execute(verdicts.delete().where(verdicts.c.source.not_in(current)))


def published(store: Store, source: str | None = None) -> list[Verdicts]:
    query = sa.select(verdicts.c.body).order_by(verdicts.c.source)
    if source is not None:
        query = query.where(verdicts.c.source == source)
    with store.read() as connection:
        return [_decode(zlib.decompress(body)) for body in connection.scalars(query)]
