"""What this process was started with, before Python changed it. A job must get the same."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}
_SETTABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_FAITHFUL_PARENTS = {b"sh", b"ash", b"bash", b"dash", b"ksh", b"zsh", b"systemd"}
"""Their children ignore SIGPIPE if they do. Most other programs reset it."""


def environment() -> dict[bytes, bytes]:
    """In the C locale Python sets LC_CTYPE, which changes what `grep` and `sort` do."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        found = dict(os.environb)
        if sys.flags.utf8_mode and b"PYTHONUTF8" not in found and b"LC_ALL" not in found:
            found.pop(b"LC_CTYPE", None)
        return found
    found = {}
    for name, equals, value in (entry.partition(b"=") for entry in entries):
        if name and equals:
            found.setdefault(name, value)
    return found


class SignalState:
    """Make it before any handler is set."""

    def __init__(self) -> None:
        self._blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        ignored = {number for number in _SETTABLE if signal.getsignal(number) == signal.SIG_IGN}
        self.ignored = (ignored - _IGNORED_BY_PYTHON) | _ignored_by_parent()

    def restore(self) -> None:
        for number in _SETTABLE:
            signal.signal(number, signal.SIG_IGN if number in self.ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)


def _ignored_by_parent() -> set[signal.Signals]:
    """Python keeps no record of how it found these two, so the parent is the only evidence."""
    with suppress(OSError, KeyError):
        lines = Path(f"/proc/{os.getppid()}/status").read_bytes().splitlines()
        status = {key: value for key, _, value in (line.partition(b":\t") for line in lines)}
        if status[b"Name"] in _FAITHFUL_PARENTS:
            bits = int(status[b"SigIgn"], 16)
            return {number for number in _IGNORED_BY_PYTHON if bits >> (number - 1) & 1}
    return set()


class Descriptors:
    """Make it before any file is opened."""

    def __init__(self) -> None:
        # After `>&-` the next file opened would take that number. These close again in the job.
        while (spare := os.open("/", os.O_RDONLY)) <= 2:
            pass
        self._placeholder = spare
        self._inherited = {0, 1}
        with suppress(OSError):
            self._inherited |= {int(path.name) for path in Path("/dev/fd").iterdir()} - {2}

    def leave_to_job(self, but: set[int]) -> None:
        """Or a pipe or a lock that the job closes would stay open here."""
        for number in self._inherited - but:
            with suppress(OSError):
                if os.get_inheritable(number):
                    os.dup2(self._placeholder, number, inheritable=False)
