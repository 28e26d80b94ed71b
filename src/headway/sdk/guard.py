"""Keeps the SDK's own faults out of the application."""

import functools
import logging
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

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

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def log_fault() -> None:
    """Log the exception in hand. Only the first is logged, as the same may come with every job."""
    log.warning("Headway missed an event; jobs are not affected", exc_info=True)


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
