"""Joins the watch to the writers: canaries go into readings, and verdicts give quarantines."""

import time
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from headway.config.load import Config
from headway.config.queues import canary_url_for, limits_for
from headway.incidents.actions import IncidentActions
from headway.model.canary import CanaryRows
from headway.model.processes import Received
from headway.model.quarantine import QUARANTINED
from headway.model.readings import QueueReading, Reading
from headway.model.status import Verdicts
from headway.monitor.canary_calls import UrlCanary
from headway.monitor.quarantine import Quarantiner
from headway.monitor.writer_thread import WriterThread
from headway.sources.base import SourceSettings
from headway.store.database import Store
from headway.store.queues.canary_rows import StoredCanaryRows, stored_rows
from headway.store.queues.quarantine_orders import QuarantineOrders
from headway.writers import WRITERS, moves_jobs

CLEAN_UP_S = 3.0
"""How long a shutdown waits for the canaries to be taken back."""


class Writing:
    def __init__(self, config: Config, store: Store) -> None:
        self._poll, self._store = config.server.poll, store
        self._limits_of = cache(lambda queue_id: limits_for(queue_id, config.queues, self._poll))
        self._url_of = cache(lambda queue_id: canary_url_for(queue_id, config.queues))
        self._callers: dict[str, UrlCanary] = {}
        self._left_out = stored_rows(store)
        self._sources: dict[str, tuple[SourceSettings, CanaryRows]] = {}
        self._threads: dict[str, WriterThread] = {}
        self._quarantiner = Quarantiner(IncidentActions(store), self._limits_of, time.time())
        self._stored_orders = QuarantineOrders(store)
        self._without_orders: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._stopping = False

    def add_source(self, name: str, settings: SourceSettings) -> CanaryRows:
        """Returns the rows that the source must leave out."""
        rows = StoredCanaryRows(self._store, name, self._left_out.pop(name, {}))
        self._sources[name] = settings, rows
        strays = {queue for queue in rows.out if not self._limits_of(f"{name}/{queue}").canary}
        if strays and settings.kind in WRITERS:
            self._thread(name).clear_away(strays)
        return rows

    def hear(self, received: Iterable[Received], now: float) -> None:
        """Take from the SDK's reports what they say of canaries and of jobs moved aside."""
        for each in received:
            report = each.report
            for queue, (canary_id, progress) in report.canaries.items():
                ours = replace(progress, picked_up_at=progress.picked_up_at + each.offset)
                for name, thread in self._threads.items():
                    if report.source in (None, name) and queue in thread.cycles:
                        thread.cycles[queue].hear(canary_id, ours)
            for queue, tally in report.queues.items():
                for failure in tally.failures:
                    if failure.error == QUARANTINED:
                        self._worker_moved(report.system, queue, failure.id, now)

    def amend(self, source: str, reading: Reading, now: float) -> Reading:
        settings, notes = self._sources[source][0], list(reading.notes)
        kind, ids = settings.kind, [f"{source}/{queue.name}" for queue in reading.queues]
        uncalled = (each for each in ids if not self._url_of(each))
        if kind not in WRITERS and any(self._limits_of(each).canary for each in uncalled):
            notes.append(f"On a {kind} source, `canary` needs a `canary_url`.")
        if not moves_jobs(settings) and any(self._limits_of(each).quarantine for each in ids):
            notes.append("`quarantine` has no effect here: Headway cannot move this source's jobs.")
        if thread := self._threads.get(source):
            self._take_moves(source, thread, now)
            notes += [_cannot_move(f"{source}/{q}", why) for q, why in thread.refusals.items()]
        queues = tuple(self._amend(source, queue, now) for queue in reading.queues)
        return replace(reading, queues=queues, notes=tuple(notes))

    def moved(self, source: str, reading: Reading, now: float) -> dict[str, dict[str, float]]:
        ids = (f"{source}/{queue.name}" for queue in reading.queues)
        return self._quarantiner.take_moved(ids, now)

    def act(self, verdicts: Iterable[Verdicts], now: float) -> None:
        for each in verdicts:
            name, kind = each.source.name, each.source.kind
            orders = self._quarantiner.orders(each, now)
            can_move = name in self._sources and moves_jobs(self._sources[name][0])
            if not can_move or (not orders and name in self._without_orders):
                continue
            thread = self._thread(name) if orders else self._threads.get(name)
            if thread:
                thread.order(orders, each.good_until)
            told = orders if thread and thread.writer.workers_quarantine else []
            self._stored_orders.put(name, kind, told, each.good_until)
            (self._without_orders.discard if orders else self._without_orders.add)(name)
        self._quarantiner.write_timeline(now)

    def stop(self, *, take_back: bool) -> None:
        self._stopping = True
        threads, deadline = list(self._threads.values()), time.monotonic() + CLEAN_UP_S
        for caller in list(self._callers.values()):
            caller.stop()
        for thread in threads:
            thread.stop(take_back=take_back)
        for thread in threads if take_back else ():
            thread.join(max(0.0, deadline - time.monotonic()))

    def _amend(self, source: str, queue: QueueReading, now: float) -> QueueReading:
        queue_id = f"{source}/{queue.name}"
        limits = self._limits_of(queue_id)
        if limits.canary and (url := self._url_of(queue_id)):
            if queue_id not in self._callers:
                self._callers[queue_id] = UrlCanary(url, limits)
                if not self._stopping:
                    self._callers[queue_id].start()
            queue = replace(queue, canary=self._callers[queue_id].canary)
        elif limits.canary and self._sources[source][0].kind in WRITERS:
            queue = replace(queue, canary=self._thread(source).canary(queue.name, limits, now))
        return queue

    def _take_moves(self, source: str, thread: WriterThread, now: float) -> None:
        while not thread.moved.empty():
            order = thread.moved.get()
            self._quarantiner.moved(f"{source}/{order.queue}", order.id, now)
        for queue, why in thread.refusals.items():
            if self._refusals.get(queue_id := f"{source}/{queue}") != why:
                self._refusals[queue_id] = why
                self._quarantiner.tell(queue_id, _cannot_move(queue_id, why), now)

    def _worker_moved(self, system: str, queue: str, job_id: str, now: float) -> None:
        ids = [f"{name}/{queue}" for name, (s, _) in self._sources.items() if s.kind == system]
        ids = [queue_id for queue_id in ids if self._limits_of(queue_id).quarantine]
        # After a restart no order is remembered.
        for queue_id in [each for each in ids if self._quarantiner.is_named(each, job_id)] or ids[
            :1
        ]:
            self._quarantiner.moved(queue_id, job_id, now)

    def _thread(self, source: str) -> WriterThread:
        """A source that is never written to has no thread and no second connection."""
        if source not in self._threads:
            settings, rows = self._sources[source]
            thread = WriterThread(source, settings, self._poll, rows)
            if self._stopping:
                thread.stop(take_back=False)
            thread.start()
            self._threads[source] = thread
        return self._threads[source]


def _cannot_move(queue_id: str, why: str) -> str:
    return f"A poison job of {queue_id} cannot be quarantined: {why}"
