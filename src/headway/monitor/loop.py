"""A background loop that outlives its errors and owns up to them."""

import logging
import threading
import time
from collections.abc import Callable

from headway.store.database import StoreError

log = logging.getLogger("headway")

RETRY_S = 1.0


class Loop(threading.Thread):
    """Calls `step` with a `pause` between calls. One that exceeds `patience` is stuck."""

    def __init__(self, name: str, step: Callable[[], object], *, pause: float, patience: float):
        super().__init__(name=name, daemon=True)
        self._step = step
        self._pause = pause
        self._patience = patience
        self._stopping = threading.Event()
        self._due = time.monotonic()
        self._error: str | None = None

    def run(self) -> None:
        while not self._stopping.wait(max(0.0, self._due - time.monotonic())):
            try:
                self._step()
            except Exception as error:
                if str(error) != self._error:
                    expected = isinstance(error, StoreError)
                    log.error("the %s loop failed: %s", self.name, error, exc_info=not expected)
                self._error = str(error)
                self._due = time.monotonic() + RETRY_S
            else:
                if self._error is not None:
                    log.info("the %s loop works again", self.name)
                self._error = None
                self._due = time.monotonic() + self._pause

    def stop(self) -> None:
        self._stopping.set()

    def problem(self) -> str | None:
        if self._error is not None:
            return f"the {self.name} loop is failing; see the log"
        if time.monotonic() > self._due + self._patience:
            return f"the {self.name} loop is stuck"
        return None
