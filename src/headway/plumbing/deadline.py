"""Calls that must not hold their caller up for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Returns or raises what `call` does, or raises TimeoutError and leaves it behind.

    A socket's timeout ends neither a name lookup nor a reply that trickles in for ever.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    # Not a pool's thread, which the interpreter would wait for at exit.
    threading.Thread(target=run, name="call with a deadline", daemon=True).start()
    return outcome.result(seconds)
