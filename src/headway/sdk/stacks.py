"""Stacks as lines of "file:line in function". No variable and no source text is ever in one."""

import sys
import traceback
import weakref
from itertools import dropwhile
from pathlib import PurePath
from types import FrameType
from typing import Any

from headway.sdk import native, wire

Frames = list[tuple[FrameType, int]]
"""Frames with their line numbers, outermost first."""

_PLUMBING = sys.stdlib_module_names | {
    # Queue systems, those too that `headway.job` may be used under.
    *("amqp", "billiard", "celery", "click", "dramatiq", "kombu", "pika", "rq", "vine"),
    *("apscheduler", "arq", "django_q", "django_rq", "huey", "procrastinate", "saq", "taskiq"),
    # What runs code side by side.
    *("anyio", "asgiref", "eventlet", "gevent", "greenlet", "trio", "uvloop"),
    # Network clients.
    *("aiohttp", "dns", "h11", "httpcore", "httpx", "requests", "urllib3"),
    *("psycopg", "psycopg2", "redis"),
    # What wraps a job or a client, to trace it or to try it again.
    *("ddtrace", "elasticapm", "newrelic", "opentelemetry", "sentry_sdk", "tenacity", "wrapt"),
}
_RUNNERS = {"celery.app.trace", "dramatiq.actor", "rq.job"}
"""The modules that call a job's function. What is above them is the same for every job."""


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_plumbing(frame: FrameType) -> bool:
    """Whether it belongs to Python, to a queue system, to a network client or to us."""
    module = module_of(frame)
    return module.partition(".")[0] in _PLUMBING or module.startswith(("headway.sdk", "headway.rq"))


def of_exception(error: BaseException) -> Frames:
    return list(traceback.walk_tb(error.__traceback__))


class LiveStack:
    """The thread, greenlet or asyncio task that makes this, for another thread to look at."""

    def __init__(self) -> None:
        self._thread = native.thread_id()
        greenlet, asyncio = sys.modules.get("greenlet"), sys.modules.get("asyncio")
        # Weakly, since a greenlet that is dropped is ended.
        self._greenlet = weakref.ref(greenlet.getcurrent()) if greenlet else None
        loop = asyncio and asyncio._get_running_loop()
        self._task = asyncio.current_task(loop) if asyncio and loop else None

    def frames(self) -> Frames:
        """Where it is now. Whatever is suspended has a stack apart from its thread's."""
        awaited = self._task.get_coro() if self._task else None
        if awaited is not None and not getattr(awaited, "cr_running", False):
            return _of_coroutine(awaited)
        frame = self._suspended_at()
        if frame is None:
            running = sys._current_frames().get(self._thread)
            frame = self._suspended_at() or running  # It may have yielded just now.
        return list(traceback.walk_stack(frame))[::-1] if frame else []

    def _suspended_at(self) -> FrameType | None:
        return getattr(self._greenlet and self._greenlet(), "gr_frame", None)


def _of_coroutine(awaited: Any) -> Frames:
    frames = []
    while frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)
    return frames


def lines(frames: Frames) -> list[str]:
    """The frames from the application's first one inward, the innermost last."""
    entries = [place for place, pair in enumerate(frames) if module_of(pair[0]) in _RUNNERS]
    frames = frames[max(entries, default=0) :]
    shown = list(dropwhile(lambda pair: is_plumbing(pair[0]), frames)) or frames
    return [_line(*pair) for pair in shown[-wire.MAX_FRAMES :]]


def application_line(frames: Frames) -> str | None:
    """The innermost line of the application. It may itself be installed among the libraries."""
    candidates = [pair for pair in frames if not is_plumbing(pair[0])]
    own = [pair for pair in candidates if "-packages" not in pair[0].f_code.co_filename]
    return _line(*(own or candidates)[-1]) if candidates else None


def _line(frame: FrameType, number: int) -> str:
    # The path as it is imported, which is the same on every host.
    parts = PurePath(frame.f_code.co_filename).parts
    depth = module_of(frame).count(".") + 1 + (parts[-1:] == ("__init__.py",))
    return wire.name(f"{'/'.join(parts[-depth:])}:{number} in {frame.f_code.co_name}")
