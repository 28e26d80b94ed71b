"""The loops that watch cron runs, and the crons' statuses."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from headway.crons.hooks import Hooks
from headway.crons.ledger import DEFAULTS, Ledger
from headway.crons.settings import CronSettings
from headway.crons.sweep import sweep, tidy
from headway.crons.verdict import verdict
from headway.model.cron_runs import Cron
from headway.model.cron_status import CronStatus
from headway.store import cron_survey as survey
from headway.store.cron_records import CronRecords
from headway.store.cron_statements import impatient
from headway.store.database import Store, StoreError

log = logging.getLogger(__name__)

TIDY_EVERY = 60.0
LEAST_PAUSE = 0.1
"""Between sweeps, so that a crowd of deadlines is taken together."""
STUCK_AFTER = 30.0


class _Loop:
    """Calls `step`, which returns how long to wait, until stopped. It outlives any fault."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step = step
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._wake = threading.Event()
        self._stopping = False
        self._fault: str | None = None
        self._due = 0.0

    def start(self) -> None:
        self._turn()
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(5)

    def problem(self) -> str | None:
        if not self._thread.is_alive() or time.monotonic() > self._due + STUCK_AFTER:
            return f"the {self._thread.name} is not running"
        return self._fault and f"the {self._thread.name} fails"

    def _run(self) -> None:
        while True:
            self._wake.wait(self._due - time.monotonic())
            self._wake.clear()
            if self._stopping:
                return
            self._turn()

    def _turn(self) -> None:
        try:
            pause, self._fault = self._step(), None
        except Exception as error:
            if repr(error) != self._fault:
                expected = isinstance(error, StoreError)
                log.error("%s: %s", self._thread.name, error, exc_info=not expected)
            pause, self._fault = 0.5, repr(error)
        self._due = time.monotonic() + pause


class Supervisor:
    def __init__(
        self,
        store: Store,
        crons: Mapping[str, CronSettings],
        *,
        redis_url: str | None,
        sweep: float,
        ping_key: str | None,
    ) -> None:
        # The pulse has its own thread, so that a long sweep does not pass for an outage.
        self._pulse_loop = _Loop("cron pulse", self._pulse)
        self._sweep_loop = _Loop("cron sweep", self._sweep)
        self.ledger = Ledger(store, crons, redis_url, hook_due=self._sweep_loop.wake)
        self.ping_key = ping_key
        twin = impatient(store)
        self.prompt_ledger = twin and Ledger(twin, crons, hook_due=self._sweep_loop.wake)
        """It never waits, so an event loop may call it. It knows nothing of Redis."""
        self._hooks = Hooks(self.ledger)
        self._interrupted = True
        self._tidied_at = 0.0
        # No run that starts between two sweeps, on whichever server, is due before the second.
        spans = [_shortest_life(settings) for settings in [DEFAULTS, *crons.values()]]
        self._longest_pause = min(sweep, *spans)

    def start(self) -> None:
        self._pulse_loop.start()
        self._sweep_loop.start()

    def stop(self) -> None:
        self._sweep_loop.stop()
        self._pulse_loop.stop()
        self._hooks.wait(5)
        if self.ledger.redis:
            self.ledger.redis.close()
        if self.prompt_ledger:
            self.prompt_ledger.store.close()

    def problem(self) -> str | None:
        return self._pulse_loop.problem() or self._sweep_loop.problem()

    def statuses(self, now: float) -> list[CronStatus]:
        return statuses(self.ledger, now)

    def _pulse(self) -> float:
        interrupted, self._interrupted = self._interrupted, True
        self.ledger.pulse(time.time(), interrupted=interrupted)
        self._interrupted = False
        return min(self.ledger.longest_gap / 5, 1.0)

    def _sweep(self) -> float:
        now = time.time()
        deadline = min(sweep(self.ledger, now), now + self._longest_pause)
        if self._hooks.start_due():
            deadline = min(deadline, now + 0.5)
        if abs(now - self._tidied_at) > TIDY_EVERY:
            tidy(self.ledger, now)
            self._tidied_at = now
        return max(deadline - time.time(), LEAST_PAUSE)


def _shortest_life(settings: CronSettings) -> float:
    return min(settings.dead_after, settings.max_runtime or settings.grace)


def statuses(ledger: Ledger, now: float) -> list[CronStatus]:
    with ledger.store.read() as db:
        stored, runs = survey.all_crons(db), survey.since_success(db)
        running = [run for group in runs.values() for run in group if run.state == "running"]
        heard, hearing = ledger.listen(CronRecords(ledger.store, db), running, now)
    current = defaultdict(list)
    for run in heard:
        current[run.cron].append(run)
    names = {*ledger.crons, *(name for name, cron in stored.items() if cron.registered)}
    return [
        verdict(
            ledger.settings(name),
            stored.get(name) or Cron(name),
            [run for run in runs[name] if run.state != "running"] + current[name],
            hearing,
            now,
        )
        for name in sorted(names)
    ]
