"""Finds failures, and their kinds, in the log."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from headway.model.failures import FailureKind, FailureQuery, LoggedFailure
from headway.model.searching import (
    RANDOM_ID,
    bare,
    comparable,
    is_in_ids_by_chance,
    with_whole_numbers,
    words_of,
)
from headway.store.work.tables import failure_kinds, failures

_f, _k = failures.c, failure_kinds.c
_OWN_TEXTS = _f.job_id, _f.ref, _f.place, _f.worker, _f.release
_BOTH = failures.join(failure_kinds, _k.key == _f.kind)


def condition(db: sa.Connection, query: FailureQuery) -> sa.ColumnElement[bool]:
    """A text that is a whole job id or ref finds only that, or "order-1" would drown in others."""
    named = ((_k.queue, query.queue), (_k.task, query.task))
    scope: list[sa.ColumnElement[bool]] = []
    if own := [column == value for column, value in named if value]:
        # Far quicker than looking up the kind of every failure.
        scope.append(_f.kind.in_(sa.select(_k.key).where(*own).correlate(None)))
    if query.kind:
        scope.append(_f.kind == int(query.kind, 16))
    if text := bare(query.q):
        whole = sa.func.lower(text)
        exact = sa.and_(*scope, sa.or_(*(sa.func.lower(c) == whole for c in (_f.job_id, _f.ref))))
        if db.scalar(sa.select(_f.id).select_from(_BOTH).where(exact).limit(1)):
            return exact
    found = [
        sa.or_(
            _k.words.contains(comparable(word), autoescape=True),
            *(_names_job(word, column) for column in _OWN_TEXTS),
        )
        for word in words_of(query.q)
    ]
    return sa.and_(sa.true(), *scope, *found)


def _names_job(word: str, column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """As `searching.names_job`. The patterns are slow, so they come last."""
    occurs = column.icontains(word, autoescape=True)
    if not (word[0].isdecimal() or word[-1].isdecimal()):
        return occurs
    whole, is_random = column.regexp_match(with_whole_numbers(word)), column.regexp_match(RANDOM_ID)
    return occurs & (whole & ~is_random if is_in_ids_by_chance(word) else whole | is_random)


def latest(db: sa.Connection, fitting: sa.ColumnElement[bool], limit: int) -> list[LoggedFailure]:
    """The latest failure of each job, newest first."""
    ids = (
        sa.select(sa.func.max(_f.id))
        .select_from(_BOTH)
        .where(fitting)
        .group_by(_k.queue, _f.job_id)
        .order_by(sa.func.max(_f.at).desc(), sa.func.max(_f.id).desc())
        .limit(limit)
    )
    rows = db.execute(
        sa.select(failures, failure_kinds)
        .select_from(_BOTH)
        .where(_f.id.in_(db.scalars(ids).all()))
        .order_by(_f.at.desc(), _f.id.desc())
    )
    return list(map(_failure, rows))


def kinds(db: sa.Connection, fitting: sa.ColumnElement[bool], limit: int) -> list[FailureKind]:
    """The kinds of the failures that fit, with all of their counts, the last seen first."""
    keys = (
        sa.select(_f.kind)
        .select_from(_BOTH)
        .where(fitting)
        .group_by(_f.kind)
        .order_by(sa.func.max(_f.at).desc())
        .limit(limit)
    )
    if not (wanted := db.scalars(keys).all()):
        return []
    sums = (
        sa.select(
            sa.func.max(_f.id).label("last_id"),
            sa.func.max(_f.at).label("last_at"),
            sa.func.sum(_f.failed).label("all_failed"),
            sa.func.count().filter(_f.is_final).label("all_died"),
        )
        .where(_f.kind.in_(wanted))
        .group_by(_f.kind)
        .subquery()
    )
    rows = db.execute(
        sa.select(failures, failure_kinds, sums)
        .select_from(_BOTH.join(sums, sums.c.last_id == _f.id))
        .order_by(sums.c.last_at.desc())
    )
    return list(map(_kind, rows))


def _failure(row: sa.Row[Any]) -> LoggedFailure:
    return LoggedFailure(
        job_id=row.job_id,
        ref=row.ref,
        task=row.task,
        queue=row.queue,
        error=row.error,
        where=row.place,
        dependency=row.dependency,
        worker=row.worker,
        release=row.release,
        attempts=row.attempts,
        final=row.is_final,
        expected=row.is_expected,
        at=_moment(row.at),
        kind=f"{row.key:x}",
    )


def _kind(row: sa.Row[Any]) -> FailureKind:
    return FailureKind(
        id=f"{row.key:x}",
        queue=row.queue,
        task=row.task,
        error=row.error,
        where=row.place,
        dependency=row.dependency,
        expected=row.is_expected,
        failed=row.earlier_failed + int(row.all_failed),
        died=row.earlier_died + row.all_died,
        first_at=_moment(min(row.first_at, row.last_at)),
        last_at=_moment(row.last_at),
    )


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(round(at, 3), UTC)
