"""Hands the schedules that sources hold to the run ledger. Each source is one scheduler."""

import logging
import re
from collections.abc import Iterable

from headway.config.load import Config
from headway.crons.ledger import Ledger, TooManyCrons
from headway.crons.scheduled.intake import Intake
from headway.model.readings import Reading
from headway.model.scheduler_news import RunNews, SchedulerReading, SchedulerReport
from headway.monitor.cron_queues import CronQueues
from headway.monitor.pollers import Poll
from headway.store.crons import schedulers as stored
from headway.store.database import Store, StoreError

log = logging.getLogger("headway")

MAX_UNSAVED = 10_000


class SourceSchedulers:
    def __init__(self, config: Config, store: Store) -> None:
        """Raises StoreError."""
        ledger = Ledger(store, config.crons, find_queue=CronQueues(config, store).find)
        self._store, self._intake = store, Intake(ledger)
        self._unsaved: dict[str, list[RunNews]] = {}
        """A source tells of a run's end only once."""
        with self._store.read() as db:
            read = [each for each in stored.all_schedulers(db).values() if each.is_read]
        self._names = {each.name for each in read}
        for each in read:
            if each.source not in config.sources and not config.urls:
                self._forget(each.name)

    def take(self, polls: Iterable[Poll]) -> None:
        for poll in polls:
            if isinstance(poll.result, Reading) and (found := poll.result.schedules):
                source = poll.poller.name
                runs = [*self._unsaved.pop(source, ()), *found.runs][-MAX_UNSAVED:]
                try:
                    self._take(source, poll.poller.kind, found, runs, poll.at)
                except StoreError:
                    self._unsaved[source] = runs
                except TooManyCrons as error:
                    log.debug("The schedules of %r are not watched: %s", source, error)

    def _take(
        self, source: str, system: str, found: SchedulerReading, runs: list[RunNews], at: float
    ) -> None:
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", source).lstrip("-_.") or system
        if not found.entries:
            if name in self._names:
                self._forget(name)
            return
        report = SchedulerReport(
            name,
            found.kind,
            process="source",
            sent_at=at,
            going_at=at if found.is_running else 0.0,
            looped_at=at,
            system=system,
            source=source,
            is_whole=True,
            entries=list(found.entries),
            runs=runs,
        )
        self._intake.take(report, at, is_read=True)
        self._names.add(name)

    def _forget(self, name: str) -> None:
        with self._store.write() as db:
            stored.drop(db, name)
        self._names.discard(name)
