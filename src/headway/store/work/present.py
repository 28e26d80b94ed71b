"""The jobs that wait and run in each queue, where every server can read them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
from msgspec import Struct

from headway.model.readings import Job
from headway.store.database import Store
from headway.store.packing import unpack
from headway.store.work.tables import present_work


class Present(Struct, frozen=True, omit_defaults=True):
    pending: dict[str, int] = {}
    pending_is_estimate: bool = False
    running: tuple[Job, ...] = ()


def save(store: Store, db: sa.Connection, bodies: Mapping[str, bytes]) -> None:
    """For each source, its queues' `Present` by their ids, packed."""
    if bodies:
        rows = [{"source": source, "body": body} for source, body in bodies.items()]
        db.execute(store.upsert(present_work), rows)


def load(store: Store, sources: Collection[str]) -> dict[str, Present]:
    query = sa.select(present_work.c.body).where(present_work.c.source.in_(sources))
    with store.read() as db:
        bodies = db.scalars(query).all()
    return {k: v for body in bodies for k, v in unpack(body, dict[str, Present]).items()}
