"""Drops what is past its time, and nothing that an open incident or a message still needs."""

import sqlalchemy as sa

from headway.store.crons.tables import runs
from headway.store.incidents.tables import (
    entries,
    incidents,
    members,
    outbox,
    restarts,
    silences,
    threads,
    weighed_runs,
)

KEPT_S = 90 * 86400


def prune(db: sa.Connection, now: float) -> None:
    before = now - KEPT_S
    is_old = incidents.c.resolved_at < before
    old = sa.select(incidents.c.id).where(is_old)
    is_owed = outbox.c.thread.in_(sa.select(threads.c.id))
    has_run = sa.exists().where(runs.c.cron == weighed_runs.c.cron, runs.c.id == weighed_runs.c.id)
    for delete in (
        entries.delete().where(entries.c.incident.in_(old)),
        members.delete().where(members.c.incident.in_(old)),
        incidents.delete().where(is_old),
        outbox.delete().where(outbox.c.finished_at < before, ~is_owed),
        restarts.delete().where(restarts.c.at < before),
        silences.delete().where(silences.c.ends_at < now),
        weighed_runs.delete().where(~has_run),
    ):
        db.execute(delete)
