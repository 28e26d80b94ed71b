"""The one job that every fleet runs. A test steers it through files in $FLEET_FOLDER."""

import os
import signal
import time
import urllib.request
from contextlib import nullcontext
from pathlib import Path

import headway

SECRET = "argument-that-must-stay-home"
JOB_S = 0.1
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_on(switch):
    return (Path(os.environ["FLEET_FOLDER"]) / switch).exists()


@headway.canary_check("mail-api", timeout=1)
def check_mail_api():
    _direct.open(os.environ["FLEET_MAIL_API"], data=b"", timeout=120).close()


def perform(kind, secret=SECRET):
    if os.environ.get("FLEET_BROKEN"):
        raise ImportError("this worker has last week's code")
    if kind == "fails" and is_on("mended"):
        (Path(os.environ["FLEET_FOLDER"]) / "fails-passed").touch()
        return
    if kind == "fails" or is_on("bad-deploy"):
        raise ValueError(f"cannot handle {secret}")
    if kind == "kills":
        os.kill(os.getpid(), signal.SIGKILL)
    while is_on("deadlock") or (kind == "long" and not is_on("let-go")):
        time.sleep(0.05)
    with nullcontext() if is_on("no-block") else headway.dependency("mail-api"):
        _direct.open(os.environ["FLEET_MAIL_API"], data=b"", timeout=120).close()
    time.sleep(JOB_S)
    if not is_on("no-result"):
        headway.done()
