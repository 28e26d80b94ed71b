"""Counts by task that only ever rise, for Prometheus. They are stored by position."""

from bisect import bisect_left
from collections.abc import Mapping

from msgspec import Struct, field

from headway.model.durations import DAY_S
from headway.model.figures import TOP_BUCKET, Histogram, bucket_seconds
from headway.model.task_figures import OTHER, ByTask, Figures

BOUNDS_S = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
MAX_OF_A_QUEUE, MAX_OF_ALL = 50, 1000
"""How many tasks have totals under their own name. The first to come keep their places."""
KEPT_S = 8 * DAY_S

_SECONDS = [bucket_seconds(bucket) for bucket in range(TOP_BUCKET + 1)]
_PLACES = [bisect_left(BOUNDS_S, seconds) for seconds in _SECONDS]


class Durations(Struct, array_like=True, gc=False):
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    """How many lie under each bound and over the one before. The last has no bound."""
    seconds: float = 0.0

    def add(self, histogram: Histogram) -> None:
        for bucket, count in histogram.items():
            self.counts[_PLACES[bucket]] += count
            self.seconds += _SECONDS[bucket] * count


class Total(Struct, array_like=True, gc=False):
    seen_at: int = 0
    succeeded: int = 0
    failed: int = 0
    died: int = 0
    dropped: int = 0
    busy_ms: int = 0
    runs: Durations = field(default_factory=Durations)
    waits: Durations = field(default_factory=Durations)

    def add(self, figures: Figures, at: float) -> None:
        self.seen_at = int(at)
        self.succeeded += figures.succeeded
        self.failed += figures.failed
        self.died += figures.died
        self.dropped += figures.dropped
        self.busy_ms += figures.busy_ms
        self.runs.add(figures.runs)
        self.waits.add(figures.waits)


Totals = dict[str, dict[str, Total]]


def count(totals: Totals, poll: Mapping[str, ByTask], at: float) -> None:
    """Any server that counts the same polls in the same order gives each task the same place."""
    named = sum(len(tasks) - (OTHER in tasks) for tasks in totals.values())
    for queue_id, tasks in poll.items():
        for name, figures in tasks.items():
            if not (figures.succeeded or figures.failed or figures.dropped or figures.waits):
                continue
            known = totals.setdefault(queue_id, {})
            if name not in known:
                if named >= MAX_OF_ALL or len(known) - (OTHER in known) >= MAX_OF_A_QUEUE:
                    name = OTHER
                named += name != OTHER
                if name not in known:
                    known[name] = Total()
            known[name].add(figures, at)


def without_stale(totals: Totals, now: float) -> Totals:
    fresh = {
        queue_id: {name: total for name, total in tasks.items() if now - total.seen_at < KEPT_S}
        for queue_id, tasks in totals.items()
    }
    return {queue_id: tasks for queue_id, tasks in fresh.items() if tasks}
