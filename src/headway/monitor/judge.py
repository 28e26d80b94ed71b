"""Brings each queue's reading and SDK reports together, and asks for the verdict."""

import math
from collections.abc import Callable

from headway.config.load import SDK_SOURCE, Config
from headway.config.queues import is_glob, limits_for
from headway.diagnosis.verdict import diagnose, unreadable
from headway.model.processes import Address
from headway.model.readings import QueueReading, Reading
from headway.model.samples import Sample
from headway.model.status import SourceStatus, Verdicts
from headway.monitor.document import unknown_verdicts
from headway.monitor.pollers import timeout_for
from headway.sources import systems_of
from headway.window.roster import MAX_ADDRESSES, MAX_PROCESSES, Roster
from headway.window.tracker import Tracker

Recall = Callable[[str, float, float], list[Sample]]
"""Gives a queue's stored samples between two instants."""

PLACING_POLLS = 4
"""How long the sources have to find a reported queue before it is judged on reports alone."""


class Judge:
    def __init__(self, config: Config, roster: Roster, recall: Recall = lambda *_: []) -> None:
        self._config = config
        self._roster = roster
        self._recall = recall
        self._kinds: dict[str, str] = {}
        self._trackers: dict[str, dict[str, Tracker]] = {SDK_SOURCE: {}}
        self._read_at: dict[str, float] = {}
        self._recalled: dict[str, list[str]] = {}
        self._samples: dict[str, Sample] = {}
        self._placing: dict[Address, float] = {}
        self.reviews: dict[str, float] = {}
        """For each queue, when its dead jobs were last acknowledged."""

    def add_source(self, name: str, kind: str) -> set[str]:
        """Returns the names of its queues that have an entry of their own in the config."""
        self._kinds[name] = kind
        ids = [pattern.partition("/") for pattern in self._config.queues if not is_glob(pattern)]
        return {queue for source, _, queue in ids if source == name}

    def recall(self, verdicts: Verdicts) -> None:
        """Learn the queues of before a restart, to list them if their source is down."""
        self._recalled[verdicts.source.name] = [queue.id for queue in verdicts.queues]

    def read(self, source: str, reading: Reading, now: float) -> Verdicts:
        trackers, self._read_at[source] = self._trackers.get(source, {}), now
        self._trackers[source] = trackers = {
            queue.name: trackers.get(queue.name) or self._tracker(f"{source}/{queue.name}", now)
            for queue in reading.queues
        }
        notes = list(reading.notes)
        addresses = []
        for address in self._roster.addresses():
            homes = self._homes(address)
            if homes == [source]:
                addresses.append(address)
            elif source in homes:
                notes.append(
                    f'Reports on the queue "{address.queue}" fit the sources {" and ".join(homes)}'
                    ", and are not used. Set HEADWAY_SOURCE in the workers."
                )
        if now - (self._roster.refused_at or -math.inf) < 600:
            notes.append(
                f"Some reports are dropped: they name more than {MAX_PROCESSES:,} processes or "
                f"{MAX_ADDRESSES:,} queues, which are the limits."
            )
        if not reading.queues:
            notes.append("No queues have been found here yet.")
        crews = self._roster.crews(addresses)
        statuses = []
        for queue in reading.queues:
            queue_id, tracker = f"{source}/{queue.name}", trackers[queue.name]
            if queue.error:
                tracker.interrupt()
                statuses.append(unreadable(queue_id, queue.error))
                continue
            self._samples[queue_id] = tracker.observe(queue, crews[queue.name], now)
            reviewed_at = self.reviews.get(queue_id, 0.0)
            statuses.append(diagnose(queue_id, tracker.window, tracker.limits, now, reviewed_at))
        status = SourceStatus(source, self._kinds.get(source, source), "ok", notes=tuple(notes))
        return Verdicts(status, tuple(statuses), self._good_until(now))

    def unreadable(self, source: str, kind: str, error: str, now: float) -> Verdicts:
        trackers = self._trackers.get(source, {})
        for tracker in trackers.values():
            tracker.interrupt()
        ids = [f"{source}/{name}" for name in trackers] or self._recalled.get(source, [])
        return unknown_verdicts(source, kind, ids, error, self._good_until(now))

    def read_sdk_queues(self, now: float) -> list[Verdicts]:
        """Judge the queues that reports name and that no source has, on the reports alone."""
        homeless = [a for a in self._roster.addresses() if self._homes(a) in ([], [SDK_SOURCE])]
        self._placing = {address: self._placing.get(address, now) for address in homeless}
        poll = self._config.server.poll
        due = now - PLACING_POLLS * poll
        names = {
            address.queue
            for address, since in self._placing.items()
            # A source that has not been read since may yet turn out to have it.
            if since <= due
            and all(self._read_at.get(name, 0) > since + poll for name in self._candidates(address))
        }
        verdicts = self.read(SDK_SOURCE, Reading(tuple(map(QueueReading, sorted(names)))), now)
        return [verdicts] if names else []

    def has_sdk_queues(self) -> bool:
        return bool(self._trackers[SDK_SOURCE])

    def named_by_reports(self) -> tuple[dict[str, set[str]], bool]:
        """The queues that each source should read, and whether some fit no source's kind."""
        named: dict[str, set[str]] = {}
        missing_kinds = False
        for address in self._roster.addresses():
            candidates = self._candidates(address)
            # A loop that uses headway.job may be fed from anywhere, so its word is not enough.
            if len(candidates) == 1 and (address.system or address.source):
                named.setdefault(candidates[0], set()).add(address.queue)
            missing_kinds |= not candidates and address.queue not in self._trackers[SDK_SOURCE]
        return named, missing_kinds

    def take_samples(self) -> dict[str, Sample]:
        samples, self._samples = self._samples, {}
        return samples

    def _candidates(self, address: Address) -> list[str]:
        if address.source in self._kinds:
            return [address.source]
        return [name for name, kind in self._kinds.items() if address.system in systems_of(kind)]

    def _homes(self, address: Address) -> list[str]:
        """The sources that have the queue which a report names."""
        homes = [s for s in self._candidates(address) if address.queue in self._trackers.get(s, ())]
        if len(homes) > 1 and not address.system:
            # Celery and RQ workers say what they are, so a plain loop serves a table.
            homes = [source for source in homes if self._kinds[source] == "sql"] or homes
        if not homes and address.queue in self._trackers[SDK_SOURCE]:
            return [SDK_SOURCE]
        return homes

    def _tracker(self, queue_id: str, now: float) -> Tracker:
        limits = limits_for(queue_id, self._config.queues, self._config.server.poll)
        # Further back than the window needs, for the facts that its last sample carries.
        return Tracker(limits, self._recall(queue_id, now - max(limits.horizon, 600), now))

    def _good_until(self, now: float) -> float:
        poll = self._config.server.poll
        return now + 3 * poll + 2 * timeout_for(poll)
