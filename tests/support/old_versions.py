"""Old releases of the libraries that we support, installed beside the pinned ones."""

import fcntl
import os
import shutil
import subprocess
import sys

from tests.support.processes import ROOT

RQ_1 = ("rq==1.16.2",)
REDIS_5 = ("redis==5.0.0",)
CELERY_5_3 = ("celery==5.3.6", "kombu==5.3.7")
DRAMATIQ_1 = ("dramatiq==1.17.1",)


def install(pins):
    """The folder that holds these releases. Only they are in it, so pin all that must be old."""
    cache = ROOT / ".venv-old"
    cache.mkdir(exist_ok=True)
    folder = cache / "+".join(pins).replace("==", "-")
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = cache / "partial"
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", partial]
            shutil.rmtree(partial, ignore_errors=True)
            done = subprocess.run([*pip, *pins], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            partial.rename(folder)
    return folder


def environment_with(pins):
    """Variables under which a child process imports those releases."""
    return {"PYTHONPATH": os.pathsep.join([str(install(pins)), str(ROOT)])}
