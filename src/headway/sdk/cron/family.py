"""Finds and ends all the processes of a job, which may share a process group with its caller."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KILL_WAIT = 2.0


class _Process(NamedTuple):
    id: int
    parent: int
    group: int
    born: int
    """With the id, this tells it from a later process that gets the same id."""


def can_be_listed() -> bool:
    try:
        return Path("/proc/self").readlink().name == str(os.getpid())
    except OSError:
        return False


class Family:
    """The job, its descendants, its own group if it has one, and its orphans in the shared group.

    A daemon that has left both the job and its group is no member.
    """

    def __init__(self, job: int, shared_group: int, run_id: str) -> None:
        self._job, self._shared_group = job, shared_group
        self._mark = f"HEADWAY_RUN_ID={run_id}".encode()
        self._known = {(each.id, each.born) for each in filter(None, [_process(job)])}

    def end(self, grace: float) -> None:
        """Send SIGKILL, after SIGTERM and up to `grace` seconds if that is not 0."""
        if grace:
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)
            self._repeat(0, grace)
        self._repeat(signal.SIGKILL, KILL_WAIT)

    def _repeat(self, number: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._signal(number) and time.monotonic() < deadline:
            time.sleep(0.05)

    def _signal(self, number: int) -> bool:
        """Return whether any member got it."""
        reached = False
        for target in self._members() if can_be_listed() else [-self._job]:
            with suppress(OSError):
                os.kill(target, number)
                reached = True
        return reached

    def _members(self) -> list[int]:
        """Parents first, so that a script cannot go on to its next command."""
        ids = [int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()]
        everyone = sorted(filter(None, map(_process, ids)), key=lambda each: each.born)
        members = [each for each in everyone if self._belongs(each)]
        for member in members:  # It grows meanwhile.
            members += [e for e in everyone if e.parent == member.id and e not in members]
        self._known |= {(each.id, each.born) for each in members}
        return [each.id for each in members]

    def _belongs(self, process: _Process) -> bool:
        if (process.id, process.born) in self._known or process.group == self._job:
            return True
        with suppress(OSError):
            if process.group == self._shared_group:
                return self._mark in Path(f"/proc/{process.id}/environ").read_bytes().split(b"\0")
        return False


def _process(number: int) -> _Process | None:
    """None if it has ended."""
    try:
        fields = Path(f"/proc/{number}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return None
    if not fields or fields[0] == b"Z":
        return None
    return _Process(number, int(fields[1]), int(fields[2]), int(fields[19]))
