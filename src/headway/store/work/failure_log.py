"""Adds to the log of failures, and keeps it to its size."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from headway.model.durations import DAY_S
from headway.model.error_text import error_kind, error_type
from headway.model.reports import MAX_NAME
from headway.model.searching import comparable
from headway.model.work import FailedJob
from headway.store.database import Store
from headway.store.work.tables import failure_kinds, failures

KEPT, SLACK = 40_000, 40_000
"""The log is thinned to the first once it has grown by the second."""
KEPT_S = 31 * DAY_S
BATCH = 2000

_f, _k = failures.c, failure_kinds.c
_UNUSED = sa.except_(sa.select(_k.key), sa.select(_f.kind))
_CARRY = (
    failure_kinds.update()
    .where(_k.key == sa.bindparam("kind"))
    .values(
        earlier_failed=_k.earlier_failed + sa.bindparam("failed"),
        earlier_died=_k.earlier_died + sa.bindparam("died"),
    )
)


class Rows(NamedTuple):
    kinds: list[dict[str, object]]
    failures: list[dict[str, object]]


def rows(by_queue: Mapping[str, Iterable[FailedJob]]) -> Rows:
    kinds: dict[int, dict[str, object]] = {}
    found: list[dict[str, object]] = []
    jobs = [(queue_id, job) for queue_id, jobs in by_queue.items() for job in jobs]
    for queue_id, job in sorted(jobs, key=lambda each: each[1].at):
        identity = repr((queue_id, job.task, error_kind(job.error, job.where), job.dependency))
        key = int(hashlib.sha256(identity.encode()).hexdigest()[:15], 16)
        if key not in kinds:
            kinds[key] = _kind_row(key, queue_id, job)
        found.append(
            {"kind": key, "at": job.at, "attempts": job.attempts, "failed": job.count}
            | {"job_id": _text(job.job_id) or "", "ref": _text(job.ref), "place": _text(job.where)}
            | {"worker": _text(job.worker), "release": _text(job.release)}
            | {"is_final": job.final, "is_expected": job.expected}
        )
    return Rows(list(kinds.values()), found)


def add(store: Store, db: sa.Connection, new: Rows) -> None:
    if new.failures:
        db.execute(store.insert(failure_kinds).on_conflict_do_nothing(), new.kinds)
        db.execute(failures.insert(), new.failures)


def thin(store: Store, now: float) -> bool:
    """Only for the leader. Returns whether `forget_kinds` is due."""
    with store.read() as db:
        size, oldest = db.execute(sa.select(sa.func.count(), sa.func.min(_f.at))).one()
        if size <= KEPT + SLACK and (oldest or now) > now - KEPT_S - DAY_S:
            return False
        columns = _f.id, _f.kind, _f.at, _f.failed, _f.is_final, _k.queue, _k.error
        query = sa.select(*columns).join(failure_kinds, _k.key == _f.kind).order_by(_f.id.desc())
        logged = db.execute(query).all()
    kept = _fair_choice([row for row in logged if row.at > now - KEPT_S])
    gone = [row for row in logged if row.id not in kept]
    failed, died = Counter[int](), Counter[int]()
    for row in gone:
        failed[row.kind] += row.failed
        died[row.kind] += row.is_final
    with store.write(durable=False) as db:
        for start in range(0, len(gone), BATCH):
            ids = [row.id for row in gone[start : start + BATCH]]
            db.execute(failures.delete().where(_f.id.in_(ids)))
        if failed:
            db.execute(
                _CARRY, [{"kind": k, "failed": n, "died": died[k]} for k, n in failed.items()]
            )
    return True


def _fair_choice(newest_first: Sequence[sa.Row[*tuple[Any, ...]]]) -> set[int]:
    """Each error of each queue has an equal right to room, and so has each kind within it.

    So a flood pushes out only its own older rows, even if every job in it has a new task name.
    """
    of_kind = Counter[tuple[int, bool]]()
    by_error = defaultdict(list)
    for row in newest_first:
        of_kind[row.kind, row.is_final] += 1
        by_error[row.queue, row.error].append((of_kind[row.kind, row.is_final], -row.id))
    turns = [
        (turn, order) for rows in by_error.values() for turn, (_, order) in enumerate(sorted(rows))
    ]
    return {-order for _, order in sorted(turns)[:KEPT]}


def forget_kinds(db: sa.Connection) -> None:
    """Those with no failure left. It must not run beside `add`, which may be about to use one."""
    db.execute(failure_kinds.delete().where(_k.key.in_(_UNUSED)))


def _kind_row(key: int, queue_id: str, job: FailedJob) -> dict[str, object]:
    names = {
        "queue": queue_id.replace("\0", ""),
        "task": _text(job.task),
        "error": _text(job.error and error_type(job.error)),
        "dependency": _text(job.dependency),
    }
    words = comparable("\n".join(filter(None, names.values())))
    counts = {"earlier_failed": 0, "earlier_died": 0}
    return {"key": key, "words": words, "first_at": job.at, **names, **counts}


def _text(text: str | None) -> str | None:
    """A broker may hold anything, and PostgreSQL takes no NUL."""
    return text[:MAX_NAME].replace("\0", "").encode(errors="replace").decode() if text else None
