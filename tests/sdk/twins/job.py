"""A job that writes down all that it can see of its process. Files in its folder steer it."""

import json
import locale
import logging
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

WATCHED = Path("watched").exists()
BROKER = Path("broker").read_text()


def look(**more):
    print("the job has begun", flush=True)
    _wait_for("look")
    seen = {
        **more,
        "environment": dict(os.environ),
        "user": os.geteuid(),
        "locale": [locale.setlocale(locale.LC_ALL), sys.getfilesystemencoding()],
        "temporary folder": tempfile.tempdir,
        "limits": [resource.getrlimit(resource.RLIMIT_NOFILE), _status("Umask")],
        "log handlers": [type(each).__name__ for each in logging.root.handlers],
        "threads": sorted(type(each).__name__ for each in threading.enumerate()),
        "signals": _signals(),
        "a program's environment": sorted(_output("env").splitlines()),
        "a program's signals": _output("grep", "^Sig[BIP]", "/proc/self/status"),
        "a program's descriptors": len(_output("ls", "/proc/self/fd").split()),
        "a fork's descriptors": _descriptors_of_a_fork(),
        "files": sorted(set(os.listdir()) - {"watched"}),  # noqa: PTH208
    }
    Path("seeing").write_text(json.dumps(seen))
    Path("seeing").rename("seen")
    _wait_for("finish")
    print("the job has ended", flush=True)


def _wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)


def _output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, close_fds=False).stdout


def _status(field):
    lines = Path("/proc/thread-self/status").read_text().splitlines()
    return next(line for line in lines if line.startswith(field))


def _signals():
    handlers = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
    wakeup = None
    with suppress(ValueError):  # Only the main thread may ask.
        signal.set_wakeup_fd(descriptor := signal.set_wakeup_fd(-1))
        wakeup = descriptor >= 0
    return {
        "blocked": _status("SigBlk"),
        "ignored": _status("SigIgn"),
        "handlers": {key: getattr(each, "__name__", str(each)) for key, each in handlers.items()},
        "has a wakeup descriptor": wakeup,
    }


def _descriptors_of_a_fork():
    """Files by name, and sockets by their peer. A broker's come and go, and are left out."""
    if pid := os.fork():
        os.waitpid(pid, 0)
        return Path("forked").read_text().splitlines()
    try:
        peers = {}
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            fields = line.split()
            peers[f"socket:[{fields[9]}]"] = f"port {int(fields[2].partition(':')[2], 16)}"
        found = set()
        for link in list(Path("/proc/self/fd").iterdir())[3:]:
            with suppress(OSError):
                target = str(link.readlink())
                found.add(peers.get(target) or target.partition(":")[0])
        found.discard(f"port {BROKER.rpartition(':')[2].partition('/')[0]}")
        Path("forked").write_text("\n".join(sorted(n for n in found if "/dev/shm" not in n)))
    finally:
        os._exit(0)
