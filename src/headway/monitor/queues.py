"""Runs the watch against the store: reports in, samples and verdicts out."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from headway.config.load import Config
from headway.engine.engine import Inputs, Outputs
from headway.engine.observe.registry import ProcessRegistry
from headway.model.durations import DAY_S
from headway.model.levels import Status
from headway.model.status import Verdicts
from headway.monitor.memory import StoredMemory
from headway.monitor.releases import Releases
from headway.monitor.source_schedulers import SourceSchedulers
from headway.monitor.watch import Watch, engine_for
from headway.monitor.work import WorkRecorder, WorkRows
from headway.monitor.writing import Writing
from headway.store.database import Store, StoreError
from headway.store.incidents.records import acceptances, reviews
from headway.store.queues import baselines
from headway.store.queues.history import History
from headway.store.queues.inbox import NOTHING, Inbox
from headway.store.queues.verdicts import publish, published
from headway.store.work import deploys

log = logging.getLogger("headway")


class QueueMonitor:
    def __init__(
        self,
        config: Config,
        store: Store,
        history: History,
        hand: Callable[[list[Verdicts], list[str]], None],
    ) -> None:
        """`hand` is given each step's verdicts, and the names of all the sources."""
        self._hand = hand
        self._store = store
        self._inbox = inbox = Inbox(store)
        self._history = history
        self._unused = inbox.unused()
        self.memory = StoredMemory(config, store, history)
        self.work = WorkRecorder(store)
        processes = inbox.processes()
        self._releases = Releases(store, processes, time.time())
        registry = ProcessRegistry(processes, time.time(), self._unused)
        engine = engine_for(config, registry, self.memory)
        engine.remember(published(store))
        # Not yet saved.
        self._taken = NOTHING
        self._unsaved = Outputs()
        self._work_rows = WorkRows()
        self._writing = Writing(config, store)
        self._watch = Watch(config, engine, self._writing)
        self._schedulers = SourceSchedulers(config, store)
        self._logged: dict[str, tuple[Status, str]] = {}

    def start(self, seconds: float) -> None:
        """Begin to poll, and wait that long at most for every source's first verdicts."""
        self._watch.start()
        deadline = time.monotonic() + seconds
        with suppress(StoreError):
            while self._watch.awaited() and time.monotonic() < deadline:
                self.step(deadline - time.monotonic())
            publish(self._store, self._watch.awaited(), self._watch.names())
        self._watch.engine.registry.hear_from(time.time())

    def stop(self, *, take_back: bool) -> None:
        self._watch.stop()
        self._writing.stop(take_back=take_back)

    def save_baselines(self) -> None:
        """For a clean stop. The store refuses it from a leader that has been deposed."""
        with suppress(StoreError), self._store.write() as db:
            baselines.save(self._store, db, self._watch.engine.baselines())

    def step(self, seconds: float | None = None) -> None:
        self._save()  # What the store refused last time.
        polls = self._watch.collect(seconds)
        taken, registry = self._inbox.waiting(), self._watch.engine.registry
        new = [each for each in taken.reports if registry.is_new(each.report)]
        now = time.time()
        self._releases.hear(new, now)
        with self._store.read() as db:
            reviewed, accepted = reviews(db), acceptances(db, now - DAY_S)
            deployed = deploys.between(db, now - DAY_S, now)
        self._writing.hear(new, time.time())
        inputs = Inputs(
            reports=new,
            more_reports_wait=not taken.is_all,
            reviews=reviewed,
            accepted=accepted,
            seeded=self.memory.take_seeded(),
            deploys=deployed,
        )
        self._taken, self._unsaved = taken, self._watch.step(polls, inputs)
        self._work_rows = self.work.rows(self._unsaved, time.time())
        verdicts = self._unsaved.verdicts
        self._save()
        publish(self._store, verdicts, self._watch.names())
        self._hand(verdicts, self._watch.names())
        self._writing.act(verdicts, time.time())
        self._schedulers.take(polls)
        for each in verdicts:
            self._log_changes(each)

    def _save(self) -> None:
        """In one transaction, so that a report leaves the store only as what it said enters it."""
        out = self._unsaved
        if not (self._taken.batches or out.forgotten or out.samples) and self._work_rows.is_empty:
            return
        rows = self._history.rows(out.samples)
        unused = self._watch.engine.registry.unused()
        with self._store.write(durable=False) as db:
            self._inbox.settle(db, self._taken, out.changed, out.forgotten)
            self._history.add_rows(db, rows)
            self.work.add(db, self._work_rows)
            baselines.save(self._store, db, out.baselines)
            if unused != self._unused:
                self._inbox.keep_unused(db, unused)
        self._taken, self._unsaved, self._unused = NOTHING, Outputs(), unused
        self._work_rows = WorkRows()

    def _log_changes(self, verdicts: Verdicts) -> None:
        for queue in verdicts.queues:
            state = (queue.status, "" if queue.status == "ok" else queue.cause)
            if state != self._logged.get(queue.id, ("ok", "")):
                self._logged[queue.id] = state
                log.info("%r is %s (%s): %r", queue.id, queue.status, queue.cause, queue.summary)
