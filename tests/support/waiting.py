"""Polling to a deadline: the only way that tests wait."""

import time


def until(probe, seconds=20, what="the condition", every=0.05):
    """Return the first true value of `probe()`. `what` may be a function, called on failure."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds} s: {what() if callable(what) else what}")
        time.sleep(every)
    return value


def throughout(check, seconds, every=0.1):
    """Call `check()`, which asserts, again and again for that long."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        check()
        time.sleep(every)
    check()
