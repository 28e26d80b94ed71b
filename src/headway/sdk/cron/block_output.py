"""Keeps what a `headway.cron` block writes to Python's standard streams.

The streams stay the same objects with the same descriptors, so logging handlers that already hold
one are heard too. Only `write` is wrapped, and only while some block is running.
"""

import _thread
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from headway.sdk.cron.protocol import TAIL
from headway.sdk.cron.tail import Tail

_listening: ContextVar[tuple["BlockOutput", ...]] = ContextVar("headway_output", default=())
"""By context, so that what other threads and tasks write is not taken for the block's."""


class BlockOutput:
    def __init__(self, setting: str, tail: Tail) -> None:
        self.tail = tail
        self.taps = [tap for tap in map(_Tap.on, _streams(setting)) if tap]
        _listening.set((*_listening.get(), self))

    def close(self) -> None:
        taps, self.taps = self.taps, []
        _listening.set(tuple(each for each in _listening.get() if each is not self))
        for tap in taps:
            tap.leave()


def _streams(setting: str) -> list[Any]:
    if setting == "none":
        return []
    streams = [sys.stderr, sys.__stderr__]
    with suppress(OSError):
        if setting == "all" or os.path.sameopenfile(1, 2):
            streams += [sys.stdout, sys.__stdout__]
    return list({id(stream): stream for stream in streams}.values())


class _Tap:
    """Stands in for one stream's `write`."""

    _lock = _thread.RLock()

    def __init__(self, stream: Any) -> None:
        self._stream, self._write = stream, stream.write
        self._was_own = "write" in vars(stream)
        self._users = 0
        stream.write = self

    @classmethod
    def on(cls, stream: Any) -> "_Tap | None":
        """None for a stream that is missing, or takes no attribute."""
        with cls._lock, suppress(AttributeError, TypeError):
            tap = stream.write if isinstance(stream.write, cls) else cls(stream)
            tap._users += 1
            return tap
        return None

    def leave(self) -> None:
        with self._lock, suppress(AttributeError):
            self._users -= 1
            if self._users or self._stream.write is not self:
                return
            if self._was_own:
                self._stream.write = self._write
            else:
                del self._stream.write

    def __call__(self, text: Any, *more: Any, **named: Any) -> Any:
        listeners = [each for each in _listening.get() if self in each.taps]
        if not listeners or not isinstance(text, str):
            return self._write(text, *more, **named)
        for listener in listeners:
            listener.tail.add(text[-TAIL:].encode(errors="replace"))
        # A stream may pass the text on to another, as Celery's does through its log.
        before = _listening.set(())
        try:
            return self._write(text, *more, **named)
        finally:
            _listening.reset(before)


# Another thread may have held it at the fork.
os.register_at_fork(after_in_child=lambda: setattr(_Tap, "_lock", _thread.RLock()))
