"""Two lanes in one run, so that no test that computes is beside one that has a deadline to meet.

Each process of pytest-xdist holds a shared lock until it is done with the first lane. It starts on
the second when nobody holds that lock.
"""

import fcntl
from pathlib import Path

import pytest

CPU_BOUND_FOLDERS = {"browser", "calibration", "engine", "limits", "model", "store", "yardstick"}
_LOCK, _HAS_DEADLINES = pytest.StashKey(), pytest.StashKey()


def _waits(item):
    computes = item.path.parent.name in CPU_BOUND_FOLDERS or item.get_closest_marker("cpu_bound")
    return bool(item.get_closest_marker("slow")) and not computes


def _group(item):
    mark = item.get_closest_marker("xdist_group")
    return mark and mark.args[0]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config, items):
    yield
    # A group is handed to one process as a whole, so it has one lane and starts early in it.
    waiting_groups = {_group(item) for item in items if _waits(item)} - {None}
    for item in items:
        item.stash[_HAS_DEADLINES] = _waits(item) or _group(item) in waiting_groups
    items.sort(key=lambda item: (item.stash[_HAS_DEADLINES], not _group(item)))
    # No test starts until every process has collected, and so has taken the lock.
    if hasattr(config, "workerinput"):
        lock = config.stash[_LOCK] = Path(config.option.basetemp).with_name("lane.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_SH)


# Outermost, so that the wait does not count towards the test's timeout.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    if item.stash[_HAS_DEADLINES]:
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
