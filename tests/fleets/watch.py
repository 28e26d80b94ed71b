"""A monitor on a fleet, with limits of a few seconds and the deadline that follows from them."""

import time

from tests.support.waiting import throughout, until

POLL, WARN, CRITICAL = 0.5, 4, 8
DEADLINE = CRITICAL + 4 * POLL
QUEUE = "shop/mail"


def config_for(fleet, *, warn=WARN, critical=CRITICAL, more=""):
    limit = f'{{ warn = "{warn}s", critical = "{critical}s" }}'
    return (
        f"[sources.shop]\n{fleet.source}\n"
        f'[queues."shop/*"]\nwait = {limit}\nrun = {limit}\nmax_attempts = 3\n{more}\n'
    )


class Watch:
    def __init__(self, fleet, serve, **options):
        self.fleet = fleet
        config = config_for(fleet, **options)
        self.monitor = serve(config, server=f'poll = "{POLL}s"', port=fleet.port)
        self.seen = []
        """Each verdict that a test has looked at."""

    def queue(self, queue_id=QUEUE):
        if queue := self.monitor.queue(queue_id):
            self.seen.append(queue)
        return queue

    def until(self, condition, seconds=30, queue_id=QUEUE):
        def probe():
            self.fleet.recover() if self.recovering else None
            queue = self.queue(queue_id)
            return queue if queue and condition(queue) else None

        return until(probe, seconds, lambda: self.seen[-1:], every=0.2)

    recovering = False

    def warm_up(self, per_second=3, **options):
        """Start healthy traffic, and wait until Headway has seen some of it succeed."""
        if self.fleet.sdk:
            self.fleet.traffic(per_second, **options)
        else:
            # A bare broker shows only the jobs that have to wait. On a busy machine a worker that
            # forks would not clear these beside the full traffic.
            self.fleet.enqueue(12, **options)
            self.fleet.traffic(1, **options)
        began = time.monotonic()
        self.until(
            lambda q: (
                q["cause"] == "flowing"
                and q["pending"]["count"] < 3
                and time.monotonic() > began + 2
            )
        )
        if self.fleet.sdk:
            self.until(lambda q: q["completions_per_min"] and q["status"] == "ok")
        else:
            self.fleet.traffic(per_second, **options)
        self.seen.clear()

    def names(self, *causes, queue_id=QUEUE, seconds=DEADLINE):
        """The fault has just been caused. Returns the verdict and its leading finding."""
        queue = self.until(
            lambda q: q["cause"] in causes and q["status"] != "ok", seconds, queue_id
        )
        return queue, queue["findings"][0]

    def stays_silent(self, seconds=0, *, until=None):
        def check(queue):
            assert queue is None or queue["status"] == "ok", queue
            return until is None or until(queue)

        self.until(check, 90) if until else None
        throughout(lambda: check(self.queue()), seconds, every=0.2)
