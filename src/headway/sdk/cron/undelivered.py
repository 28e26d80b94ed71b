"""Results that wait on this host until Headway can be reached, and the courier that sends them.

Without a courier a result would wait for the cron's next run, which may be tomorrow's. By then
the server would have called a finished run killed, or its slot missed.
"""

import json
import os
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.cron import local
from headway.sdk.cron.protocol import runs_path

MAX_WAITING = 500
COURIER_LIFE = 86400.0
RETRY = 0.5
_HOPELESS = (400, 409, 413)


def send(client: Client, name: str, run_id: str, result: dict[str, Any], timeout: float) -> None:
    client.request("POST", f"{runs_path(name)}/{run_id}/finish", result, timeout)


def keep(name: str, run_id: str, result: dict[str, Any], finished_at: float) -> None:
    """Raises OSError."""
    letter = {"name": name, "id": run_id, "finished_at": finished_at, "result": result}
    local.write_json(local.server_folder() / f"{time.time_ns()}+{name}+{run_id}.result", letter)
    for path in waiting()[:-MAX_WAITING]:
        path.unlink(missing_ok=True)


def waiting(name: str = "*") -> list[Path]:
    """Oldest first."""
    try:
        return sorted(local.server_folder().glob(f"*+{name}+*.result"))
    except OSError:
        return []


def deliver(client: Client, paths: list[Path], seconds: float) -> None:
    """Send as many as that time allows. Sending one twice is harmless."""
    deadline = time.monotonic() + seconds
    for path in paths:
        if time.monotonic() > deadline:
            return
        try:
            letter = json.loads(path.read_bytes())
            age = {"finished_ago_s": max(0.0, time.time() - letter["finished_at"])}
            send(client, letter["name"], letter["id"], letter["result"] | age, timeout=5)
        except Refused as refusal:
            if refusal.status not in _HOPELESS:
                raise
        except (OSError, ValueError):
            pass  # Another process has delivered it, or the disk has damaged it.
        with suppress(OSError):
            path.unlink()


def call_courier() -> None:
    """Leave a process behind to deliver what waits. Failing that, the next run does."""
    # It forks, so as not to be the child of a program that may wait for all its children.
    code = f"import os; os.fork() and os._exit(0); import {__name__} as it; it.courier()"
    with suppress(OSError, TypeError):  # gevent has no subprocess in a thread.
        subprocess.run(
            [local.python(), "-P", "-c", code],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def courier() -> None:
    """Ends when nothing waits, when the server refuses, or if another courier is at work."""
    folder = local.server_folder()
    os.environ["HEADWAY_STATE_DIR"] = str(folder.parents[1])
    os.chdir("/")
    deadline = time.monotonic() + COURIER_LIFE

    def work() -> list[Path]:
        return waiting() if time.monotonic() < deadline and folder.exists() else []

    with closing(Client()) as client, suppress(Refused):
        # It looks again after letting go, for a result whose own courier found the lock taken.
        while work():
            with local.open_private(folder / "courier.lock") as lock:
                if not local.try_lock(lock):
                    return
                while paths := work():
                    with suppress(Unreachable):
                        deliver(client, paths, seconds=60)
                    time.sleep(RETRY)
