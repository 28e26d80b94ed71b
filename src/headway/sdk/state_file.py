"""Each worker process keeps its draft in a file, so that a sudden death loses nothing.

The file is named after the process. It is not mapped into memory, although that would be quicker:
a write to a mapping kills the process with SIGBUS once the file is cut short, or its disk has
failed, or is full and copies on write, as Btrfs and ZFS do.

Its owner holds a POSIX lock on it, which the kernel frees however the process ends and which
a fork does not pass on. It begins with two offsets; between them lie a marshalled snapshot and
the events since. The offsets are written last and a new snapshot goes to the half of the file
that is not in use, so the file is whole at every instant.
"""

import errno
import io
import marshal
import os
import struct
from contextlib import suppress
from pathlib import Path

from headway.sdk.descriptors import Descriptor
from headway.sdk.draft import Draft, Event

SUFFIX = ".ledger2"
"""The number changes with the layout or the events, as two releases may share a host."""

_OFFSETS = struct.Struct("II")
_FIRST_SIZE = 32 * 1024
_MARSHAL_VERSION = 2  # The quickest to write, and every Python reads it.

try:
    import fcntl
except ImportError:
    AVAILABLE = False
else:
    AVAILABLE = True

# Closing any descriptor of a file frees the process's lock on it, so an owner never opens its own.
_owners: dict[str, int] = {}


class StateFile:
    """The writing side. Creating it and writing may raise OSError."""

    def __init__(self, folder: Path, draft: Draft) -> None:
        self.path = folder / (draft.header["process"] + SUFFIX)
        _owners[self.path.name] = os.getpid()
        self._descriptor = Descriptor(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        self._size = self._start = self._end = self._limit = 0
        try:
            fcntl.lockf(self._descriptor.number, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.rewrite(draft)
        except OSError:
            self.remove()
            raise

    def append(self, event: Event) -> bool:
        """Return False if there is no room, and so it is time to `rewrite`."""
        data = marshal.dumps(event, _MARSHAL_VERSION)
        end = self._end + len(data)
        if end > self._limit:
            return False
        self._write((data, self._end), (_OFFSETS.pack(self._start, end), 0))
        self._end = end
        return True

    def rewrite(self, draft: Draft) -> None:
        data = marshal.dumps(draft.snapshot(), _MARSHAL_VERSION)
        if len(data) * 4 > self._size:
            size = max(_FIRST_SIZE, len(data) * 8)
            self._write((bytes(size - self._size), self._size))  # In case the disk fills later.
            self._size = size
        half = self._size // 2
        start, limit = (half, self._size) if self._start < half else (_OFFSETS.size, half)
        end = start + len(data)
        self._write((data, start), (_OFFSETS.pack(start, end), 0))
        self._start, self._end, self._limit = start, end, limit

    def release(self) -> None:
        """Leave the file to whoever will deliver it."""
        self._descriptor.close()
        del _owners[self.path.name]

    def remove(self) -> None:
        discard(self.path)
        self.release()

    def _write(self, *parts: tuple[bytes, int]) -> None:
        if not self._descriptor.is_ours():
            raise OSError(errno.EBADF, "the application has closed the state file")
        for data, offset in parts:
            if os.pwrite(self._descriptor.number, data, offset) < len(data):
                raise OSError(errno.ENOSPC, "the disk is full")


def listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [path for path in folder.iterdir() if path.suffix == SUFFIX]
    return []


def in_use(path: Path) -> bool:
    """Whether the process that writes the file is alive."""
    if _owners.get(path.name) == os.getpid():
        return True
    try:
        with path.open("rb", buffering=0) as file:
            # A file with no offsets is about to be locked, and a test now would make that fail.
            if not any(file.read(_OFFSETS.size)):
                return True
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def read(path: Path) -> Draft | None:
    """The draft of another process, living or dead; None if the file is gone or damaged."""
    try:
        data = path.read_bytes()
        start, end = _OFFSETS.unpack_from(data)
        records = io.BytesIO(data[start:end])
        draft = Draft.restore(marshal.load(records))
        while records.tell() < end - start:
            draft.apply(marshal.load(records))
    except (OSError, EOFError, struct.error, AttributeError, LookupError, TypeError, ValueError):
        return None
    return draft


def discard(path: Path) -> bool:
    """Return whether this call was the one that removed the file."""
    try:
        path.unlink()
    except OSError:
        return False
    return True
