"""A background loop that outlives its errors and owns up to them."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable

log = logging.getLogger("headway")

RETRY_S = 0.5


class Setback(Exception):
    """A fault outside Headway, which needs no traceback."""


class Loop:
    """Calls `step` until stopped. It waits for as long as a step returns, or else for `pause`.

    A step that takes longer than `patience` is stuck. The loop's own thread calls `at_end` last.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        *,
        patience: float = math.inf,
        pause: float = 0.0,
        at_end: Callable[[], None] | None = None,
    ) -> None:
        self._name, self._step, self._at_end = name, step, at_end
        self._pause, self._patience = pause, patience
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._wake, self._stopping = threading.Event(), False
        self._due = time.monotonic()
        self._error: str | None = None

    def start(self, *, after_one_step: bool = False) -> None:
        self._due = time.monotonic()
        if after_one_step:
            self._turn()
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def problem(self) -> str | None:
        if self._error is not None:
            return f"the {self._name} loop is failing; see the log"
        if time.monotonic() > self._due + self._patience:
            return f"the {self._name} loop is stuck"
        return None

    def _run(self) -> None:
        while True:
            self._wake.wait(self._due - time.monotonic())
            self._wake.clear()
            if self._stopping:
                break
            self._turn()
        if self._at_end:
            self._at_end()

    def _turn(self) -> None:
        try:
            pause = self._step()
        except Exception as error:
            if str(error) != self._error and not self._stopping:
                is_bug = not isinstance(error, Setback)
                log.error("the %s loop failed: %s", self._name, error, exc_info=is_bug)
            self._error, pause = str(error), RETRY_S
        else:
            if self._error is not None:
                log.info("the %s loop works again", self._name)
            self._error = None
        self._due = time.monotonic() + (self._pause if pause is None else pause)


def problems_of(loops: Iterable[Loop]) -> list[str]:
    return [problem for loop in loops if (problem := loop.problem())]


def join_all(loops: Iterable[Loop], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for loop in loops:
        loop.join(max(0.0, deadline - time.monotonic()))
