"""A process that beats for a `headway.cron` block while no thread of the block's process can.

C code that holds the GIL stops every thread, and the process is alive all the same. This file is
also that process's script: it imports little until a beat is really missing, which is rare.
If the block's process is killed, this one reports it at once.
"""

import os
import select
import sys
import time

PATIENCE = 1.2
"""Times `beat`. A run is not killed before twice `beat`."""
ENDING = 0.5
"""The longest time from the closing of a dying process's descriptors to its end."""
BEATING, OVER = b".", b"!"


def main() -> None:
    """Standard input brings BEATING with each of the block's own beats, and OVER at its end."""
    description, block, beat_s, output, *sys.path[:] = sys.argv[1:]
    # Not the job's child, which a job that waits for all its children would wait for.
    if pid := os.fork():
        os.write(1, b"%d" % pid)
        os._exit(0)
    os.dup2(2, 1)
    if _dies(int(block), description, float(beat_s)):
        from headway.sdk.cron.run import Run
        from headway.sdk.cron.tail import as_text, read_left

        reason = "its process ended inside the block, as by a signal or the out-of-memory killer"
        left = as_text([read_left(int(output), None)])
        Run.described(description).finish("killed", reason=reason, output=left)


def _dies(block: int, description: str, beat_s: float) -> bool:
    """Stand in until the block is over, and return whether its process ended first."""
    pause = PATIENCE * beat_s
    while True:
        if select.select([0], [], [], pause)[0]:
            if OVER in (news := os.read(0, 4096)):
                return False
            if not news:
                return _is_ending(block)
            pause = PATIENCE * beat_s
        elif (state := _state(block)) == b"Z":
            if not select.select([0], [], [], 0)[0]:  # A child of C code still has the pipe.
                return True
        elif state != b"T":  # A frozen process is to be killed, as it may never wake.
            from headway.sdk.cron.run import Run, beat_for

            pause = beat_s if beat_for(Run.described(description)) else min(beat_s / 4, 1.0)


def _is_ending(process: int) -> bool:
    """It has closed the pipe, which a live program also does if it closes all its descriptors."""
    deadline = time.monotonic() + ENDING
    while _state(process) != b"Z":
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _state(process: int) -> bytes:
    """As `ps` gives it: T if it is stopped, and Z if it has ended."""
    try:
        os.kill(process, 0)
        with open(f"/proc/{process}/stat", "rb") as file:  # noqa: PTH123
            return file.read().rpartition(b") ")[2][:1]
    except ProcessLookupError:
        return b"Z"
    except OSError:
        return b"?"


if __name__ == "__main__":
    main()
