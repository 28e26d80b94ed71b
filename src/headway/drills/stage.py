"""Where a drill is played: it sends drill jobs, watches what follows, and clears up."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from headway.config.drill import DrillSettings
from headway.drills.monitor import Monitor
from headway.model.drills import DRILL_ID_PREFIX, DrillJob, DrillTerms
from headway.model.incidents import Incident
from headway.model.readings import QueueReading
from headway.model.settings import UnusableInput
from headway.model.status import QueueStatus
from headway.plumbing.shell import run_shell
from headway.sdk.drill import KEY
from headway.sources import Source
from headway.writers import Writer

BACK_OFF_S = 0.5
CLEAR_UP_S = 15.0
"""How long an ending drill waits for its jobs to pass, before it removes what is left."""
PROGRESS_S = 5.0


class Interrupted(Exception):
    """The user has asked to stop."""


class View(NamedTuple):
    """What the monitor says, so many seconds into a round."""

    seconds: float
    queue: QueueStatus
    incident: Incident | None

    @property
    def is_calm(self) -> bool:
        return self.queue.status == "ok" and self.incident is None


class Stage:
    def __init__(
        self,
        monitor: Monitor,
        terms: DrillTerms,
        source: Source,
        writer: Writer,
        settings: DrillSettings,
        say: Callable[[str], None],
        interrupted: threading.Event,
    ) -> None:
        self.monitor, self.writer, self.settings, self.say = monitor, writer, settings, say
        self.limits = limits = terms.limits
        self.slots = terms.slots
        self.name = monitor.queue_id.partition("/")[2]
        self._source, self._interrupted = source, interrupted
        self._rounds = count(1)
        self._sent: list[str] = []
        self._failing: list[str] = []
        self._began, self._longest = time.monotonic(), 0.0
        self.lag = self._read().lag_s
        self.deadline = limits.wait.critical + 4 * limits.poll + 2 * self.lag
        """By when the monitor promises to name a fault."""
        self.job_s = min(max(limits.wait.warn / 20, 0.1), 1.0)
        self._usual = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @contextmanager
    def round(self, longest: float) -> Iterator[None]:
        """Jobs that are sent inside act until it is left, or for `longest` whatever happens."""
        self.monitor.renew(next(self._rounds))
        self._usual = self._unfinished()
        self._began, self._longest = time.monotonic(), longest + 10
        try:
            yield
        finally:
            self.monitor.renew(0)
            self._began = time.monotonic()

    @contextmanager
    def workers_stopped(self) -> Iterator[None]:
        try:
            self._run("stop", self.settings.stop)
            self._began = time.monotonic()
            yield
        finally:
            self._run("start", self.settings.start)

    def send(self, act: str, number: int = 1, **more: str) -> str:
        """Returns the id of the last."""
        until = time.time() + self._longest - self.seconds
        order = {"act": act, "seconds": self.job_s, "until": until, "longest": self._longest}
        order |= {"drill": self.monitor.drill_id, "round": self.monitor.round, **more}
        row = {**(self.settings.row or {}), self.settings.column: json.dumps({KEY: order})}
        for _ in range(number):
            self._check_interrupt()
            job = DrillJob(
                DRILL_ID_PREFIX + uuid.uuid4().hex[:16], order, BACK_OFF_S, until + 600, row
            )
            self._sent.append(self.writer.send_drill(self.name, job, time.time()))
        self._failing += self._sent[-number:] if act in ("fail", "refuse") else []
        return self._sent[-1]

    def hurry(self) -> None:
        """A table's own back-off may be minutes long."""
        for job_id in self._failing:
            self.writer.hurry_drill(self.name, job_id, time.time())

    def fill_slots(self, act: str, **more: str) -> None:
        """Send more of these than the workers can run, and than Celery's prefetch."""
        self.send(act, 5 * self.slots + 3, **more)

    def watch(self, seconds: float, doing: str) -> Iterator[View]:
        """Views until so many seconds into the round."""
        said_at = -PROGRESS_S
        while True:
            at = self.seconds
            view = View(at, self.monitor.queue(), self.monitor.incident())
            if at - said_at >= PROGRESS_S:
                said_at = at
                self.say(f"{at:4.0f} s  {doing}: {view.queue.status}, {view.queue.cause}")
            yield view
            if at > seconds:
                return
            self._interrupted.wait(min(self.limits.poll / 3, 0.5))
            self._check_interrupt()

    def wait_for_jobs(self, seconds: float, *, come_what_may: bool = False) -> bool:
        """Whether the queue itself shows, in that time, no more work than before the round."""
        deadline = time.monotonic() + seconds + self.lag
        while self._unfinished() > self._usual or self.seconds < self.lag:
            if time.monotonic() > deadline:
                return False
            if not come_what_may:
                self._check_interrupt()
            time.sleep(0.05)
        return True

    def clear_up(self) -> None:
        if self._sent:
            with suppress(UnusableInput):
                self.monitor.renew(0)
            self.hurry()
            self.wait_for_jobs(CLEAR_UP_S, come_what_may=True)
            self.writer.remove_drills(self.name, self._sent)
            self._sent, self._failing = [], []

    def _read(self) -> QueueReading:
        queues = self._source.read(time.time(), [self.name]).queues
        return next((each for each in queues if each.name == self.name), QueueReading(self.name))

    def _unfinished(self) -> int:
        queue = self._read()
        counts = (queue.pending.count, queue.running.count or queue.unacked, queue.retrying.count)
        return sum(filter(None, counts)) + len(queue.held)

    def _run(self, key: str, command: str) -> None:
        self.say(f"        running drill.{key}")
        details = {"HEADWAY_QUEUE": self.monitor.queue_id}
        if outcome := run_shell(command, details, self.settings.timeout):
            raise UnusableInput(f"drill.{key} {outcome}; check that the workers are running")

    def _check_interrupt(self) -> None:
        if self._interrupted.is_set():
            raise Interrupted
