"""The marks of deploys.

Releases that have replaced each other on any queue form a line, which stands for one service.
"""

import math
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache

import sqlalchemy as sa

from headway.model.deploys import DeployMark, Origin
from headway.model.durations import HOUR_S, MINUTE_S
from headway.model.work import Deploy
from headway.store.database import Store
from headway.store.work.tables import deploys, releases

KEPT = 10_000
MAX_LISTED = 1000
SAME_DEPLOY_S: dict[Origin, float] = {"workers": HOUR_S, "request": 5 * MINUTE_S}
"""A pipeline may ask for its mark when its workers have long started, or ask twice."""

_NEWEST = deploys.select().order_by(deploys.c.at.desc(), deploys.c.label)


def add(store: Store, db: sa.Connection, deploy: Deploy) -> None:
    origin: Origin = "workers" if deploy.by_workers else "request"
    row = {"at": deploy.at, "label": deploy.label, "origin": origin, "queue": deploy.queue}
    row["line"] = db.scalar(sa.select(releases.c.line).where(releases.c.label == deploy.label))
    db.execute(store.insert(deploys).on_conflict_do_nothing(), row)
    oldest = _NEWEST.with_only_columns(deploys.c.at).offset(KEPT - 1).limit(1)
    db.execute(deploys.delete().where(deploys.c.at < oldest.scalar_subquery()))


def request(store: Store, deploy: Deploy) -> DeployMark:
    """Mark it, unless the mark before it stands for the same deploy."""
    with store.write() as db:
        last = db.execute(_NEWEST.where(deploys.c.at <= deploy.at).limit(1)).first()
        is_same = last and last.label == deploy.label and last.queue in (None, deploy.queue)
        if last and is_same and deploy.at - last.at < SAME_DEPLOY_S[last.origin]:
            return _mark(last.label, last.at, last.origin, last.queue)
        add(store, db, deploy)
    return _mark(deploy.label, deploy.at, "request", deploy.queue)


def between(
    db: sa.Connection, since: float, until: float, queue_id: str | None = None
) -> list[Deploy]:
    """The latest of that time, oldest first. With a queue, only those that concern it."""
    rows = db.execute(_NEWEST.where(deploys.c.at.between(since, until)).limit(MAX_LISTED)).all()
    lines = _lines_by_queue(db) if rows else {}

    @cache
    def spared(line: str | None) -> frozenset[str]:
        return frozenset(name for name, own in lines.items() if line and not own & {line, None})

    found = [
        Deploy(row.label, row.at, row.origin == "workers", row.queue, spared(row.line))
        for row in reversed(rows)
    ]
    return [each for each in found if queue_id is None or each.concerns(queue_id)]


def marks(
    db: sa.Connection, since: float, until: float, queue_id: str | None = None
) -> list[DeployMark]:
    """The same, newest first."""
    return [
        _mark(each.label, each.at, "workers" if each.by_workers else "request", each.queue)
        for each in reversed(between(db, since, until, queue_id))
    ]


def last_marked(db: sa.Connection, label: str) -> float:
    """Minus infinity if it never was."""
    at = db.scalar(sa.select(sa.func.max(deploys.c.at)).where(deploys.c.label == label))
    return -math.inf if at is None else at


def current_releases(db: sa.Connection) -> dict[str, str]:
    return {row.queue: row.label for row in db.execute(releases.select())}


def set_release(store: Store, db: sa.Connection, queue: str, label: str) -> None:
    """The release joins the queue's line. If it has a line already, the two become one."""
    known = sa.union(
        sa.select(releases.c.line).where((releases.c.queue == queue) | (releases.c.label == label)),
        sa.select(deploys.c.line).where(deploys.c.label == label),
    )
    lines = [each for each in db.scalars(known) if each]
    line = min(lines, default=label)
    for table in (deploys, releases):
        joins = (table.c.label == label) | table.c.line.in_(lines)
        db.execute(table.update().where(joins, table.c.line.is_distinct_from(line)), {"line": line})
    db.execute(store.upsert(releases), {"queue": queue, "label": label, "line": line})


def _lines_by_queue(db: sa.Connection) -> dict[str, set[str | None]]:
    """By bare name, since a report need not name its source."""
    lines = defaultdict(set)
    for row in db.execute(releases.select()):
        lines[row.queue.split("/", 2)[-1]].add(row.line)
    return lines


def _mark(label: str, at: float, origin: Origin, queue: str | None) -> DeployMark:
    return DeployMark(label, datetime.fromtimestamp(at, UTC), origin, queue)
