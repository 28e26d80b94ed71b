"""The hosts on which each `per_host` cron is expected."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam as given

from headway.model.cron_runs import Host
from headway.store.crons.tables import crons, hosts, runs

_MISSES = 3
"""Or the host of a yearly job would be forgotten as soon as it missed its slot."""
_THE_HOST = (hosts.c.cron == given("of")) & (hosts.c.name == given("on"))
_ITS_RUNS = (runs.c.cron == given("of")) & (runs.c.host == given("on")) & runs.c.per_host


def of_crons(db: sa.Connection, names: Collection[str]) -> dict[str, list[Host]]:
    grouped = defaultdict(list)
    for row in db.execute(sa.select(hosts).where(hosts.c.cron.in_(names)).order_by(hosts.c.name)):
        grouped[row.cron].append(Host(*row))
    return grouped


def move_cursors(db: sa.Connection, moved: Sequence[Host]) -> None:
    values = [{"of": h.cron, "on": h.name, "judged_until": h.judged_until} for h in moved]
    if values:
        db.execute(hosts.update().where(_THE_HOST), values)


def forget(db: sa.Connection, gone: Sequence[Host]) -> None:
    """Their runs stay in the history, and a later success on any host clears them."""
    if keys := [{"of": host.cron, "on": host.name} for host in gone]:
        db.execute(hosts.delete().where(_THE_HOST), keys)
        db.execute(runs.delete().where(_ITS_RUNS, runs.c.state == "missed"), keys)
        db.execute(runs.update().where(_ITS_RUNS).values(per_host=False), keys)


def long_gone(db: sa.Connection, before: float) -> list[Host]:
    """Those that have not run since then, although they were due or have no schedule."""
    missed = sa.select(sa.func.count()).where(
        runs.c.state == "missed",
        runs.c.cron == hosts.c.cron,
        runs.c.host == hosts.c.name,
        runs.c.started_at > hosts.c.started_at,
    )
    unscheduled = sa.exists().where(crons.c.name == hosts.c.cron, crons.c.plan == "")
    is_gone = (missed.scalar_subquery() >= _MISSES) | unscheduled
    query = sa.select(hosts).where(hosts.c.started_at < before, is_gone)
    return [Host(*row) for row in db.execute(query)]
