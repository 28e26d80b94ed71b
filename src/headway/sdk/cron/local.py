"""What cron runs keep on their own host, for the times when Headway cannot be reached.

It is apart from the SDK's state folder, as it must outlive a reboot and, in the case of the
locks, hold whichever server a run reports to. No run fails for lack of it.
"""

import fcntl
import json
import os
import stat
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from headway.sdk.descriptors import Descriptor
from headway.sdk.host import server_url


def folder() -> Path:
    """Raises OSError if there is none to be had."""
    base = Path(os.environ.get("HEADWAY_STATE_DIR") or "/var/tmp").absolute()
    path = base / f"headway-crons-{os.geteuid()}"
    path.mkdir(0o700, parents=True, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{path} must be a folder that only its user can enter")
    return path


def server_folder() -> Path:
    path = folder() / f"server-{zlib.crc32(os.fsencode(server_url())):08x}"
    path.mkdir(0o700, exist_ok=True)
    return path


def open_private(path: Path) -> IO[bytes]:
    """For appending."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def write_json(path: Path, value: object) -> None:
    """Readers see all of it or none, also after a power cut."""
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    try:
        with open_private(draft) as file:
            file.write(json.dumps(value).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def python() -> str:
    """This interpreter, for a process of our own. Raises OSError."""
    # Under uWSGI or in a frozen program, it would start the application again.
    is_python = Path(sys.executable or "").name.lower().startswith(("python", "pypy"))
    if not is_python or hasattr(sys, "frozen"):
        raise FileNotFoundError("this program has no Python interpreter to start")
    return sys.executable


def recall_terms(name: str) -> dict[str, Any]:
    """The cron's settings, as the server last gave them."""
    try:
        return dict(json.loads((server_folder() / f"{name}.terms").read_bytes()))
    except (OSError, ValueError):
        return {}


def remember_terms(name: str, terms: dict[str, Any]) -> None:
    if terms != recall_terms(name):
        with suppress(OSError):
            write_json(server_folder() / f"{name}.terms", terms)


def try_lock(file: IO[bytes], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class HostLock:
    """Every run holds a share of it, and the kernel takes that back when the run dies.

    Shared, as a run that the server has let in must not be kept out by a frozen predecessor.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._held: Descriptor | None = None

    def take(self, *, alone: bool) -> bool:
        """With `alone`, refuse if another run holds a share. Raises OSError."""
        with open_private(folder() / f"{self._name}.lock") as file:
            if alone and not try_lock(file):
                return False
            try_lock(file, fcntl.LOCK_SH)
            self._held = Descriptor(os.dup(file.fileno()))
        return True

    def release(self) -> None:
        held, self._held = self._held, None
        if held and held.is_ours():
            with suppress(OSError):  # Closing is not enough if C code has forked.
                fcntl.flock(held.number, fcntl.LOCK_UN)
            held.close()
