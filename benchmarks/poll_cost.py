"""What a poll of Redis costs at 1,000 and at 1,000,000 pending jobs, and with 200 queues."""

import statistics
import time
from contextlib import ExitStack, closing

import rq

from tests.sources.drivers import CeleryDriver, RedisDriver
from tests.support import servers

POLLS = 60
BATCH = 5000


class Celery(CeleryDriver):
    def fill(self, queue, count):
        """Celery writes one message, and the rest are copies with tags of their own."""
        self.enqueue(queue)
        message = self.redis.rpop(queue)
        for start in range(0, count, BATCH):
            numbers = range(start, min(count, start + BATCH))
            tag = b'"delivery_tag": "'
            self.redis.lpush(queue, *(message.replace(tag, tag + b"%d" % n) for n in numbers))


class Rq(RedisDriver):
    kind = "rq"

    def fill(self, queue, count):
        """RQ writes one job, and the rest are copies under other ids."""
        job = rq.Queue(queue, connection=self.redis).enqueue("time.time")
        for start in range(1, count, BATCH):
            ids = [f"{queue}-{n}" for n in range(start, min(count, start + BATCH))]
            with self.redis.pipeline(transaction=False) as pipeline:
                for job_id in ids:
                    pipeline.copy(job.key, f"rq:job:{job_id}")
                pipeline.rpush(f"rq:queue:{queue}", *ids).execute()


def measure(driver_type, *loads):
    """The median milliseconds of a poll for each (queues, jobs in each). The loads take turns."""
    with ExitStack() as stack:
        watches = []
        for queues, jobs in loads:
            driver = stack.enter_context(closing(driver_type(stack.enter_context(servers.Redis()))))
            names = [f"queue{number}" for number in range(queues)]
            for name in names if jobs else ():
                driver.fill(name, jobs)
            watches.append(driver.watch(queues=tuple(names)))
            assert sum(q.pending.count for q in watches[-1].all().values()) == queues * jobs
        times = [[] for _ in watches]
        for _ in range(POLLS):
            for watch, taken in zip(watches, times, strict=True):
                began = time.perf_counter()
                watch.all()
                taken.append(time.perf_counter() - began)
        return [statistics.median(taken) * 1000 for taken in times]


def main():
    for name, driver_type in (("Celery", Celery), ("RQ", Rq)):
        small, large = measure(driver_type, (1, 1000), (1, 1_000_000))
        print(
            f"{name}: {small:.2f} ms at 1,000 pending, {large:.2f} ms at 1,000,000, "
            f"ratio {large / small:.2f}"
        )
        idle, backlogged = measure(driver_type, (200, 0), (200, 100))
        print(f"{name}, 200 queues: {idle:.1f} ms when empty, {backlogged:.1f} ms with 100 in each")


if __name__ == "__main__":
    main()
