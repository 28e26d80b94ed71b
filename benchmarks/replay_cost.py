"""The CPU of calibrating a week of 50 queues, against that of collecting it.

Collecting is a real `headway serve` on 50 RQ queues, measured over some polls and scaled to a
week. The queues are idle and Redis's own CPU is not counted, so that figure is a low one.
"""

import resource
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import redis

from benchmarks._gauges import cpu_seconds
from headway.store.database import Store
from headway.store.queues.history import History
from tests.calibration import week
from tests.calibration.week import DAY, Days, fault
from tests.support import servers
from tests.support.history import add_polls
from tests.support.monitor import Monitor
from tests.support.processes import HEADWAY

QUEUES = 50
POLL_S = 5
POLLS = 100


def collecting(folder):
    """Seconds of CPU for one poll of all the queues. Polls are hurried, to leave idling out."""
    with servers.Redis() as broker, closing(redis.Redis.from_url(broker.url)) as client:
        client.sadd("rq:queues", *(f"rq:queue:q{number}" for number in range(QUEUES)))
        source = f'[sources.shop]\nkind = "rq"\nurl = "{broker.url}"'
        monitor = Monitor(folder, source, server='poll = "200ms"').start()
        try:
            with closing(Store(monitor.store)) as store:
                marks = [_once_polled(store, monitor, polls) for polls in (30, 30 + POLLS)]
        finally:
            monitor.kill()
    (cpu, polls), (later_cpu, later_polls) = marks
    return (later_cpu - cpu) / (later_polls - polls)


def _once_polled(store, monitor, wanted):
    while True:
        polls = len(History(store).points("shop/q0", 0, time.time(), 0))
        if polls >= wanted:
            return cpu_seconds(monitor.process.popen.pid), polls
        time.sleep(0.5)


def calibrating(folder):
    """Seconds of CPU for the whole command. Each queue has a copy of one simulated week."""
    week.MIDNIGHT = time.time() - 7 * DAY
    faults = [fault("stall", 1, 15, 25), fault("dependency", 5, 10, 20)]
    with closing(Store(f"sqlite:///{folder}/headway.db")) as store:
        Days(7, faults, poll=POLL_S, view="broker+sdk").record(store)
        recorded = History(store).read("shop/mail", 0, time.time())
        history, ids = History(store), [f"shop/q{number}" for number in range(1, QUEUES)]
        add_polls(history, (dict.fromkeys(ids, each) for each in recorded))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    text = subprocess.check_output([*HEADWAY, "calibrate"], cwd=folder, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert text.count("Suggested limits") == QUEUES
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    with tempfile.TemporaryDirectory() as folder:
        poll = collecting(Path(folder))
        replay = calibrating(Path(folder))
    collect = poll * 7 * DAY / POLL_S
    print(f"Collecting a week of {QUEUES} queues: {collect:,.0f} s of CPU")
    print(f"One poll of them: {poll * 1000:.1f} ms of CPU")
    print(f"Calibrating it, with two replays: {replay:.1f} s of CPU")
    print(f"Ratio: 1/{collect / replay:.0f}")


if __name__ == "__main__":
    main()
