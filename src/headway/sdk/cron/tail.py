"""The end of a run's output, kept so that another process can read it once this one is killed."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from headway.sdk import native
from headway.sdk.cron.protocol import TAIL
from headway.sdk.descriptors import Descriptor

_SLACK = 8000
"""What the pipe may hold beyond TAIL, so that it need not be shortened at every write."""


def spare_pipe() -> list[int]:
    """Its ends never block, and never take the number of a closed standard stream."""
    ends = os.pipe()
    try:
        for end in ends:
            os.set_blocking(end, False)
        return [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends]
    finally:
        for end in ends:
            os.close(end)


class Tail:
    """It keeps a copy in a `spare_pipe`, which needs no disk and wakes nobody."""

    def __init__(self, pipe: Sequence[int]) -> None:
        self._kept = bytearray()
        self._ends = [Descriptor(end) for end in pipe]
        self._in_pipe = 0
        self._read, self._write = native.unpatched("os", "read"), native.unpatched("os", "write")

    def add(self, data: bytes) -> None:
        data = data[-TAIL:]
        self._kept += data
        del self._kept[:-TAIL]
        if not (self._ends and self._ends[1].is_ours()):
            return
        with suppress(BlockingIOError, BrokenPipeError):
            if self._in_pipe + len(data) > TAIL + _SLACK and self._ends[0].is_ours():
                self._in_pipe -= len(
                    self._read(self._ends[0].number, self._in_pipe + len(data) - TAIL)
                )
            self._in_pipe += self._write(self._ends[1].number, data)

    def read(self) -> bytes:
        return bytes(self._kept)

    def close(self) -> None:
        for end in self._ends:
            end.close()


Source = tuple[int | str, int | None]
"""A descriptor or a path, and where in that file the run's output begins."""


def read_left(descriptor: int | str, start: int | None) -> bytes:
    """What a file has from `start` on or, without that, what a Tail has left in its pipe."""
    try:
        if isinstance(descriptor, str):
            if not Path(descriptor).is_file():
                return b""
            with Path(descriptor).open("rb") as file:
                return read_left(file.fileno(), start)
        if start is None:
            return os.read(descriptor, 4 * TAIL)[-TAIL:]
        size = os.fstat(descriptor).st_size
        start = start if start <= size else 0  # It may have been rotated.
        return os.pread(descriptor, TAIL, max(start, size - TAIL))
    except OSError:
        return b""


def as_text(parts: Sequence[bytes]) -> str:
    return b"".join(parts)[-TAIL:].decode(errors="replace")
