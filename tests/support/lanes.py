"""Two lanes in one run, so that no test that computes is beside one that has a deadline to meet.

Each process of pytest-xdist holds a shared lock until it is done with the first lane. It starts on
the second when nobody holds that lock.
"""

import fcntl
from pathlib import Path

import pytest

CPU_BOUND_FOLDERS = {"browser", "calibration", "engine", "limits", "model", "store", "yardstick"}
_LOCK = pytest.StashKey()


def has_deadlines(item):
    computes = item.path.parent.name in CPU_BOUND_FOLDERS or item.get_closest_marker("cpu_bound")
    return bool(item.get_closest_marker("slow")) and not computes


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config, items):
    yield
    # A group stays in one process, so it must not be the last to start.
    items.sort(key=lambda item: (has_deadlines(item), not item.get_closest_marker("xdist_group")))
    # No test starts until every process has collected, and so has taken the lock.
    if hasattr(config, "workerinput"):
        lock = config.stash[_LOCK] = Path(config.option.basetemp).with_name("lane.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_SH)


# Outermost, so that the wait does not count towards the test's timeout.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    if has_deadlines(item):
        _leave_first_lane(item.config, wait=True)
    return (yield)


def pytest_sessionfinish(session):
    _leave_first_lane(session.config, wait=False)


def _leave_first_lane(config, *, wait):
    lock = config.stash.get(_LOCK, None)
    if lock and not lock.closed:
        with lock:
            fcntl.flock(lock, fcntl.LOCK_UN)
            if wait:
                fcntl.flock(lock, fcntl.LOCK_EX)
                # A forked child may still have the file open, and closing would not unlock it.
                fcntl.flock(lock, fcntl.LOCK_UN)
