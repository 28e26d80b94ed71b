"""A process that beats for a `headway.cron` block while no thread of the block's process can.

C code that holds the GIL stops every thread, and the process is alive all the same. This file is
also that process's script: it imports little until a beat is really missing, which is rare.
"""

import os
import select
import sys
import time

PATIENCE = 1.2
"""Times `beat`. A run is not killed before twice `beat`."""
BEATING, OVER = b".", b"!"


def main() -> None:
    """Standard input brings BEATING with each of the block's own beats, and OVER at its end."""
    name, run_id, block, beat_s, *sys.path[:] = sys.argv[1:]
    # Not the job's child, which a job that waits for all its children would wait for.
    if pid := os.fork():
        os.write(1, b"%d" % pid)
        os._exit(0)
    os.dup2(2, 1)
    began_at, pause = time.monotonic(), PATIENCE * float(beat_s)
    while True:
        if select.select([0], [], [], pause)[0]:
            if (news := os.read(0, 4096)) == b"" or OVER in news:
                return
            pause = PATIENCE * float(beat_s)
        elif (state := _state(int(block))) == b"Z":
            return
        elif state != b"T":  # A frozen process is to be killed, as it may never wake.
            from headway.sdk.cron.run import beat_for

            heard = beat_for(name, run_id, time.monotonic() - began_at)
            pause = float(beat_s) if heard else min(float(beat_s) / 4, 1.0)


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
