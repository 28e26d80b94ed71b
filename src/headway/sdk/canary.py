"""`headway.canary_check`, and what a worker does with a canary."""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from headway.sdk import wire
from headway.sdk.wire import Json

F = TypeVar("F", bound=Callable[[], Any])

ID_PREFIX = "headway-canary-"
MAX_TIMEOUT = 60.0
_TIMED_OUT = "TimeoutError"


class _Check:
    """Runs in a thread of its own, since a call that hangs can be left but not stopped."""

    def __init__(self, function: Callable[[], Any], timeout: float) -> None:
        self._function, self.timeout = function, timeout
        self._thread: threading.Thread | None = None
        self._error: str | None = None

    def start(self, loop: Any) -> None:
        """A call that has not returned is waited for again, so that threads do not pile up."""
        # No lock: one made before gevent or eventlet patches would stop all their greenlets.
        if not (self._thread and self._thread.is_alive()):
            thread = threading.Thread(None, self._run, "headway-check", (loop,), daemon=True)
            thread.start()
            self._thread = thread

    def error(self, began: float) -> str | None:
        assert self._thread
        self._thread.join(max(0.0, began + self.timeout - time.monotonic()))
        return _TIMED_OUT if self._thread.is_alive() else self._error

    def _run(self, loop: Any) -> None:
        try:
            result = self._function()
            if inspect.isawaitable(result):
                result = self._await(result, loop)
            self._error = "False" if result is False else None
        except BaseException as error:
            self._error = wire.name(type(error).__name__)

    def _await(self, result: Awaitable[Any], loop: Any) -> Any:
        """On the worker's loop if it has one, as its clients may work on no other."""
        import asyncio

        bounded = asyncio.wait_for(result, self.timeout)
        if loop is None:
            return asyncio.run(bounded)
        return asyncio.run_coroutine_threadsafe(bounded, loop).result()


_checks: dict[str, _Check] = {}


def canary_check(name: str, *, timeout: float = 5.0) -> Callable[[F], F]:
    """Have each canary call a function, plain or async, that tries an outside service.

    It must only read. It fails by raising, by returning False, or after `timeout` seconds.
    """
    if not isinstance(name, str) or not name:
        raise TypeError('name the service, as in @headway.canary_check("mail-api")')
    if not 0 < timeout <= MAX_TIMEOUT:
        raise ValueError(f"timeout must be above 0 and at most {MAX_TIMEOUT:g} seconds")
    if len(_checks) >= wire.MAX_NAMES and wire.name(name) not in _checks:
        raise ValueError(f"there can be at most {wire.MAX_NAMES} canary checks")

    def register(function: F) -> F:
        _checks[wire.name(name)] = _Check(function, timeout)
        return function

    return register


def is_canary(job_id: object) -> bool:
    return isinstance(job_id, str) and job_id.startswith(ID_PREFIX)


def perform(tell: Callable[[Json], None], now: float, loop: Any = None) -> Json:
    """Run the checks side by side, and `tell` each stage. Returns what was told last."""
    began, checks = time.monotonic(), dict(_checks)
    progress: Json = {"stage": "checking", "picked_up_at": now}
    if checks:
        progress["limit_s"] = max(check.timeout for check in checks.values())
        tell(progress)
    for check in checks.values():
        check.start(loop)
    failed = {name: error for name, check in checks.items() if (error := check.error(began))}
    progress = {**progress, "stage": "writing", "failed_checks": failed}
    progress["run_s"] = time.monotonic() - began
    tell(progress)
    return progress
