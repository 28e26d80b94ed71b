"""Child processes that are sure to end with their test."""

import atexit
import itertools
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADWAY = [sys.executable, "-m", "headway"]


@cache
def _own_block():
    """A block of ports that no other test process uses: its first stays bound as the claim."""
    claim = socket.socket()
    atexit.register(claim.close)
    for first in range(10000, 32000, 400):
        with suppress(OSError):
            claim.bind(("127.0.0.1", first))
            return itertools.cycle(range(first + 1, first + 400))
    raise RuntimeError("no block of ports is free")


def free_port():
    """A free loopback port below the ephemeral range.

    The kernel may give an ephemeral port to a client while its server is down for a restart.
    """
    while True:
        port = next(_own_block())
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def environment(**extra):
    """Our environment without Headway's own variables, so that no test reaches a real server."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("HEADWAY_")}
    # Or every child, and every work horse of RQ, would compile Headway anew.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return {**inherited, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in extra.items()}}


def run_headway(*args, cwd=None, env=None, timeout=60, **options):
    return subprocess.run(
        [*HEADWAY, *map(str, args)],
        cwd=cwd,
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


class Process:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, log, env=None, **options):
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                env=environment(**(env or {})),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        self.pid = self.popen.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        """The ids of its live descendants, some of which may have left its group."""
        found, left = [], [self.pid]
        while left:
            # A process, or one of its threads, may end at any moment.
            with suppress(OSError):
                for thread in Path(f"/proc/{left.pop()}/task").iterdir():
                    with suppress(OSError):
                        children = [int(pid) for pid in (thread / "children").read_text().split()]
                        found += children
                        left += children
        return found

    def signal_all(self, number):
        if self.popen.poll() is None:
            for pid in [self.pid, *self.family()]:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def stop(self, number=signal.SIGTERM, seconds=30):
        """Signal the main process alone, as a service manager would, and return its status."""
        self.popen.send_signal(number)
        return self.popen.wait(seconds)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
