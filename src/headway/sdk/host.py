"""The folder where the SDK's processes on one host leave things for each other."""

import os
import stat
import tempfile
import zlib
from pathlib import Path

from headway.sdk.client import server_url


def state_folder() -> Path:
    """A folder that only this user can enter, separate for each server. It is made if missing.

    Raises OSError if there is none to be had.
    """
    base = Path(os.environ.get("HEADWAY_STATE_DIR") or tempfile.gettempdir()).absolute()
    user = os.geteuid() if hasattr(os, "geteuid") else None
    folder = base / f"headway-{user}-{zlib.crc32(os.fsencode(server_url())):08x}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # The temp folder is shared, so somebody else may have taken the name first.
    found = folder.lstat()
    private = stat.S_ISDIR(found.st_mode) and found.st_uid == user and not found.st_mode & 0o077
    if user is not None and not private:
        raise PermissionError(f"{folder} must be a folder that only its user can enter")
    return folder
