"""Keeps the tail of a command's output, and changes as little as it can about where that goes."""

import fcntl
import os
import select
import signal
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from headway.sdk import native
from headway.sdk.cron.tail import Source, Tail, as_text, read_left, spare_pipe

_CHUNK = 1 << 20
"""No pipe holds more."""


class Output:
    """Give `streams` to the command in place of those descriptors, and then call `started`."""

    def __init__(self, setting: str, logs: Sequence[str] = ()) -> None:
        self.streams: dict[int, int] = {}
        self._relays: list[_Relay] = []
        self._kept: list[_FileTail | _LogTail | _Relay] = [
            _LogTail(path) for path in logs if setting != "none"
        ]
        for numbers in _to_keep(setting):
            # Without descriptors or threads to spare, the job still runs.
            with suppress(OSError, RuntimeError):
                self._keep(numbers)

    def _keep(self, numbers: list[int]) -> None:
        target = numbers[0]
        if not os.get_inheritable(target):
            return  # It was closed.
        found = os.fstat(target)
        if stat.S_ISREG(found.st_mode):
            with suppress(OSError):  # We may be allowed to write it, but not to read it.
                self._kept.append(_FileTail(target))
                return
        elif _is_device(found) and not os.isatty(target):
            return  # Only the device itself can give the job its errors.
        relay = _Relay(target)
        self._kept.append(relay)
        self._relays.append(relay)
        self.streams |= dict.fromkeys(numbers, relay.inlet)

    def started(self) -> None:
        for relay in self._relays:
            os.close(relay.inlet)

    def sources(self) -> list[Source]:
        """For `read_left`, in a process that outlives this one."""
        return [kept.source for kept in self._kept]

    def so_far(self) -> str:
        return as_text([kept.tail() for kept in self._kept])

    def tail(self) -> str:
        """The command has ended: take what is left, but wait for nothing that it left running."""
        for relay in self._relays:
            relay.release()
        self.wait(0.5)
        return self.so_far()

    def wait(self, seconds: float | None = None) -> None:
        """After `tail`, until all is passed on."""
        for relay in self._relays:
            relay.thread.join(seconds)


def _to_keep(setting: str) -> list[list[int]]:
    """The descriptors, by where they go."""
    if setting == "none":
        return []
    # After `2>&1` the two must stay one, or their lines would change order.
    if os.path.sameopenfile(1, 2):
        return [[1, 2]]
    return [[1], [2]] if setting == "all" else [[2]]


def _is_device(found: os.stat_result) -> bool:
    is_null = found.st_rdev == Path(os.devnull).stat().st_rdev
    return stat.S_IFMT(found.st_mode) in (stat.S_IFCHR, stat.S_IFBLK) and not is_null


class _FileTail:
    """The job writes to the file itself, and so meets a full disk just as it would without us."""

    def __init__(self, target: int) -> None:
        file = os.open(f"/dev/fd/{target}", os.O_RDONLY)
        appends = fcntl.fcntl(target, fcntl.F_GETFL) & os.O_APPEND
        start = os.fstat(target).st_size if appends else os.lseek(target, 0, os.SEEK_CUR)
        self.source: Source = file, start

    def tail(self) -> bytes:
        return read_left(*self.source)


class _LogTail:
    """A file that the job opens for itself, and appends to."""

    def __init__(self, path: str) -> None:
        self.source: Source = path, 0
        with suppress(OSError):
            self.source = path, Path(path).stat().st_size

    def tail(self) -> bytes:
        return read_left(*self.source)


class _Relay:
    """Passes on to the target what is written to `inlet`."""

    def __init__(self, target: int) -> None:
        copy = spare_pipe()
        self._target, self._tail = target, Tail(copy)
        self.source: Source = copy[0], None
        self._released, self._release = os.pipe()
        self._outlet, self.inlet = _terminal_like(target) if os.isatty(target) else os.pipe()
        with suppress(OSError):  # For a job that changes user, and then opens /dev/stderr.
            found = os.fstat(target)
            os.fchmod(self.inlet, stat.S_IMODE(found.st_mode))
            # Only where it can matter, as a hardened service is killed for this call.
            if os.geteuid() == 0 and (found.st_uid, found.st_gid) != (0, os.getegid()):
                os.fchown(self.inlet, found.st_uid, found.st_gid)
        self.thread = native.Thread(self._copy)
        self.thread.start()

    def tail(self) -> bytes:
        return self._tail.read()

    def release(self) -> None:
        os.close(self._release)

    def _copy(self) -> None:
        # If our reader has gone, closing the pipe tells the command, as it would without us.
        with suppress(OSError):
            while self._released not in select.select([self._outlet, self._released], [], [])[0]:
                if not self._pass():
                    break
            else:
                self._hand_over()
        os.close(self._outlet)

    def _hand_over(self) -> None:
        passed = 0
        while passed <= _CHUNK and select.select([self._outlet], [], [], 0)[0]:
            if not (size := self._pass()):
                return
            passed += size
        # Something in the background still has the pipe, and would die of SIGPIPE without a reader.
        subprocess.Popen(
            ["cat"],
            stdin=self._outlet,
            stdout=self._target,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, ()),
        )

    def _pass(self) -> int:
        """Return how much there was, which is 0 at the end of the file."""
        data = os.read(self._outlet, _CHUNK)
        self._tail.add(data)
        left = memoryview(data)
        while left:
            try:
                left = left[os.write(self._target, left) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except ConnectionError:
                raise
            except OSError:
                break  # Such as a full disk, which would not have sent the job SIGPIPE.
        return len(data)


def _terminal_like(target: int) -> tuple[int, int]:
    import termios

    outlet, inlet = os.openpty()
    with suppress(termios.error):
        modes = termios.tcgetattr(target)
        modes[1] &= ~termios.OPOST  # The real terminal does that.
        termios.tcsetattr(inlet, termios.TCSANOW, modes)
        termios.tcsetwinsize(inlet, termios.tcgetwinsize(target))
    return outlet, inlet
