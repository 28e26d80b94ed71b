"""The lease that makes one server the leader. Each new holder has a higher term."""

from typing import NamedTuple

import sqlalchemy as sa

from headway.store.database import Store, metadata

# One row. The term is its key, so that a takeover waits for the transactions that rely on it.
lease = sa.Table(
    "lease",
    metadata,
    sa.Column("term", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("holder", sa.Text),
    sa.Column("renewed_at", sa.Double, nullable=False),
)

# A frozen leader may be in the middle of a transaction, which would hold the takeover up for ever.
_END_HOLDERS = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE relation = 'lease'::regclass AND mode <> 'AccessShareLock' "
    "AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()"
)
_RENEW = lease.update().where(lease.c.term == sa.bindparam("own"))


class Lease(NamedTuple):
    term: int
    holder: str | None
    renewed_at: float


def look(store: Store) -> Lease:
    with store.read() as db:
        return Lease(*db.execute(lease.select()).one())


def take(store: Store, seen: Lease, holder: str, now: float) -> bool:
    """Begin the next term, unless the lease has changed since it was seen."""
    unchanged = (lease.c.term == seen.term) & (lease.c.renewed_at == seen.renewed_at)
    values = {"term": seen.term + 1, "holder": holder, "renewed_at": now}
    with store.write() as db:
        if seen.holder and not store.is_sqlite:
            db.execute(_END_HOLDERS)
        return bool(db.execute(lease.update().where(unchanged).values(values)).rowcount)


def renew(store: Store, term: int, now: float) -> bool:
    with store.write(durable=False) as db:
        return bool(db.execute(_RENEW, {"own": term, "renewed_at": now}).rowcount)


def release(store: Store, term: int) -> None:
    with store.write() as db:
        db.execute(lease.update().where(lease.c.term == term).values(holder=None))
