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


def harmless(function: Callable[P, T]) -> Callable[P, T | None]:
    """Make a function return None on a fault, and log the first one."""
    logged = False

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        nonlocal logged
        try:
            return function(*args, **kwargs)
        except FAULTS:
            if not logged:
                logged = True
                log.warning("Headway missed an event; jobs are not affected", exc_info=True)
            return None

    return guarded
