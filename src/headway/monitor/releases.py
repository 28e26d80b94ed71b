"""Marks a deploy when workers start with another HEADWAY_RELEASE.

A release that was never seen is marked as its first worker starts. One that comes back is marked
when it has replaced the newer one, since an old worker may also restart during a rolling deploy.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial

from msgspec import Struct

from headway.model.processes import Process, Received
from headway.model.reports import Report
from headway.model.work import Deploy
from headway.store.database import Store
from headway.store.work import deploys

GONE_S = 15.0
"""A worker that has not been heard for this long no longer counts."""
FIRST_REPORTS = 60
"""A worker that is first heard later than this in its life was there before Headway."""


class _Worker(Struct):
    release: str
    heard_at: float
    queues: set[str]
    started_at: float = -math.inf
    """Minus infinity if its start was not seen."""


class Releases:
    def __init__(self, store: Store, known: Iterable[Process], now: float) -> None:
        self._store = store
        with store.read() as db:
            self._current = deploys.current_releases(db)
        self._workers = {
            each.report.process: _Worker(release, now, _keys(each.report, each.queues))
            for each in known
            if (release := _release(each.report)) and not each.report.end
        }
        self._is_changed = False

    def hear(self, reports: Iterable[Received], now: float) -> None:
        """Raises StoreError, and may then be given the same reports again."""
        for each in reports:
            if release := _release(each.report):
                self._hear_one(each, release, now)
        if self._is_changed:
            self._mark()
        gone = [key for key, each in self._workers.items() if now - each.heard_at > GONE_S]
        for key in gone:
            del self._workers[key]
        self._is_changed = bool(gone)

    def _hear_one(self, received: Received, release: str, now: float) -> None:
        report = received.report
        worker = self._workers.get(report.process)
        if worker is None:
            worker = self._workers[report.process] = _Worker(release, now, set())
            if report.seq <= FIRST_REPORTS:
                worker.started_at = min(now, report.since + received.offset)
        named = [*(report.serves or ()), *(q for q, t in report.queues.items() if t.started)]
        if new := _keys(report, [*named, *(job.queue for job in report.running)]) - worker.queues:
            worker.queues |= new
            self._is_changed = True
        worker.heard_at = -math.inf if report.end else now

    def _mark(self) -> None:
        by_queue = defaultdict(list)
        for worker in self._workers.values():
            for queue in worker.queues:
                by_queue[queue].append(worker)
        mixed = {
            queue: sorted(workers, key=lambda each: each.started_at)
            for queue, workers in by_queue.items()
            if any(each.release != self._current.get(queue) for each in workers)
        }
        if not mixed:
            return
        current = dict(self._current)
        older = {each.release for each in self._workers.values() if each.started_at == -math.inf}
        with self._store.write() as db:
            marked_at = cache(partial(deploys.last_marked, db))
            for queue, workers in mixed.items():
                for worker in workers:
                    new, old = worker.release, current.get(queue)
                    if new == old:
                        continue
                    is_known = marked_at(new) > -math.inf or new in {*older, *current.values()}
                    if old is None or (is_known and marked_at(new) > marked_at(old)):
                        is_deploy = not is_known
                    elif not is_known or (
                        worker.started_at > marked_at(old)
                        and all(each.release != old for each in workers)
                    ):
                        is_deploy = True
                    else:
                        continue
                    if is_deploy:
                        deploys.add(self._store, db, Deploy(new, worker.started_at, True))
                        marked_at.cache_clear()
                    deploys.set_release(self._store, db, queue, new)
                    current[queue] = new
        self._current = current


def _release(report: Report) -> str | None:
    """That of a worker's main process. Pool children come and go with no deploy."""
    return (report.release or "").strip() if report.worker and not report.parent else None


def _keys(report: Report, queues: Iterable[str]) -> set[str]:
    return {f"{report.system}/{report.source or ''}/{queue}" for queue in queues}
