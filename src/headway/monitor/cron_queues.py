"""Finds the queue that a scheduled run was sent to, among the published verdicts."""

import time

from headway import sources
from headway.config.load import Config
from headway.crons.scheduled.queues import QueueView
from headway.model.status import QueueStatus, Verdicts
from headway.model.targets import SDK_SOURCE, Target
from headway.store.database import Store
from headway.store.queues.verdicts import published

VERDICT_POLLS = 4
"""One to see a wait, two to confirm it, and one to spare."""


class CronQueues:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self._read_at = 0.0
        self._by_name: dict[str, list[tuple[Verdicts, QueueStatus]]] = {}

    def find(self, system: str, source: str | None, name: str) -> QueueView:
        now = time.time()
        if abs(now - self._read_at) > self._config.server.poll:
            self._read(now)
        found = self._by_name.get(name, [])
        homes = (
            [each for each in found if each[0].source.name == source]
            or [each for each in found if system in sources.kind_of(each[0].source.kind).systems]
            or [each for each in found if each[0].source.name == SDK_SOURCE]
        )
        if len(homes) != 1:
            return QueueView(name)
        [(verdicts, queue)] = homes
        wait = queue.limits.get("wait") or self._config.limits_of(queue.id).wait
        is_fresh = now <= verdicts.good_until and queue.status != "unknown"
        return QueueView(
            queue.id,
            wait.critical,
            self._oldest_at(verdicts, queue) if is_fresh else None,
            is_fresh and queue.cause == "draining",
            VERDICT_POLLS * max(verdicts.interval_s, self._config.server.poll) if is_fresh else 0.0,
        )

    def _read(self, now: float) -> None:
        by_name: dict[str, list[tuple[Verdicts, QueueStatus]]] = {}
        for verdicts in published(self._store):
            for queue in verdicts.queues:
                by_name.setdefault(Target.parse(queue.id).name, []).append((verdicts, queue))
        self._by_name, self._read_at = by_name, now

    def _oldest_at(self, verdicts: Verdicts, queue: QueueStatus) -> float | None:
        pending = queue.pending
        if pending.oldest_s is None or pending.oldest_is != "exact":
            return None
        # The reading is older than its verdict, by up to two of the source's intervals.
        lag = 2 * max(verdicts.interval_s, self._config.server.poll)
        return self._read_at - lag - pending.oldest_s
