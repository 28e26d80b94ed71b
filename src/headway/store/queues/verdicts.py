"""The latest verdicts of each source, where every server can read them."""

from collections.abc import Collection

import sqlalchemy as sa

from headway.model.status import Verdicts
from headway.store.database import Store
from headway.store.packing import pack, unpack
from headway.store.queues.tables import verdicts

_DROP_OTHERS = verdicts.delete().where(
    verdicts.c.source.not_in(sa.bindparam("current", expanding=True))
)


def publish(store: Store, new: Collection[Verdicts], current: Collection[str]) -> None:
    """Store new verdicts, and drop those of sources that are no longer `current`."""
    rows = [{"source": each.source.name, "body": pack(each)} for each in new]
    with store.write(durable=False) as connection:
        if rows:
            connection.execute(store.upsert(verdicts), rows)
        connection.execute(_DROP_OTHERS, {"current": list(current)})


def published(store: Store, source: str | None = None) -> list[Verdicts]:
    query = sa.select(verdicts.c.body).order_by(verdicts.c.source)
    if source is not None:
        query = query.where(verdicts.c.source == source)
    with store.read() as connection:
        return [unpack(body, Verdicts) for body in connection.scalars(query)]
