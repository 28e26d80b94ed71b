import os
import signal

import rq


def work():
    assert rq.get_current_job().meta["mine"] == 1


def fail():
    raise KeyError("a secret")


def die():
    os.kill(os.getpid(), signal.SIGKILL)
