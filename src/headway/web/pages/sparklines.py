"""The overview's small charts, as SVG paths in a box of 120 by 24.

What has been read is kept, so a view reads only what is new, and for all its queues at once.
"""

import threading
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from headway.crons.ledger import Ledger
from headway.model.cron_runs import Run, State
from headway.model.cron_status import CronStatus
from headway.model.points import Point
from headway.model.status import QueueStatus
from headway.store.queues.history import History
from headway.web.api.series import highest, per_minute

PERIODS = 30
POLLS_A_PERIOD = 12
ROLLED_UP_AFTER_S = 180
RUNS = 20
_SPOTS = [[f"L{4 * index} {y}" for y in range(23)] for index in range(PERIODS + 1)]
"""Made once, as a page of 1,000 queues has 60,000 of them."""

Values = list[float | None]


class Sparklines(NamedTuple):
    wait: str
    done: str
    limit_y: int
    """Where the warning limit lies in `wait`."""


class _Recent(NamedTuple):
    end: int
    """The number of the period that follows its last."""
    waits: Values
    rates: Values


_NOTHING = _Recent(0, [None] * PERIODS, [None] * PERIODS)


class QueueSparklines:
    def __init__(self, history: History, poll: float) -> None:
        self._history = history
        self._poll = poll
        self._period = POLLS_A_PERIOD * poll
        self._recent: dict[str, _Recent] = {}
        self._lock = threading.Lock()
        self.span = PERIODS * self._period

    def draw(self, queues: Sequence[QueueStatus], now: float) -> dict[str, Sparklines]:
        # A sample reaches the store a little after its time.
        end = int((now - 2 * self._poll) // self._period)
        with self._lock:
            self._recent = {k: v for k, v in self._recent.items() if 0 <= end - v.end < PERIODS}
            behind: dict[int, list[str]] = {}
            for queue in queues:
                start = self._recent[queue.id].end if queue.id in self._recent else end - PERIODS
                if start < end:
                    behind.setdefault(start, []).append(queue.id)
            for start, queue_ids in behind.items():
                self._catch_up(queue_ids, start, end, now)
            return {queue.id: _sparklines(queue, self._recent[queue.id]) for queue in queues}

    def _catch_up(self, queue_ids: list[str], start: int, end: int, now: float) -> None:
        after, before = start * self._period, end * self._period
        # Where a minute fits in a period, one rolled-up sample saves reading a dozen.
        rolled_up = (now - ROLLED_UP_AFTER_S) // 60 * 60 if self._period >= 60 else 0
        split = min(max(after, rolled_up), before)
        older = self._history.points_of_many(queue_ids, after, split, step=60)
        newer = self._history.points_of_many(queue_ids, split, before, step=0)
        for queue_id in queue_ids:
            points = older[queue_id] + newer[queue_id]
            found = {n: list(group) for n, group in groupby(points, self._number)}
            periods = [found.get(number, []) for number in range(start, end)]
            waits = [highest(point.highest_wait_s for point in each) for each in periods]
            rates = [per_minute(each, lambda point: point.flow.completions) for each in periods]
            known, new = self._recent.get(queue_id, _NOTHING), len(periods)
            self._recent[queue_id] = _Recent(
                end, known.waits[new:] + waits, known.rates[new:] + rates
            )

    def _number(self, point: Point) -> int:
        return int(point.at // self._period)


def _sparklines(queue: QueueStatus, recent: _Recent) -> Sparklines:
    waits = [*recent.waits, queue.pending.oldest_s]
    rates = [*recent.rates, queue.completions_per_min]
    # Scaled to the limit, so that harmless jitter stays flat.
    limit = queue.limits["wait"].warn if queue.limits else 1.0
    top = max(highest(waits) or 0, limit)
    return Sparklines(
        _path(waits, top), _path(rates, 1.2 * (highest(rates) or 1)), round(22 - 20 * limit / top)
    )


def _path(values: Values, top: float) -> str:
    parts, drawing, scale = [], False, 20 / top
    for spots, value in zip(_SPOTS, values, strict=True):
        if value is not None:
            spot = spots[int(22.5 - scale * value)]
            # The line of no length shows a lone value as a dot.
            parts.append(spot if drawing else f"M{spot[1:]}h0")
        drawing = value is not None
    return "".join(parts)


class Bar(NamedTuple):
    x: int
    height: int
    state: State


class RunBars:
    """A bar for each of a cron's last runs, as high as the run was long."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._drawn: dict[str, tuple[object, list[Bar]]] = {}

    def draw(self, cron: CronStatus, now: float) -> list[Bar]:
        version = cron.last_run_at, cron.last_success_at, cron.next_at, cron.running
        if cron.name not in self._drawn or self._drawn[cron.name][0] != version:
            found = self._ledger.history(cron.name, RUNS, now)
            self._drawn[cron.name] = version, _bars(found[1] if found else [])
        return self._drawn[cron.name][1]


def _bars(runs: list[Run]) -> list[Bar]:
    took = [run.took or 0 for run in runs]
    longest = max(took, default=0) or 1
    return [
        Bar(116 - 6 * age, round(4 + 14 * took[age] / longest), run.state)
        for age, run in enumerate(runs)
    ]
