"""Keeps the SDK's own faults out of the application."""

import functools
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from headway.sdk import native

log = logging.getLogger("headway")

# Not all of Exception: time limits arrive as exceptions raised by a signal handler, on any line
# of ours, and must reach the job.
FAULTS = (
    ArithmeticError,
    AttributeError,
    ImportError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)

DOUBT_S = 300.0
"""For how long after a missed event the process says that its reports may be incomplete."""

_missed: tuple[float, str] | None = None
untold: deque[Callable[[], None]] = deque(maxlen=20)
"""Messages of the SDK's own threads that wait for `tell_untold`."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=untold.clear)

P = ParamSpec("P")
T = TypeVar("T")


def tell(level: int, message: str, *arguments: object, error: BaseException | None = None) -> None:
    """Log from any thread. Among greenlets, a native thread's message waits for one of them."""
    write = functools.partial(log.log, level, message, *arguments, exc_info=error)
    if not native.in_own_thread():
        write()
        return
    untold.append(write)
    if not native.is_patched():
        # Logging here would enter this thread in `threading.enumerate()` for good.
        writer = threading.Thread(target=tell_untold, name="headway", daemon=True)
        with suppress(RuntimeError):  # There are too many threads, or Python is exiting.
            writer.start()
            writer.join()


def tell_untold() -> None:
    if not native.in_own_thread():
        with suppress(IndexError):
            while True:
                untold.popleft()()


@functools.cache
def log_fault() -> None:
    """Log the exception in hand. Only the first is logged, as the same may come with every job."""
    tell(logging.WARNING, "Headway missed an event; jobs are not affected", error=sys.exception())


def missed_lately() -> str | None:
    return _missed[1] if _missed and time.monotonic() - _missed[0] < DOUBT_S else None


def harmless(function: Callable[P, T]) -> Callable[P, T | None]:
    """Make a hook return None on a fault, and note that it missed its event."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        global _missed
        try:
            return function(*args, **kwargs)
        except FAULTS as error:
            kind = type(error).__name__
            _missed = time.monotonic(), f"it met an unexpected {kind}; see the worker's log"
            log_fault()
            return None

    return guarded
