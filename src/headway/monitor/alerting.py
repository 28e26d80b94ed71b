"""Runs verdicts through incidents, and on to the outbox and the remedies."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from headway.alerts.outbox import OutboxWriter
from headway.alerts.sender import Sender
from headway.config.load import SDK_SOURCE, Config
from headway.config.queues import is_glob, limits_for, restart_for
from headway.crons.supervisor import Supervisor
from headway.incidents import readings
from headway.incidents.book import Book
from headway.incidents.lapses import lapses
from headway.incidents.restart import Restarter
from headway.incidents.rules import Case, Reading
from headway.model.cron_runs import Run
from headway.model.limits import Limits
from headway.model.status import Verdicts
from headway.store.database import Store
from headway.store.incidents import cron_runs as incident_runs
from headway.store.incidents.records import storable

CRON_LOOK_S = 1.0
"""The longest time between two looks for cron runs that went wrong."""


class Alerting:
    def __init__(self, config: Config, store: Store, crons: Supervisor) -> None:
        self._config = config
        self._store = store
        self._crons = crons
        self._outbox = OutboxWriter(store, config.alerts)
        self._restarter = Restarter(store)
        self.senders = {
            name: Sender(store, name, channel, config.server.link)
            for name, channel in config.alerts.items()
        }
        self._limits: dict[str, Limits] = {}
        self._cases: dict[str, Case] = {}
        self._latest: dict[str, Verdicts] = {}
        self._resumed = False
        self._crons_at = 0.0
        self._cron_targets: set[str] = set()
        self._handed = threading.Condition()
        self._fresh: dict[str, Verdicts] = {}
        self._sources: Sequence[str] | None = None

    def hand(self, verdicts: Iterable[Verdicts], sources: Sequence[str]) -> None:
        """Take new verdicts, and the names of all that is watched. It never waits for a step."""
        with self._handed:
            self._fresh |= {each.source.name: each for each in verdicts}
            self._sources = sources
            self._handed.notify()

    def step(self) -> None:
        with self._handed:
            self._handed.wait_for(lambda: self._fresh, min(self._config.server.poll, CRON_LOOK_S))
        self.weigh(time.time())

    def weigh(self, now: float) -> None:
        """Weigh the verdicts that have been handed in, and the crons as they stand."""
        if not self._resumed:
            self._outbox.resume(now)
            self._resumed = True
            self._wake(self.senders)
        with self._handed:
            fresh, self._fresh = list(self._fresh.values()), {}
            sources = self._sources
        known = self._latest | {each.source.name: each for each in fresh}
        self._latest = {name: known[name] for name in sources or () if name in known}
        bad_runs, past, present = self._cron_readings(now)
        present += [reading for verdicts in fresh for reading in self._readings(verdicts)]
        if not present:  # Crons are read once a poll, so silences and reminders wait no longer.
            return
        written: set[str] = set()
        with self._store.write() as db:
            book = Book(db, self._cases, self._observes, now)
            present += self._unwatched(book.open, sources)
            # In two rounds, so that a failure which is over is told before its end.
            for each in [past, present] if past else [present]:
                endings = book.take(each)
                written |= self._outbox.write(db, list(book.open.values()), endings, now)
            incident_runs.mark_weighed(self._store, db, bad_runs)
        self._cases = book.cases
        self._wake(written)
        self._restart(book, fresh, now)

    def _wake(self, channels: Iterable[str]) -> None:
        for name in channels:
            self.senders[name].wake()

    def _limits_of(self, target: str) -> Limits:
        if target not in self._limits:
            self._limits[target] = limits_for(target, self._config.queues, self._config.server.poll)
        return self._limits[target]

    def _limits_under(self, source: str) -> list[Limits]:
        """Of each of its queues, as far as they are known."""
        ids = [id for id in self._config.queues if id.startswith(f"{source}/") and not is_glob(id)]
        if verdicts := self._latest.get(source):
            ids += [queue.id for queue in verdicts.queues]
        return [self._limits_of(each) for each in ids or [f"{source}/*"]]

    def _observes(self, target: str) -> bool:
        source, _, name = target.partition("/")
        limits = self._limits_under(source) if name == "*" else [self._limits_of(target)]
        return all(each.mode == "observe" for each in limits)

    def _readings(self, verdicts: Verdicts) -> Iterator[Reading]:
        source = verdicts.source
        queues = [queue for queue in verdicts.queues if queue.id != f"{source.name}/*"]
        urgent = min(self._limits_under(source.name), key=lambda limits: limits.wait.critical)
        yield readings.of_source(source, urgent, len(queues))
        for queue in queues:
            is_alone = queue.status == "unknown" and source.status == "ok"
            of_queue = readings.of_unread_queue if is_alone else readings.of_queue
            yield of_queue(queue, self._limits_of(queue.id))

    def _cron_readings(self, now: float) -> tuple[list[Run], list[Reading], list[Reading]]:
        """The new bad runs, the failures that are over already, and the present."""
        # First, so that a run which fails in between is found by the next look.
        with self._store.read() as db:
            bad = incident_runs.unweighed(db)
            # Only bad news cannot wait for a poll.
            if not bad and 0 <= now - self._crons_at < 0.9 * self._config.server.poll:
                return [], [], []
            names = incident_runs.crons_in_question(db, now) | {run.cron for run in bad}
        # At first all are judged, as the config may have changed.
        crons = self._crons.statuses(now, names if self._crons_at else None)
        past = [readings.of_cron(cron) for cron in lapses(self._crons.ledger, bad, crons, now)]
        heartbeats = readings.of_heartbeats(crons, self._limits_of(readings.ALL_CRONS))
        present = [*map(readings.of_cron, crons), heartbeats]
        self._crons_at, self._cron_targets = now, {reading.target for reading in present}
        return bad, past, present

    def _unwatched(self, targets: Iterable[str], sources: Sequence[str] | None) -> list[Reading]:
        """Readings for the targets of open incidents that no verdict speaks of any more."""
        watched = set(self._cron_targets)
        for name, verdicts in self._latest.items():
            watched |= {f"{name}/*", *(storable(queue.id) for queue in verdicts.queues)}
        readable = {name for name, each in self._latest.items() if each.source.status == "ok"}
        found = []
        for target in set(targets) - watched:
            source = target.partition("/")[0]
            # These sources have a name only once something has been found.
            is_found = source == SDK_SOURCE or bool(self._config.urls)
            if source == "cron" or not (is_found or source in self._config.sources):
                found.append(readings.of_unwatched(target, None))
                continue
            is_named = source in self._config.sources or source in readable - {SDK_SOURCE}
            needed = [source] if is_named else sources
            if needed is not None and readable.issuperset(needed):
                found.append(readings.of_unwatched(target, self._limits_of(target)))
            else:
                found.append(Reading(target, known=False))
        return found

    def _restart(self, book: Book, fresh: Iterable[Verdicts], now: float) -> None:
        for queue in (queue for verdicts in fresh for queue in verdicts.queues):
            incident, limits = book.open.get(queue.id), self._limits_of(queue.id)
            finding = readings.leading(queue.findings, limits)
            # Until the verdicts have settled, a failing dependency may not show yet.
            if not (incident and finding) or now < book.cases[queue.id].trusted_from:
                continue
            if settings := restart_for(queue.id, self._config.queues):
                self._restarter.consider(incident, finding, queue.findings, settings, limits, now)
