"""Ways for the heartbeat's thread to break into the code that a cron block is running."""

import os
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import Any, Protocol


class Interrupt(BaseException):
    """Not an Exception, so that a job's own `except Exception` cannot swallow it."""


class Interrupter(Protocol):
    def fire(self) -> None:
        """Called from another thread."""

    def disarm(self) -> None:
        """Called by the block on its way out. Nothing is raised after it has returned."""


def arm() -> Interrupter:
    """The interrupter that suits the calling code."""
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError):
            if task := asyncio.current_task():
                return _Cancellation(task)
    if threading.current_thread() is threading.main_thread():
        with suppress(ValueError):  # An embedded interpreter may have no say over signals.
            return _Signal()
    return _Injection()


class _Cancellation:
    def __init__(self, task: Any) -> None:
        self._task = task
        self._armed, self._cancelled = True, False

    def fire(self) -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        self._cancelled = self._armed and self._task.cancel()

    def disarm(self) -> None:
        if self._armed and self._cancelled:
            self._task.uncancel()
        self._armed = False


class _Signal:
    """A signal also breaks a sleep or a wait on a socket. SIGURG is ignored if it comes late."""

    def __init__(self) -> None:
        self._armed, self._fired = True, False
        self._previous = signal.signal(signal.SIGURG, self._handle)

    def fire(self) -> None:
        self._fired = True
        # Not pthread_kill: under gevent a thread's id is no real one.
        os.kill(os.getpid(), signal.SIGURG)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._armed and self._fired:
            self._armed = False
            raise Interrupt
        if callable(self._previous):
            self._previous(number, frame)

    def disarm(self) -> None:
        self._armed = False
        signal.signal(signal.SIGURG, self._previous or signal.SIG_DFL)


class _Injection:
    """Takes effect at the thread's next line of Python, so a blocking call ends first."""

    def __init__(self) -> None:
        self._armed = True
        self._thread = threading.get_ident()
        self._turn = threading.Lock()

    def fire(self) -> None:
        import ctypes

        with self._turn:
            if self._armed:
                thread, error = ctypes.c_ulong(self._thread), ctypes.py_object(Interrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)

    def disarm(self) -> None:
        # If `fire` has been through, the exception lands no later than here.
        with self._turn:
            self._armed = False
