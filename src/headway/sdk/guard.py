"""Keeps the SDK's own faults out of the application."""

import functools
import logging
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

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def log_fault() -> None:
    """Log the exception in hand. Only the first is logged, as the same may come with every job."""
    log.warning("Headway missed an event; jobs are not affected", exc_info=True)


def harmless(function: Callable[P, T]) -> Callable[P, T | None]:
    """Make a function return None on a fault."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except FAULTS:
            log_fault()
            return None

    return guarded
