"""The marks of deploys."""

import math
from datetime import UTC, datetime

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


def marks(db: sa.Connection, since: float, until: float) -> list[DeployMark]:
    """The latest of that time, newest first."""
    rows = db.execute(_NEWEST.where(deploys.c.at.between(since, until)).limit(MAX_LISTED))
    return [_mark(row.label, row.at, row.origin, row.queue) for row in rows]


def between(db: sa.Connection, since: float, until: float) -> list[Deploy]:
    """The same, oldest first."""
    return [
        Deploy(each.label, each.at.timestamp(), each.origin == "workers", each.queue)
        for each in reversed(marks(db, since, until))
    ]


def last_marked(db: sa.Connection, label: str) -> float:
    """Minus infinity if it never was."""
    at = db.scalar(sa.select(sa.func.max(deploys.c.at)).where(deploys.c.label == label))
    return -math.inf if at is None else at


def current_releases(db: sa.Connection) -> dict[str, str]:
    return {row.queue: row.label for row in db.execute(releases.select())}


def set_release(store: Store, db: sa.Connection, queue: str, label: str) -> None:
    db.execute(store.upsert(releases), {"queue": queue, "label": label})


def _mark(label: str, at: float, origin: Origin, queue: str | None) -> DeployMark:
    return DeployMark(label, datetime.fromtimestamp(at, UTC), origin, queue)
