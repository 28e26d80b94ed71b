"""Runs the watch against the store: reports in, samples and verdicts out."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from headway.config.load import Config
from headway.model.levels import Status
from headway.model.processes import Process, Received
from headway.model.samples import Sample
from headway.model.status import Verdicts
from headway.monitor.judge import Judge
from headway.monitor.watch import Watch
from headway.monitor.writing import Writing
from headway.store.database import Store, StoreError
from headway.store.incidents.records import reviews
from headway.store.queues.history import History
from headway.store.queues.inbox import MAX_WAITING, Inbox
from headway.store.queues.verdicts import publish, published
from headway.window.roster import Roster

log = logging.getLogger("headway")


class Recorder:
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
        self._roster = Roster(inbox.processes(), time.time(), self._unused)
        # Not yet saved.
        self._taken: list[Received] = []
        self._changed: list[Process] = []
        self._forgotten: list[str] = []
        self._samples: dict[str, Sample] = {}
        self._judge = Judge(config, self._roster, history.read)
        for verdicts in published(store):
            self._judge.recall(verdicts)
        self._writing = Writing(config, store)
        self._watch = Watch(config, self._judge, self._writing)
        self._deaf_after = config.server.poll + 2
        self._heard_at = time.time()
        self._logged: dict[str, tuple[Status, str]] = {}

    def start(self, seconds: float) -> None:
        """Begin to poll, and wait that long at most for every source's first verdicts."""
        self._watch.start()
        deadline = time.monotonic() + seconds
        with suppress(StoreError):
            while self._watch.awaited() and time.monotonic() < deadline:
                self.step(deadline - time.monotonic())
            publish(self._store, self._watch.awaited(), self._watch.names())
        self._roster.hear_from(time.time())

    def stop(self, *, take_back: bool) -> None:
        self._watch.stop()
        self._writing.stop(take_back=take_back)

    def step(self, seconds: float | None = None) -> None:
        self._save()  # What the store refused last time.
        polls = self._watch.collect(seconds)
        with self._store.read() as db:
            self._judge.reviews = reviews(db)
        self._take_reports()
        verdicts, self._samples = self._watch.judge(polls)
        self._save()
        publish(self._store, verdicts, self._watch.names())
        self._hand(verdicts, self._watch.names())
        self._writing.act(verdicts, time.time())
        for each in verdicts:
            self._log_changes(each)

    def _take_reports(self) -> None:
        self._taken = self._inbox.waiting()
        now = time.time()
        # While the store was away or this process stood still, no worker could be heard.
        if not 0 <= now - self._heard_at <= self._deaf_after or len(self._taken) == MAX_WAITING:
            self._roster.hear_from(now)
        new = [each for each in self._taken if self._roster.is_new(each.report)]
        self._changed, self._forgotten = self._roster.take(new, now), self._roster.forget(now)
        self._writing.hear(new, now)
        self._heard_at = now

    def _save(self) -> None:
        """In one transaction, so that a report leaves the store only as what it said enters it."""
        if not (self._taken or self._forgotten or self._samples):
            return
        rows, unused = self._history.rows(self._samples), self._roster.unused_failures()
        with self._store.write(durable=False) as db:
            self._inbox.settle(db, self._taken, self._changed, self._forgotten)
            self._history.add_rows(db, rows)
            if unused != self._unused:
                self._inbox.keep_unused(db, unused)
        self._taken, self._changed, self._forgotten, self._samples = [], [], [], {}
        self._unused = unused

    def _log_changes(self, verdicts: Verdicts) -> None:
        for queue in verdicts.queues:
            state = (queue.status, "" if queue.status == "ok" else queue.cause)
            if state != self._logged.get(queue.id, ("ok", "")):
                self._logged[queue.id] = state
                log.info("%r is %s (%s): %r", queue.id, queue.status, queue.cause, queue.summary)
