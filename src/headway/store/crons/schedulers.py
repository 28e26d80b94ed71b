"""The statements about schedulers, their entries and those entries' runs, in batches.

A transaction locks the scheduler first, and then its crons in the order of their names.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import bindparam as given

from headway.model.cron_runs import Cron, Run
from headway.model.schedulers import Scheduler
from headway.store.crons.tables import BRIEF_CRONS, BRIEF_RUNS, THE_RUN, crons, runs, schedulers
from headway.store.database import Store
from headway.store.incidents.tables import weighed_runs

T = TypeVar("T")

BATCH = 5000
"""Either store limits the parameters of a statement."""

_MANY: sa.BindParameter[Any] = given("many", expanding=True)
_LOCK = sa.select(schedulers.c.body).where(schedulers.c.name == given("of")).with_for_update()
_SAVE = schedulers.update().where(schedulers.c.name == given("of"))
_ITS_CRONS = BRIEF_CRONS.where(crons.c.scheduler == given("of")).order_by(crons.c.name)
_LOCK_ALL = _ITS_CRONS.with_for_update()
_LOCK_KEYS = _ITS_CRONS.where(crons.c.entry_key.in_(_MANY)).with_for_update()
_LOCK_NAMES = BRIEF_CRONS.where(crons.c.name.in_(_MANY)).order_by(crons.c.name).with_for_update()
_SAVE_ENTRY = crons.update().where(crons.c.name == given("of"))
_CRONS: sa.BindParameter[Any] = given("crons", expanding=True)
_RUNS = BRIEF_RUNS.where(runs.c.cron.in_(_CRONS), runs.c.id.in_(_MANY)).with_for_update()
_COUNTS = (
    sa.select(crons.c.scheduler, sa.func.count())
    .where(crons.c.scheduler.is_not(None), crons.c.registered)
    .group_by(crons.c.scheduler)
)


def _batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def all_schedulers(db: sa.Connection) -> dict[str, Scheduler]:
    return {each.name: each for each in db.scalars(sa.select(schedulers.c.body))}


def lock(db: sa.Connection, name: str) -> Scheduler | None:
    found: Scheduler | None = db.scalar(_LOCK, {"of": name})
    return found


def add(store: Store, db: sa.Connection, name: str) -> Scheduler:
    insert = store.insert(schedulers).on_conflict_do_nothing()
    db.execute(insert, {"name": name, "body": Scheduler(name)})
    return lock(db, name) or Scheduler(name)


def save(db: sa.Connection, scheduler: Scheduler) -> None:
    db.execute(_SAVE, {"of": scheduler.name, "body": scheduler})


def drop(db: sa.Connection, name: str) -> None:
    """Its crons keep their runs, and are no longer listed unless the config names them."""
    its = crons.c.scheduler == name
    names = sa.select(crons.c.name).where(its)
    is_followed = (runs.c.state == "running") & runs.c.fence.is_(None) & runs.c.steps.is_not(None)
    db.execute(runs.delete().where(is_followed, runs.c.cron.in_(names)))
    freed = {"scheduler": None, "entry_key": None, "entry": None, "registered": False}
    db.execute(crons.update().where(its).values(freed))
    db.execute(schedulers.delete().where(schedulers.c.name == name))


def entry_counts(db: sa.Connection) -> dict[str, int]:
    return {name: count for name, count in db.execute(_COUNTS)}  # noqa: C416  Rows are no pairs.


def crons_of(db: sa.Connection, name: str) -> list[Cron]:
    return [Cron(*row) for row in db.execute(_ITS_CRONS, {"of": name})]


def lock_entries(db: sa.Connection, name: str, keys: Collection[str] | None) -> list[Cron]:
    """The scheduler's crons with these keys, or all of them."""
    if keys is None or len(keys) > BATCH:
        return [Cron(*row) for row in db.execute(_LOCK_ALL, {"of": name})]
    rows = db.execute(_LOCK_KEYS, {"of": name, "many": list(keys)}) if keys else ()
    return [Cron(*row) for row in rows]


def lock_named(db: sa.Connection, names: Collection[str]) -> dict[str, Cron]:
    batches = (db.execute(_LOCK_NAMES, {"many": batch}) for batch in _batches(sorted(names)))
    return {row.name: Cron(*row) for rows in batches for row in rows}


def save_entries(db: sa.Connection, changed: Sequence[Cron]) -> None:
    fields = ("registered", "scheduler", "entry_key", "entry")
    values = [{"of": cron.name, **{key: getattr(cron, key) for key in fields}} for cron in changed]
    if values:
        db.execute(_SAVE_ENTRY, values)


def lock_runs(db: sa.Connection, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], Run]:
    """By cron and id."""
    found = {}
    # Small batches, since each cron in one is tried with each id.
    for batch in _batches(sorted(keys), 20):
        names, ids = (list(set(part)) for part in zip(*batch, strict=True))
        for row in db.execute(_RUNS, {"crons": names, "many": ids}):
            found[row.cron, row.id] = Run(*row)
    return found


def save_runs(store: Store, db: sa.Connection, changed: Iterable[Run]) -> None:
    if rows := [asdict(run) for run in sorted(changed, key=lambda run: (run.cron, run.id))]:
        db.execute(store.upsert(runs), rows)


def weigh_again(db: sa.Connection, keys: Iterable[tuple[str, str]]) -> None:
    """For runs that were given up and have gone on, and so may go wrong a second time."""
    the_run = (weighed_runs.c.cron == given("of")) & (weighed_runs.c.id == given("run"))
    if values := [{"of": cron, "run": run} for cron, run in sorted(keys)]:
        db.execute(weighed_runs.delete().where(the_run), values)


def drop_runs(db: sa.Connection, keys: Iterable[tuple[str, str]]) -> None:
    if values := [{"of": cron, "run": run} for cron, run in sorted(keys)]:
        db.execute(runs.delete().where(THE_RUN), values)
