"""A thread for each source that is written to, so that a writer which hangs delays no poll."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import TypeVar

from headway.model.canary import Canary, CanaryRows
from headway.model.limits import Limits
from headway.model.quarantine import Order
from headway.model.redaction import redact
from headway.monitor.canaries import CanaryCycle
from headway.monitor.pollers import timeout_for
from headway.plumbing.loop import Loop
from headway.sources.base import SourceSettings, Unreadable
from headway.store.database import StoreError
from headway.writers import open_writer

log = logging.getLogger("headway")

T = TypeVar("T")

GRAB_S = 0.05
"""A job that fails at once and has no back-off is within reach only for moments."""


class WriterThread:
    def __init__(self, name: str, settings: SourceSettings, poll: float, rows: CanaryRows) -> None:
        self._name = f"{name} writer"
        self._loop = Loop(self._name, self._step, at_end=self._close)
        self._poll, self._timeout = poll, timeout_for(poll)
        self.writer = open_writer(settings, self._timeout)
        self.writer.canary_rows = rows
        self.cycles: dict[str, CanaryCycle] = {}
        self.moved: SimpleQueue[Order] = SimpleQueue()
        self.refusals: dict[str, str] = {}
        """By queue, why its poison job cannot be moved."""
        self._orders: list[Order] = []
        self._orders_until = 0.0
        self._strays: set[str] = set()
        self._stopping = False
        self._takes_back = False
        self._error: str | None = None

    def canary(self, queue: str, limits: Limits, now: float) -> Canary:
        """How the queue's canaries fare. The first call starts them."""
        if queue not in self.cycles:
            self.cycles = {**self.cycles, queue: CanaryCycle(self.writer, queue, limits, now)}
            self._loop.wake()
        each = self.cycles[queue]
        if now - each.next_at < self._timeout:
            return each.canary
        error = self._error or f"the server has not answered for {now - each.next_at:.0f} s"
        return each.unsent(error, each.next_at)

    def clear_away(self, queues: set[str]) -> None:
        """Remove what an earlier monitor left on queues that have no canary now."""
        self._strays = queues

    def order(self, orders: list[Order], until: float) -> None:
        self._orders, self._orders_until = orders, until
        if orders:
            self._loop.wake()

    def start(self) -> None:
        self._loop.start()

    def stop(self, *, take_back: bool) -> None:
        self._takes_back, self._stopping = take_back, True
        self._loop.stop()

    def join(self, seconds: float) -> None:
        self._loop.join(seconds)

    def _close(self) -> None:
        with closing(self.writer):
            for queue in self.cycles if self._takes_back else ():
                with suppress(Unreadable, StoreError):
                    self.writer.remove_canary(queue, ended=False)

    def _step(self) -> float:
        for each in self.cycles.values():
            now = time.time()
            is_due = now >= each.next_at and not self._stopping
            if is_due and (error := self._try(each.step, now)):
                each.refused(error, now)
        for order in self._orders if time.time() < self._orders_until else ():
            if error := self._try(self._quarantine, order):
                self.refusals = {**self.refusals, order.queue: error}
                self._orders = [each for each in self._orders if each != order]
        self._strays = {queue for queue in self._strays if self._try(self._remove, queue)}
        due = [each.next_at - time.time() for each in self.cycles.values()]
        return min([GRAB_S if self._orders else self._poll, *due])

    def _quarantine(self, order: Order) -> None:
        if self.writer.quarantine(order, time.time()):
            self.moved.put(order)
            self._orders = [each for each in self._orders if each != order]
        self.refusals = {queue: why for queue, why in self.refusals.items() if queue != order.queue}

    def _remove(self, queue: str) -> None:
        self.writer.remove_canary(queue, ended=True)

    def _try(self, write: Callable[[T], None], argument: T) -> str | None:
        """Returns what went wrong."""
        try:
            write(argument)
        except (Unreadable, StoreError) as error:
            self._error = str(error)
        except Exception as error:
            message = redact(f"{type(error).__name__}: {error}").partition("\n")[0][:200]
            if message != self._error:
                log.exception("%s failed", self._name)
            self._error = message
        else:
            self._error = None
        return self._error
