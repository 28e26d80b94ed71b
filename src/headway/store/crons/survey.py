"""The statements of the run ledger that span all crons: one each, however many runs there are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, get_args

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import bindparam as given

from headway.model.cron_runs import Cron, Run, State
from headway.store.crons.tables import BRIEF_CRONS, BRIEF_RUNS, THE_RUN, crons, hosts, runs

KEPT = 100
"""How many runs of each state a cron keeps, so that successes never push a failure out."""
BATCH = 250
"""How many crons are read or written at a time, so that nobody waits long for the store."""

_LATEST_AT = sa.func.coalesce(runs.c.finished_at, runs.c.started_at)
_NAMES: sa.BindParameter[Any] = given("names", expanding=True)


def _runs(rows: Iterable[Any]) -> list[Run]:
    return [Run(*row) for row in rows]


def _by_cron(rows: Iterable[Any]) -> dict[str, list[Run]]:
    grouped = defaultdict(list)
    for run in _runs(rows):
        grouped[run.cron].append(run)
    return grouped


def batches(names: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(names)
    for start in range(0, len(ordered), BATCH):
        yield ordered[start : start + BATCH]


def registered(db: sa.Connection) -> Sequence[str]:
    return db.scalars(sa.select(crons.c.name).where(crons.c.registered)).all()


def all_crons(db: sa.Connection, names: Collection[str] | None = None) -> dict[str, Cron]:
    query = BRIEF_CRONS if names is None else BRIEF_CRONS.where(crons.c.name.in_(names))
    return {row[0]: Cron(*row) for row in db.execute(query).all()}


def lock_crons(db: sa.Connection, names: Collection[str]) -> list[Cron]:
    query = sa.select(crons).where(crons.c.name.in_(names)).order_by(crons.c.name)
    return [Cron(*row) for row in db.execute(query.with_for_update())]


def move_cursors(db: sa.Connection, moved: Sequence[Cron]) -> None:
    fields = ("registered", "plan", "judged_until", "excused_slot")
    values = [{"of": cron.name, **{key: getattr(cron, key) for key in fields}} for cron in moved]
    if values:
        db.execute(crons.update().where(crons.c.name == given("of")), values)


def running(db: sa.Connection) -> list[Run]:
    return _runs(db.execute(BRIEF_RUNS.where(runs.c.state == "running")))


def since_cursors(db: sa.Connection, names: Collection[str]) -> dict[str, list[Run]]:
    """The runs that could meet a slot not yet judged, and the last one that really began."""
    other = runs.alias()
    began = sa.select(other.c.cron, sa.func.max(other.c.started_at).label("at"))
    began = began.where(other.c.cron.in_(names), other.c.state.not_in(["missed", "skipped"]))
    last = began.group_by(other.c.cron).subquery()
    joined = runs.join(crons, crons.c.name == runs.c.cron).outerjoin(
        last, last.c.cron == runs.c.cron
    )
    query = BRIEF_RUNS.select_from(joined).where(
        runs.c.cron.in_(names),
        runs.c.state != "missed",
        (crons.c.judged_until <= _LATEST_AT) | (runs.c.started_at == last.c.at),
    )
    return _by_cron(db.execute(query))


def since_success(db: sa.Connection, names: Collection[str]) -> dict[str, list[Run]]:
    """All that bears on each cron's status: its last success, and what had not ended by then."""
    rows = db.execute(_since_success(), {"names": list(names)}).all()
    return _by_cron(row for row in rows if row[0] is not None)


@cache
def _since_success() -> sa.Executable:
    """Kept, as it costs more to build than to run."""
    other = runs.alias()

    def last_success(
        cron: sa.ColumnElement[str], *where: sa.ColumnElement[bool]
    ) -> sa.ColumnElement[float]:
        its = (other.c.state == "succeeded") & (other.c.cron == cron)
        query = sa.select(other.c.started_at).where(its, *where).correlate_except(other)
        return query.order_by(other.c.started_at.desc()).limit(1).scalar_subquery()

    # Two parts, so that the many earlier successes are never read.
    is_latest = (runs.c.state == "succeeded") & (runs.c.started_at == last_success(crons.c.name))
    # An outer join, or SQLite would begin with the runs.
    latest = BRIEF_RUNS.select_from(
        crons.outerjoin(runs, (runs.c.cron == crons.c.name) & is_latest)
    )
    on_host = last_success(hosts.c.cron, other.c.host == hosts.c.name)
    is_hosts_latest = sa.and_(
        runs.c.state == "succeeded",
        runs.c.cron == hosts.c.cron,
        runs.c.started_at == on_host,
        runs.c.host == hosts.c.name,
        runs.c.started_at != last_success(hosts.c.cron),
    )
    of_hosts = BRIEF_RUNS.select_from(hosts.outerjoin(runs, is_hosts_latest))
    clearing = last_success(runs.c.cron, ~runs.c.per_host | (other.c.host == runs.c.host))
    others = BRIEF_RUNS.where(
        runs.c.state.in_([state for state in get_args(State) if state != "succeeded"]),
        (runs.c.state == "running") | (sa.func.coalesce(clearing, 0) <= _LATEST_AT),
    )
    return sa.union_all(
        latest.where(crons.c.name.in_(_NAMES)),
        of_hosts.where(hosts.c.cron.in_(_NAMES)),
        others.where(runs.c.cron.in_(_NAMES)),
    )


def add_runs(db: sa.Connection, new: Sequence[Run]) -> None:
    if new:
        db.execute(runs.insert(), [asdict(run) for run in new])


def end_runs(db: sa.Connection, ended: Sequence[Run]) -> None:
    """Give runs their final state, except those that have finished or beaten since being read."""
    fields = ("state", "finished_at", "last_beat_at", "reason", "doubtful", "hook")
    silent = (given("state") != sa.literal("killed")) | (runs.c.last_beat_at <= given("heard"))
    values = [
        {"of": run.cron, "run": run.id, "heard": run.last_beat_at}
        | {key: getattr(run, key) for key in fields}
        for run in sorted(ended, key=lambda run: (run.cron, run.id))
    ]
    if values:
        update = runs.update().where(THE_RUN, runs.c.state == "running", silent)
        db.execute(update.values({key: given(key) for key in fields}), values)


def claim_on_killed(db: sa.Connection, names: Collection[str], limit: int) -> list[Run]:
    """Take runs whose `on_killed` is due. No run is ever handed out twice."""
    due = runs.c.hook == "due"
    waiting = sa.select(runs.c.cron, runs.c.id).where(
        due, runs.c.state.in_(["killed", "timed_out"]), runs.c.cron.in_(names)
    )
    chosen = sa.tuple_(runs.c.cron, runs.c.id).in_(waiting.limit(limit).correlate(None))
    claim = runs.update().where(chosen, due).values(hook="started").returning(runs)
    return _runs(db.execute(claim))


def note_on_killed(db: sa.Connection, run: Run, fault: str | None) -> None:
    update = runs.update().where(THE_RUN).values(hook="failed" if fault else "done")
    db.execute(update.values(hook_fault=fault), {"of": run.cron, "run": run.id})


def _drop_old(
    db: sa.Connection,
    among: sa.ColumnElement[bool],
    key: Sequence[sa.Column[Any]],
    *apart: sa.ColumnElement[Any],
) -> None:
    place = sa.func.row_number().over(
        partition_by=(runs.c.state, runs.c.cron, *apart), order_by=runs.c.started_at.desc()
    )
    ended = sa.select(*key, place.label("place")).where(runs.c.state != "running", among).subquery()
    old = sa.select(*(ended.c[column.name] for column in key)).where(ended.c.place > KEPT)
    db.execute(runs.delete().where(sa.tuple_(*key).in_(old), runs.c.hook.is_distinct_from("due")))


def overgrown(db: sa.Connection) -> set[str]:
    """The crons that may have more runs than they keep."""
    groups = sa.select(runs.c.cron).group_by(runs.c.state, runs.c.cron)
    return set(db.scalars(groups.having(sa.func.count() > KEPT)))


def drop_old_runs(db: sa.Connection, names: Collection[str]) -> None:
    theirs = runs.c.state.in_(get_args(State)) & runs.c.cron.in_(names)
    has_hosts = runs.c.cron.in_(sa.select(hosts.c.cron).where(hosts.c.cron.in_(names)))
    # The first reads the index alone.
    _drop_old(db, theirs & ~has_hosts, (runs.c.state, runs.c.cron, runs.c.started_at))
    own_host = sa.case((runs.c.per_host, runs.c.host))
    _drop_old(db, theirs & has_hosts, (runs.c.cron, runs.c.id), own_host)


def forget_unused(db: sa.Connection, configured: Collection[str], forget_before: float) -> None:
    """Drop the crons outside the config that have not run for long."""
    # The cron's row stays, so that its tokens go on rising if it comes back.
    is_real = runs.c.state != "missed"  # Or a schedule would keep its own cron for ever.
    recent = (is_real & (runs.c.started_at >= forget_before)) | (runs.c.state == "running")
    in_use = sa.exists().where(runs.c.cron == crons.c.name, recent)
    is_expected = crons.c.registered & (crons.c.declared.is_not(None) | crons.c.entry.is_not(None))
    unused = crons.c.name.not_in(configured) & ~in_use & ~is_expected
    db.execute(crons.update().where(crons.c.registered, unused).values(registered=False))
    if names := db.scalars(sa.select(crons.c.name).where(unused)).all():
        db.execute(runs.delete().where(runs.c.cron.in_(names), runs.c.started_at < forget_before))
    # A scheduler may go through any number of entries, whose runs take no tokens.
    has_runs = sa.exists().where(runs.c.cron == crons.c.name)
    is_spent = crons.c.entry.is_not(None) & ~crons.c.registered & (crons.c.fence == 0)
    db.execute(crons.delete().where(is_spent, crons.c.name.not_in(configured), ~has_runs))


def declaring(db: sa.Connection) -> list[tuple[Cron, float]]:
    """The crons with a declared schedule, and when each last began a run, or else was due."""
    its = sa.select(runs.c.started_at).where(runs.c.cron == crons.c.name)
    began = its.where(runs.c.state != "missed").order_by(runs.c.started_at.desc())
    first = its.order_by(runs.c.started_at)
    at = sa.func.coalesce(*(each.limit(1).scalar_subquery() for each in (began, first)))
    rows = db.execute(BRIEF_CRONS.add_columns(at).where(crons.c.declared.is_not(None)))
    return [(Cron(*row[:-1]), row[-1]) for row in rows if row[-1] is not None]


def unregister(db: sa.Connection, names: Collection[str]) -> None:
    if names:
        update = crons.update().where(crons.c.name.in_(names))
        db.execute(update.values(registered=False, declared=None))
