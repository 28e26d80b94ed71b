"""What cron runs keep on their own host, for the times when Headway cannot be reached.

It is apart from the SDK's state folder, as it must outlive a reboot and, in the case of the
locks, hold whichever server a run reports to. No run fails for lack of it.
"""

import fcntl
import json
import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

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
    path.mkdir(exist_ok=True)
    return path


def write_json(path: Path, value: object) -> None:
    """Readers see all of it or none, also after a power cut."""
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    with draft.open("w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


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
        self._file: IO[bytes] | None = None

    def take(self, *, alone: bool) -> bool:
        """With `alone`, refuse if another run holds a share. Raises OSError."""
        self._file = (folder() / f"{self._name}.lock").open("ab")
        if alone and not try_lock(self._file):
            self.release()
            return False
        try_lock(self._file, fcntl.LOCK_SH)
        return True

    def release(self) -> None:
        file, self._file = self._file, None
        if file:
            # Closing is not enough if the job has forked.
            with file, suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)
