"""Ways for the heartbeat's thread to break into the code that a cron block is running."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, ClassVar, Protocol

from headway.sdk import native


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
    if greenlet := sys.modules.get("greenlet"):
        in_greenlet = native.is_patched() or greenlet.getcurrent().parent is not None
        if in_greenlet and ("gevent" in sys.modules or "eventlet" in sys.modules):
            return _Throw(greenlet.getcurrent)
    with suppress(ValueError):  # Only the main thread of the main interpreter gets signals.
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

    # The blocks of greenlets end in any order, so they share one handler.
    _open: ClassVar[list["_Signal"]] = []
    _previous: ClassVar[Any] = None

    def __init__(self, is_running: Callable[[], bool] = lambda: True) -> None:
        self._is_running = is_running
        self._due = False
        previous = signal.signal(signal.SIGURG, _Signal._handle)
        if not self._open:
            _Signal._previous = previous
        self._open.append(self)

    def fire(self) -> None:
        self._due = True
        os.kill(os.getpid(), signal.SIGURG)

    @staticmethod
    def _handle(number: int, frame: FrameType | None) -> None:
        for block in _Signal._open:
            if block._due and block._is_running():
                block._due = False
                raise Interrupt
        if callable(_Signal._previous):
            _Signal._previous(number, frame)

    def disarm(self) -> None:
        if self in self._open:
            self._open.remove(self)
        if not self._open:
            signal.signal(signal.SIGURG, _Signal._previous or signal.SIG_DFL)


class _Throw:
    """A signal reaches a greenlet that is running. Into one that waits, its hub must throw."""

    def __init__(self, current: Callable[[], Any]) -> None:
        self._greenlet = current()
        self._armed, self._due = True, False
        self._signal: _Signal | None = None
        with suppress(ValueError):
            self._signal = _Signal(lambda: current() is self._greenlet and self._take_turn())
        eventlet: Any = sys.modules.get("eventlet")
        gevent: Any = sys.modules.get("gevent")
        # Either may be imported and unused.
        if eventlet and (not gevent or eventlet.patcher.already_patched):
            self._sleep = eventlet.sleep
            self._in_hub = partial(eventlet.hubs.get_hub().schedule_call_global, 0)
            eventlet.spawn_n(self._watch)
        else:
            self._sleep = gevent.sleep
            self._in_hub = gevent.get_hub().loop.run_callback
            gevent.spawn_raw(self._watch)

    def fire(self) -> None:
        self._due = True
        if self._signal:
            self._signal.fire()

    def _take_turn(self) -> bool:
        """The signal and the hub both try, and only one may."""
        armed, self._armed = self._armed, False
        return armed

    def _watch(self) -> None:
        # It polls, as eventlet's hub cannot be woken from another thread.
        while self._armed and not self._due:
            self._sleep(0.2)
        self._in_hub(lambda: self._take_turn() and self._greenlet.throw(Interrupt))

    def disarm(self) -> None:
        self._armed = False
        if self._signal:
            self._signal.disarm()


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
