"""What a running process has used, as Linux tells it."""

import os
import time
from pathlib import Path


def cpu_seconds(pid):
    """Of all its threads, also those that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def memory_mib(pid):
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


def written_bytes(pid):
    """What it has caused to be written to the disk."""
    return int(Path(f"/proc/{pid}/io").read_text().split("\nwrite_bytes: ")[1].split()[0])
