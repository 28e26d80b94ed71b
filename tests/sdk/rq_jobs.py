"""The jobs that the RQ tests run."""

import os
import signal
import time
import urllib.request
from pathlib import Path

import rq

import headway


def send(*_):
    with headway.dependency("mail-api"):
        headway.done()


def broken(secret):
    headway.ref("broken")
    raise KeyError(secret)


def flaky(mark):
    headway.ref("flaky")
    if not Path(mark).exists():
        Path(mark).touch()
        raise ValueError


def asks_again():
    return rq.Retry(max=1)


def killer():
    headway.ref("killer")
    os.kill(os.getpid(), signal.SIGKILL)


def stuck():
    with headway.dependency("ledger"):
        time.sleep(60)


def fetch(url):
    urllib.request.urlopen(url)


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.05)
