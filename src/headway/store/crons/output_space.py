"""Keeps the output of all cron runs together within one budget."""

import sqlalchemy as sa

from headway.store.crons.tables import THE_RUN, runs
from headway.store.database import Store

BUDGET = 100_000_000
"""In bytes."""
_BATCH = 500
"""Runs to a transaction, so that no start waits long behind it."""


def trim(store: Store, budget: int = BUDGET) -> None:
    """Drop the output that is least likely to be read. The runs themselves stay."""
    with store.read() as db:
        if db.dialect.name == "postgresql":
            size = sa.func.octet_length(runs.c.output)
        else:
            size = sa.func.length(sa.cast(runs.c.output, sa.LargeBinary))
        excess = (db.scalar(sa.select(sa.func.sum(size))) or 0) > budget
        keys = db.execute(_beyond(size, budget)).all() if excess else []
    drop = runs.update().where(THE_RUN).values(output=sa.null())
    for first in range(0, len(keys), _BATCH):
        batch = keys[first : first + _BATCH]
        with store.write(durable=False) as db:
            db.execute(drop, [{"of": cron, "run": run} for cron, run in batch])


def _beyond(size: sa.ColumnElement[int], budget: int) -> sa.Select[str, str]:
    """Each cron's latest output comes before any cron's older ones, and failures before successes.

    So a cron that talks a lot cannot push out the one failure of a quiet one.
    """
    went_well = sa.case((runs.c.state == "succeeded", 1), else_=0)
    place = sa.func.row_number().over(
        partition_by=(runs.c.cron, went_well), order_by=runs.c.started_at.desc()
    )
    columns = (size.label("size"), went_well.label("went_well"), place.label("place"))
    ranked = (
        sa.select(runs.c.cron, runs.c.id, runs.c.started_at, *columns)
        .where(runs.c.output.is_not(None), runs.c.state != "running")
        .subquery()
    )
    is_older = sa.case((ranked.c.place > 1, 1), else_=0)
    order = (is_older, ranked.c.went_well, ranked.c.place, ranked.c.started_at.desc())
    total = sa.func.sum(ranked.c.size).over(order_by=order, rows=(None, 0))
    summed = sa.select(ranked.c.cron, ranked.c.id, total.label("total")).subquery()
    query = sa.select(summed.c.cron, summed.c.id).where(summed.c.total > budget)
    return query.order_by(summed.c.cron, summed.c.id)
