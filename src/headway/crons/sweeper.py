"""The leader's loops over cron runs."""

import time

from headway.crons.ledger import DEFAULTS
from headway.crons.settings import CronSettings
from headway.crons.supervisor import STUCK_S, Supervisor
from headway.crons.sweep import sweep, tidy
from headway.plumbing.loop import Loop
from headway.store.database import Store

TIDY_S = 600.0
LEAST_PAUSE_S = 0.1
"""Between sweeps, so that a crowd of deadlines is taken together."""
SHARE = 0.1
"""The most of one core that sweeps take, however many deadlines there are."""


class Sweeper:
    def __init__(self, crons: Supervisor, store: Store, every: float) -> None:
        self._crons, self._ledger = crons, crons.ledger.on(store)
        # The pulse has its own thread, so that a long sweep does not pass for an outage.
        self.loops = [
            Loop("cron pulse", self._pulse, patience=STUCK_S),
            Loop("cron sweep", self._sweep, patience=STUCK_S),
        ]
        self._interrupted = True
        self._tidied_at = 0.0
        # No run that starts between two sweeps, on whichever server, is due before the second.
        spans = map(_shortest_life, [DEFAULTS, *self._ledger.crons.values()])
        self._longest_pause = min(every, *spans)

    def start(self) -> None:
        for loop in self.loops:
            loop.start(after_one_step=True)

    def stop(self) -> None:
        for loop in self.loops:
            loop.stop()

    def _pulse(self) -> float:
        interrupted, self._interrupted = self._interrupted, True
        self._ledger.pulse(time.time(), interrupted=interrupted)
        self._interrupted = False
        return self._ledger.pulse_s

    def _sweep(self) -> float:
        now, began = time.time(), time.thread_time()
        deadline = min(sweep(self._ledger, now), now + self._longest_pause)
        rest = min((time.thread_time() - began) / SHARE, self._longest_pause)
        self._crons.look_for_hooks()
        if abs(now - self._tidied_at) > TIDY_S:
            tidy(self._ledger, now)
            self._tidied_at = now
        return min(max(deadline - time.time(), rest, LEAST_PAUSE_S), self._longest_pause)


def _shortest_life(settings: CronSettings) -> float:
    return min(settings.dead_after, settings.max_runtime or settings.grace)
