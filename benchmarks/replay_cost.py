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
import sqlalchemy as sa

from benchmarks._gauges import cpu_seconds
from headway.store.database import Store
from headway.store.queues.tables import queues, samples
from tests.calibration import week
from tests.calibration.week import DAY, Days, fault
from tests.support import servers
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
        with store.read() as db:
            polls = db.scalar(sa.select(sa.func.count()).where(samples.c.step == 0)) / QUEUES
        if polls >= wanted:
            return cpu_seconds(monitor.process.popen.pid), polls
        time.sleep(0.5)


def calibrating(folder):
    """Seconds of CPU for the whole command. Each queue has a copy of one simulated week."""
    week.MIDNIGHT = time.time() - 7 * DAY
    faults = [fault("stall", 1, 15, 25), fault("dependency", 5, 10, 20)]
    with closing(Store(f"sqlite:///{folder}/headway.db")) as store:
        Days(7, faults, poll=POLL_S, view="broker+sdk").record(store)
        with store.write() as db:
            rows = db.execute(samples.select()).mappings().all()
            for key in range(2, QUEUES + 1):
                db.execute(queues.insert(), {"key": key, "id": f"shop/q{key}"})
                db.execute(samples.insert(), [{**row, "queue": key} for row in rows])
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
    print(f"Ratio: 1/{collect / replay:.0f} (the target is 1/20 or less)")


if __name__ == "__main__":
    main()
