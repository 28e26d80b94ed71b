"""Threads of the operating system, whether or not gevent or eventlet has patched `threading`.

A greenlet stands still whenever the application does not yield, and its signal mask is the whole
process's. These threads keep running, take no signal, and are not in `threading.enumerate()`.

Code in one must not touch a patched lock or queue that the application's greenlets also use, and
that includes `logging`: under eventlet both sides can hang. `guard.tell` logs safely, and `Client`
is safe. Sleep with `Event.wait`.
"""

import _thread
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any


def unpatched(module: str, name: str) -> Any:
    """An attribute of a standard module, as it was before any monkey patching."""
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched(module):
        return gevent.get_original(module, name)
    if _eventlet_has_patched():
        return getattr(sys.modules["eventlet.patcher"].original(module), name)
    return getattr(import_module(module), name)


def is_patched() -> bool:
    """Whether gevent or eventlet has replaced any of the standard library."""
    gevent = sys.modules.get("gevent.monkey")
    return bool(gevent and gevent.is_anything_patched()) or _eventlet_has_patched()


def _eventlet_has_patched() -> bool:
    return bool(getattr(sys.modules.get("eventlet.patcher"), "already_patched", None))


thread_id: Callable[[], int] = unpatched("_thread", "get_ident")
_new_lock = unpatched("_thread", "allocate_lock")
_start_thread = unpatched("_thread", "start_new_thread")
_local = unpatched("_thread", "_local")()


def in_own_thread() -> bool:
    """Whether a `Thread` of this module is the caller."""
    return hasattr(_local, "is_own")


class Event:
    """Like `threading.Event`, for one waiter. A greenlet that waits holds up all the others."""

    def __init__(self) -> None:
        self._unset = _new_lock()
        self._unset.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):  # It is set already.
            self._unset.release()

    def clear(self) -> None:
        self._unset.acquire(False)

    def is_set(self) -> bool:
        return not self._unset.locked()

    def wait(self, timeout: float | None = None) -> bool:
        if not self._unset.acquire(True, -1 if timeout is None else max(0.0, timeout)):
            return False
        self.set()
        return True


class Locked:
    """Gives a subclass `_lock`. All the greenlets of a thread can enter it: never yield in it."""

    __slots__ = ("_lock",)  # Eventlet swaps each RLock in a `__dict__` for one of its own.

    def __init__(self) -> None:
        self._lock = _thread.RLock()


class Thread:
    """A daemon thread."""

    def __init__(self, target: Callable[[], object]) -> None:
        self._target = target
        self._started = False
        self._finished = Event()

    def start(self) -> None:
        """Raises RuntimeError if there are too many threads, or Python is exiting."""
        if not hasattr(signal, "pthread_sigmask"):
            self._launch()
            return
        # It inherits the mask. A signal that it took would not interrupt the job's system call.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            self._launch()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def is_alive(self) -> bool:
        return self._started and not self._finished.is_set()

    def join(self, timeout: float | None = None) -> None:
        if self._started:
            self._finished.wait(timeout)

    def _launch(self) -> None:
        _start_thread(self._run, ())
        self._started = True

    def _run(self) -> None:
        _local.is_own = True
        try:
            self._target()
        finally:
            self._finished.set()
