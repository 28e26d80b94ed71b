"""Passes a command's output on unchanged, and keeps its tail."""

import os
import select
import subprocess
import threading
import time
from contextlib import suppress

from headway.sdk.cron.protocol import TAIL

_CHUNK = 1 << 20
"""No pipe holds more, so one read empties it."""


class Output:
    """Give `stdout` and `stderr` to the command, then call `start`."""

    def __init__(self) -> None:
        self._tail = b""
        self._keeping = threading.Lock()
        self._released, self._release = os.pipe()
        # After `2>&1` the two must share a pipe, or their lines would change order.
        targets = [1] if os.path.sameopenfile(1, 2) else [1, 2]
        pipes = [os.pipe() for _ in targets]
        self.stdout, self.stderr = pipes[0][1], pipes[-1][1]
        self._threads = [
            threading.Thread(target=self._copy, args=[source, target], daemon=True)
            for (source, _), target in zip(pipes, targets, strict=True)
        ]

    def start(self) -> None:
        for end in {self.stdout, self.stderr}:
            os.close(end)
        for thread in self._threads:
            thread.start()

    def release(self) -> None:
        """The command has ended: take what is left, but wait for nothing that it left running."""
        os.close(self._release)

    def wait(self, seconds: float | None = None) -> None:
        """Until all is passed on and, before `release`, until the last writer is gone."""
        deadline = None if seconds is None else time.monotonic() + seconds
        for thread in self._threads:
            thread.join(deadline and deadline - time.monotonic())

    def tail(self) -> str:
        return self._tail.decode(errors="replace")

    def _copy(self, source: int, target: int) -> None:
        # If our reader has gone, closing the pipe tells the command, as it would without us.
        with suppress(OSError):
            while self._released not in select.select([source, self._released], [], [])[0]:
                if not self._pass(source, target):
                    break
            else:
                self._hand_over(source, target)
        os.close(source)

    def _hand_over(self, source: int, target: int) -> None:
        for _ in ("what is left", "the end of the file"):
            if select.select([source], [], [], 0)[0] and not self._pass(source, target):
                return
        # Something in the background still has the pipe, and would die of SIGPIPE without a reader.
        subprocess.Popen(["cat"], stdin=source, stdout=target, stderr=subprocess.DEVNULL)

    def _pass(self, source: int, target: int) -> bool:
        """Return False at the end of the file."""
        data = os.read(source, _CHUNK)
        with self._keeping:
            self._tail = (self._tail + data[-TAIL:])[-TAIL:]
        left = memoryview(data)
        while left:
            try:
                left = left[os.write(target, left) :]
            except BlockingIOError:
                select.select([], [target], [])
        return bool(data)
