"""Stacks as lines of "file:line in function". No variable and no source text is ever in one."""

import sys
import traceback
from itertools import dropwhile
from pathlib import PurePath
from types import FrameType
from typing import Any

from headway.sdk import wire

Frames = list[tuple[FrameType, int]]
"""Frames with their line numbers, outermost first."""

_PLUMBING = sys.stdlib_module_names | {
    *("amqp", "billiard", "celery", "click", "kombu", "rq"),
    *("anyio", "httpcore", "httpx", "psycopg", "psycopg2", "redis", "requests", "urllib3"),
}
_RUNNERS = {"celery.app.trace", "rq.job"}
"""The modules that call a job's function. What is above them is the same for every job."""


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_plumbing(frame: FrameType) -> bool:
    """Whether it belongs to Python, to a queue system, to a network client or to us."""
    module = module_of(frame)
    return module.partition(".")[0] in _PLUMBING or module.startswith(("headway.sdk", "headway.rq"))


def of_exception(error: BaseException) -> Frames:
    return list(traceback.walk_tb(error.__traceback__))


def of_job(thread: int, task: Any) -> Frames:
    """Where a job is now: in its asyncio task if that is suspended, else in its thread."""
    awaited = task.get_coro() if task else None
    if awaited is None or getattr(awaited, "cr_running", False):
        frame = sys._current_frames().get(thread)
        return list(traceback.walk_stack(frame))[::-1] if frame else []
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
