"""A plain loop of one job. Its argument is a library to patch with, or a user to become."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

if Path("watched").exists():
    from headway import job as watching
else:
    watching = nullcontext

argument = "".join(sys.argv[1:])
if argument == "gevent":
    import gevent.monkey

    gevent.monkey.patch_all()
elif argument == "eventlet":
    import eventlet

    eventlet.monkey_patch()

from tests.sdk.twins import job  # noqa: E402

if argument.isdigit():
    os.setuid(int(argument))
stops = []
signal.signal(signal.SIGTERM, lambda number, frame: stops.append(number))
with watching("q"):
    job.look()
sys.exit(sum(stops))
