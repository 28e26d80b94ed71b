"""Keeps the SDK's open files and sockets apart from the application's."""

import os
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from headway.sdk import native

_close = native.unpatched("os", "close")  # That of gevent waits for its event loop.
_open: WeakSet["Descriptor"] = WeakSet()


class Descriptor:
    """One that stays open while jobs run. A forked child does not keep it.

    An application may close every descriptor, as daemons do, and then get this number for a file
    of its own. So ask `is_ours` before each use. `detach` makes a wrapping object forget it.
    """

    def __init__(self, number: int, detach: Callable[[], object] = lambda: None) -> None:
        self.number, self._detach = number, detach
        self._identity = os.fstat(number)
        self._is_open = True
        _open.add(self)

    def is_ours(self) -> bool:
        try:
            return self._is_open and os.path.samestat(os.fstat(self.number), self._identity)
        except OSError as error:
            if error.errno is None:  # From the application's signal handler, as a time limit.
                raise
            return False

    def close(self) -> None:
        ours = self.is_ours()
        self.forget()
        with suppress(OSError):
            self._detach()
            if ours:
                _close(self.number)

    def forget(self) -> None:
        """Its wrapping object is about to close it."""
        self._is_open = False
        _open.discard(self)


def _close_all() -> None:
    for descriptor in list(_open):
        descriptor.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_all)
