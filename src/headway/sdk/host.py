"""What the SDK's processes on one host share: the server's address, and a folder."""

import errno
import os
import stat
import zlib
from pathlib import Path

DEFAULT_URL = "http://127.0.0.1:8460"


def server_url() -> str:
    return (os.environ.get("HEADWAY_URL", "").strip() or DEFAULT_URL).rstrip("/")


def state_folder() -> Path:
    """A folder that only this user can enter, separate for each server. It is made if missing.

    Raises OSError if there is none to be had.
    """
    folder = _base() / f"headway-{_user()}-{zlib.crc32(os.fsencode(server_url())):08x}"
    for missing in [path for path in (*reversed(folder.parents), folder) if not path.exists()]:
        missing.mkdir(0o700, exist_ok=True)
    if not _is_private(folder):
        raise PermissionError(
            errno.EACCES, f"{folder} must be a folder that only its user can enter"
        )
    return folder


def state_folders() -> list[Path]:
    """This user's folders, for whichever server."""
    return [folder for folder in _base().glob(f"headway-{_user()}-*") if _is_private(folder)]


def _base() -> Path:
    # Not `tempfile.gettempdir`, which fixes the job's answer too, and may pick the job's folder.
    temporary = [*filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp", "/var/tmp"]
    writable = next((path for path in temporary if os.access(path, os.W_OK | os.X_OK)), "/tmp")
    return Path(os.environ.get("HEADWAY_STATE_DIR") or writable).absolute()


def _user() -> int | None:
    return os.geteuid() if hasattr(os, "geteuid") else None


def _is_private(folder: Path) -> bool:
    """The temp folder is shared, so somebody else may have taken the name first."""
    found, user = folder.lstat(), _user()
    private = stat.S_ISDIR(found.st_mode) and found.st_uid == user and not found.st_mode & 0o077
    return private or user is None


def takes_drills() -> bool:
    return os.environ.get("HEADWAY_DRILLS", "").strip() == "1"
