"""Measures how long a watched server works for one read, and spaces the reads to match.

A read-only account cannot ask a server what it has spent. So the work is the time waited for its
answers, less that of as many round trips that ask for nothing, and less the time in which this
process was busy itself.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

SHARE = 0.04
"""Of one core. The promise is 5%, and the rest is for what the measurement misses."""
CREDIT_S = 0.5
"""The work that may be done ahead of the share, so that one slow answer puts off no read."""
LIGHT_S = 0.05
"""Less work than this cannot be told from noise, and is within 5% of any `poll` from 1 s up."""
_EXCUSED_SHARE = 0.005
"""The most of a core that goes unpaid because it was taken for stalls."""
_CONTENTION = 4
"""Other threads may stretch our own computing this many times, by holding the interpreter."""


class Meter:
    def __init__(self) -> None:
        self.latencies: list[float] = []
        self.waits: list[float] = []
        self.known_s = 0.0
        """Work that needs no measuring."""

    @property
    def work_s(self) -> float:
        latency = statistics.median_low(self.latencies or [0.0])
        return self.known_s + max(0.0, sum(self.waits) - len(self.waits) * latency)

    @contextmanager
    def trip(self, idle: bool = False) -> Iterator[None]:
        """Time a round trip. An `idle` one asks the server for no work."""
        began, process, thread = time.monotonic(), time.process_time(), time.thread_time()

        def waited() -> float:
            ours = min(time.process_time() - process, _CONTENTION * (time.thread_time() - thread))
            return max(0.0, time.monotonic() - began - ours)

        if idle:
            yield
            self.latencies.append(waited())
            return
        try:
            yield
        finally:  # A query that timed out was work too.
            self.waits.append(waited())


_current: ContextVar[Meter | None] = ContextVar("meter", default=None)


def current_meter() -> Meter | None:
    """That of the poll which this thread is making, if it is making one."""
    return _current.get()


@contextmanager
def metered() -> Iterator[Meter]:
    token = _current.set(meter := Meter())
    try:
        yield meter
    finally:
        _current.reset(token)


class Pace:
    def __init__(self, poll: float) -> None:
        self._poll = poll
        self._credit = CREDIT_S
        self._was_light = False
        self._doubted_s = 0.0
        self._no_excuse_for = 0.0

    def interval_after(self, meter: Meter) -> float:
        """The seconds from the start of that read to the start of the next."""
        owed = self._charge(meter) - self._credit
        self._credit = min(CREDIT_S, max(0.0, SHARE * self._poll - owed))
        interval = max(self._poll, owed / SHARE)
        self._no_excuse_for -= interval
        return interval

    def _charge(self, meter: Meter) -> float:
        """One long wait among light reads may be a stall or an outage. The next read tells."""
        work, doubted = meter.work_s, self._doubted_s
        was_light, self._was_light, self._doubted_s = self._was_light, work <= CREDIT_S, 0.0
        if self._was_light:
            if doubted and meter.latencies:  # The server is up, so it may have been work.
                self._no_excuse_for = doubted / _EXCUSED_SHARE
            return work if work > LIGHT_S else 0.0
        if was_light and self._no_excuse_for <= 0:
            self._doubted_s = work
            return 0.0
        return work + doubted
