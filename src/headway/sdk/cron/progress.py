"""The file through which a wrapped command reports progress, by writing to it or touching it."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Memory first, which is still writable when the disks are full or read-only.
_PLACES = ("/dev/shm", "/tmp", "/var/tmp")
_READ = 65536


class ProgressFile:
    """Its path is /dev/null if no file can be made.

    The job may change to any user. So whoever knows the file's random name may write to it, but
    only we can list the name or read the file.
    """

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self.path = os.devnull
        for place in filter(None, (*_PLACES, os.environ.get("HEADWAY_STATE_DIR"))):
            folder = Path(place, f"headway-progress-{os.urandom(8).hex()}")
            try:
                path = folder.absolute() / os.urandom(16).hex()
                folder.mkdir(0o700)
                path.write_bytes(b"\n")  # Shows that there is room.
                path.write_bytes(b"")
                path.chmod(0o622)
                folder.chmod(0o711)
            except OSError:
                _remove_folder(folder)
            else:
                self.path, self._seen = str(path), (path.stat().st_mtime_ns, 0)
                break

    def poll(self) -> None:
        if self.path == os.devnull:
            self._tell("")  # A job must not time out for progress that it has no way to report.
            return
        with suppress(OSError), Path(self.path).open("rb") as file:
            found = os.fstat(file.fileno())
            if (found.st_mtime_ns, found.st_size) != self._seen:
                self._seen = (found.st_mtime_ns, found.st_size)
                file.seek(start := max(0, found.st_size - _READ))
                lines = file.read(_READ).decode(errors="replace").strip().split("\n")
                # A line without its start may begin inside a secret.
                self._tell(lines[-1] if len(lines) > 1 or not start else "")


def remove(path: str) -> None:
    if path != os.devnull:
        _remove_folder(Path(path).parent)


def _remove_folder(folder: Path) -> None:
    with suppress(OSError):
        for file in folder.iterdir():
            file.unlink()
        folder.rmdir()
