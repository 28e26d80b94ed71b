"""The cron runs that went wrong, each handed out until it has been weighed for an incident."""

from collections.abc import Collection

import sqlalchemy as sa

from headway.model.cron_runs import Run
from headway.store.crons.survey import batches
from headway.store.crons.tables import BRIEF_RUNS, runs
from headway.store.database import Store
from headway.store.incidents.records import IS_OPEN
from headway.store.incidents.tables import incidents, weighed_runs

_UNWEIGHED = BRIEF_RUNS.where(
    runs.c.state.in_(["failed", "killed", "timed_out", "missed", "skipped"]),
    ~sa.exists().where(weighed_runs.c.cron == runs.c.cron, weighed_runs.c.id == runs.c.id),
)
_UNWEIGHED_OF = _UNWEIGHED.where(runs.c.cron.in_(sa.bindparam("names", expanding=True)))
_DEAD_AT = sa.func.coalesce(runs.c.last_beat_at, runs.c.started_at) + runs.c.dead_after
# A run that has not ended has a reason only if it has waited too long in its queue.
_SILENT = sa.select(runs.c.cron).where(
    runs.c.state == "running", (sa.bindparam("now") > _DEAD_AT) | runs.c.reason.is_not(None)
)
_OPEN_TARGETS = sa.select(incidents.c.target).where(IS_OPEN)


def unweighed(db: sa.Connection, among: Collection[str] | None) -> list[Run]:
    """Those of some crons, or with None of all."""
    if among is None:
        return [Run(*row) for row in db.execute(_UNWEIGHED)]
    parts = (db.execute(_UNWEIGHED_OF, {"names": names}) for names in batches(among))
    return [Run(*row) for rows in parts for row in rows]


def crons_in_question(db: sa.Connection, now: float) -> set[str]:
    """Those with an open incident or a run that is silent or late. Others need a bad run."""
    silent, targets = db.scalars(_SILENT, {"now": now}), db.scalars(_OPEN_TARGETS)
    return {*silent, *(each[5:] for each in targets if each.startswith("cron/"))}


def ended(db: sa.Connection, cron: str) -> list[Run]:
    query = BRIEF_RUNS.where(runs.c.cron == cron, runs.c.state != "running")
    return [Run(*row) for row in db.execute(query)]


def mark_weighed(store: Store, db: sa.Connection, found: Collection[Run]) -> None:
    if found:
        rows = [{"cron": run.cron, "id": run.id} for run in found]
        db.execute(store.insert(weighed_runs).on_conflict_do_nothing(), rows)
