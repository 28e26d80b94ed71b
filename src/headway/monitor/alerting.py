"""Runs verdicts through incidents, and on to the outbox and the remedies."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from headway.alerts.outbox import OutboxWriter
from headway.alerts.sender import Sender
from headway.config.load import Config
from headway.config.queues import is_glob, restart_for
from headway.crons.service import CronService
from headway.engine import policy
from headway.incidents import assessments
from headway.incidents.lapses import lapses
from headway.incidents.open_incidents import OpenIncidents
from headway.incidents.restart import Restarter
from headway.incidents.rules import Assessment, TargetState
from headway.model.cron_runs import Run
from headway.model.limits import Limits
from headway.model.status import Verdicts
from headway.model.targets import CRON_SOURCE, SCHEDULER_SOURCE, SDK_SOURCE, Target
from headway.monitor.labeller import Labeller
from headway.store.crons import changes
from headway.store.database import Store
from headway.store.incidents import cron_runs as incident_runs
from headway.store.incidents.records import storable

CRON_LOOK_S = 1.0
"""The longest time between two looks for cron runs that went wrong."""


class Alerting:
    def __init__(self, config: Config, store: Store, crons: CronService) -> None:
        self._config = config
        self._store = store
        self._crons = crons
        self._outbox = OutboxWriter(store, config.alerts, config.server.poll)
        self._restarter = Restarter(store)
        self._labeller = Labeller(config, crons)
        self.senders = {
            name: Sender(store, name, channel, config.server.link)
            for name, channel in config.alerts.items()
        }
        self._limits: dict[str, Limits] = {}
        self._states: dict[str, TargetState] = {}
        self._latest: dict[str, Verdicts] = {}
        self._resumed = False
        self._crons_at = 0.0
        self._runs_seen: changes.Position | None = None
        self._runs_weighed: changes.Position | None = None
        """No run went wrong before it that has not been weighed."""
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
        bad_runs, past, present = self._cron_assessments(now)
        present += [assessment for verdicts in fresh for assessment in self._assessments(verdicts)]
        if not present:  # Crons are read once a poll, so silences and reminders wait no longer.
            return
        written: set[str] = set()
        with self._store.write() as db:
            incidents = OpenIncidents(db, self._states, self._observes, now)
            present += self._unwatched(incidents.open, sources)
            # In two rounds, so that a failure which is over is told before its end.
            for each in [past, present] if past else [present]:
                endings = incidents.take(self._labeller.label(one, self._latest) for one in each)
                written |= self._outbox.write(db, list(incidents.open.values()), endings, now)
            incident_runs.mark_weighed(self._store, db, bad_runs)
        self._states, self._runs_weighed = incidents.states, self._runs_seen
        self._wake(written)
        self._restart(incidents, fresh, now)

    def _wake(self, channels: Iterable[str]) -> None:
        for name in channels:
            self.senders[name].loop.wake()

    def _limits_of(self, target: str) -> Limits:
        if target not in self._limits:
            self._limits[target] = self._config.limits_of(target)
        return self._limits[target]

    def _limits_under(self, source: str) -> list[Limits]:
        """Of each of its queues, as far as they are known."""
        ids = [id for id in self._config.queues if id.startswith(f"{source}/") and not is_glob(id)]
        if verdicts := self._latest.get(source):
            ids += [queue.id for queue in verdicts.queues]
        return [self._limits_of(each) for each in ids or [str(Target(source))]]

    def _observes(self, target: str) -> bool:
        parsed = Target.parse(target)
        is_source = parsed.kind == "source"
        limits = self._limits_under(parsed.source) if is_source else [self._limits_of(target)]
        return all(each.mode == "observe" for each in limits)

    def _assessments(self, verdicts: Verdicts) -> Iterator[Assessment]:
        source = verdicts.source
        queues = [queue for queue in verdicts.queues if queue.id != str(Target(source.name))]
        urgent = min(self._limits_under(source.name), key=lambda limits: limits.wait.critical)
        if source.status == "ok" and len(queues) < len(verdicts.queues):
            # With no known queue, the trouble of a broker is that of the whole source.
            yield assessments.of_queue(verdicts.queues[0], _at_pace(urgent, verdicts))
        else:
            yield assessments.of_source(source, _at_pace(urgent, verdicts), len(queues))
        for queue in queues:
            is_alone = queue.status == "unknown" and source.status == "ok"
            of_queue = assessments.of_unread_queue if is_alone else assessments.of_queue
            yield of_queue(queue, _at_pace(self._limits_of(queue.id), verdicts))

    def _cron_assessments(self, now: float) -> tuple[list[Run], list[Assessment], list[Assessment]]:
        """The new bad runs, the failures that are over already, and the present."""
        # First, so that a run which fails in between is found by the next look.
        with self._store.read() as db:
            changed, self._runs_seen = changes.since(db, self._runs_weighed)
            if not (bad := incident_runs.unweighed(db, changed)):
                self._runs_weighed = self._runs_seen
            # Only bad news cannot wait for a poll.
            if (
                not bad
                and 0 <= now - self._crons_at < policy.NEARLY_A_POLL * self._config.server.poll
            ):
                return [], [], []
            names = incident_runs.crons_in_question(db, now) | {run.cron for run in bad}
        # At first all are judged, as the config may have changed.
        crons = self._crons.statuses(now, names if self._crons_at else None)
        past = [assessments.of_cron(cron) for cron in lapses(self._crons.ledger, bad, crons, now)]
        heartbeats = assessments.of_heartbeats(crons, self._limits_of(assessments.ALL_CRONS))
        schedulers = map(assessments.of_scheduler, self._crons.schedulers(now))
        present = [*schedulers, *map(assessments.of_cron, crons), heartbeats]
        self._crons_at, self._cron_targets = now, {assessment.target for assessment in present}
        return bad, past, present

    def _unwatched(self, targets: Iterable[str], sources: Sequence[str] | None) -> list[Assessment]:
        """Assessments for the targets of open incidents that no verdict speaks of any more."""
        watched = set(self._cron_targets)
        for name, verdicts in self._latest.items():
            watched |= {str(Target(name)), *(storable(queue.id) for queue in verdicts.queues)}
        readable = {name for name, each in self._latest.items() if each.source.status == "ok"}
        found = []
        for target in set(targets) - watched:
            source = Target.parse(target).source
            # These sources have a name only once something has been found.
            is_found = source == SDK_SOURCE or bool(self._config.urls)
            if source in (CRON_SOURCE, SCHEDULER_SOURCE) or not (
                is_found or source in self._config.sources
            ):
                found.append(assessments.of_unwatched(target, None))
                continue
            is_named = source in self._config.sources or source in readable - {SDK_SOURCE}
            needed = [source] if is_named else sources
            if needed is not None and readable.issuperset(needed):
                found.append(assessments.of_unwatched(target, self._limits_of(target)))
            else:
                found.append(Assessment(target, known=False))
        return found

    def _restart(self, incidents: OpenIncidents, fresh: Iterable[Verdicts], now: float) -> None:
        for queue in (queue for verdicts in fresh for queue in verdicts.queues):
            incident, limits = incidents.open.get(queue.id), self._limits_of(queue.id)
            finding = next(iter(queue.findings), None)
            # Until the verdicts have settled, a failing dependency may not show yet.
            if not (incident and finding) or now < incidents.states[queue.id].trusted_from:
                continue
            if settings := restart_for(queue.id, self._config.queues):
                self._restarter.consider(incident, finding, queue.findings, settings, limits, now)


def _at_pace(limits: Limits, verdicts: Verdicts) -> Limits:
    """Holds count in reads, and a costly source is read less often than `poll`."""
    is_slower = verdicts.interval_s > limits.poll
    return replace(limits, poll=verdicts.interval_s) if is_slower else limits
