"""What the engine recalls from the store, and the seeding of baselines from stored history."""

import time
from collections import deque

from headway.config.load import Config
from headway.engine.history import seeded_baseline
from headway.model.baselines import Baseline
from headway.model.durations import DAY_S
from headway.model.samples import Sample
from headway.store.database import Store
from headway.store.queues import baselines
from headway.store.queues.history import History

SEED_STEP_S, SEED_S = 300, 8 * DAY_S
"""The roll-ups that a baseline is seeded from: a whole week, in steps that still show gaps."""
IDLE_S = 1.0
SEEDING_SHARE = 0.25
"""Of the time, so that seeding a thousand queues does not hold up their polls."""


class StoredMemory:
    def __init__(self, config: Config, store: Store, history: History) -> None:
        self._config, self._store, self._history = config, store, history
        self._unseeded: deque[str] = deque()
        self._seeded: deque[tuple[str, Baseline]] = deque()

    def baseline(self, queue_id: str) -> Baseline | None:
        baseline = baselines.load(self._store, queue_id)
        if baseline is None or not baseline.is_seeded:
            self._unseeded.append(queue_id)
        return baseline

    def samples(self, queue_id: str, after: float, before: float) -> list[Sample]:
        return self._history.read(queue_id, after, before)

    def seed(self) -> float:
        """Seed one baseline, on a thread of its own. Returns how long to rest."""
        if not self._unseeded:
            return IDLE_S
        began, queue_id, now = time.monotonic(), self._unseeded[0], time.time()
        samples = self._history.read(queue_id, now - SEED_S, now, SEED_STEP_S)
        self._seeded.append((queue_id, seeded_baseline(samples, self._config.limits_of(queue_id))))
        self._unseeded.popleft()
        return (time.monotonic() - began) / SEEDING_SHARE

    def take_seeded(self) -> dict[str, Baseline]:
        return dict(self._seeded.popleft() for _ in range(len(self._seeded)))
