"""What a poll of BullMQ, Bull, Sidekiq and Redis Streams costs at 1,000 and 1,000,000 pending."""

from types import SimpleNamespace

from benchmarks.poll_cost import BATCH, measure
from tests.sources.systems.bull import BullDriver
from tests.sources.systems.sidekiq import SidekiqDriver
from tests.sources.systems.streams import StreamsDriver


def batches(count):
    """The numbers of the copies that follow the first job."""
    return (range(start, min(count, start + BATCH)) for start in range(1, count, BATCH))


class Bull(BullDriver):
    priorities = ()

    def fill(self, queue, count):
        """The library writes one job, and the rest are copies under other ids."""
        base, first = f"bull:{queue}", self.enqueue(queue, priority=min(self.priorities, default=0))
        for numbers in batches(count):
            with self.redis.pipeline(transaction=False) as pipeline:
                for number in numbers:
                    pipeline.copy(f"{base}:{first}", f"{base}:c{number}")
                pipeline.lpush(f"{base}:wait", *(f"c{number}" for number in numbers))
                if self.priorities:
                    ranks = {f"c{n}": self.priorities[2 * n // count] for n in numbers}
                    pipeline.zadd(f"{base}:priority", ranks)
                pipeline.execute()


class N8n(Bull):
    priorities = (50, 100)


class BullMq(Bull):
    kind = "bullmq"


class Sidekiq(SidekiqDriver):
    def fill(self, queue, count):
        jid = self.enqueue(queue).encode()
        job = self.redis.lindex(f"queue:{queue}", 0)
        for numbers in batches(count):
            self.redis.lpush(f"queue:{queue}", *(job.replace(jid, b"%024x" % n) for n in numbers))


class Streams(StreamsDriver):
    def fill(self, queue, count):
        self.enqueue(queue)
        for numbers in batches(count):
            self.enqueue(queue, count=len(numbers))


def on_server(driver_type):
    """These drivers ask pytest for their server."""
    return lambda server: driver_type(SimpleNamespace(getfixturevalue=lambda _: server))


def main():
    drivers = {"BullMQ": BullMq, "Bull": Bull, "Bull, two priorities": N8n}
    for name, driver_type in (drivers | {"Sidekiq": Sidekiq, "Streams": Streams}).items():
        small, large = measure(on_server(driver_type), (1, 1000), (1, 1_000_000))
        print(
            f"{name}: {small:.2f} ms at 1,000 pending, {large:.2f} ms at 1,000,000, "
            f"ratio {large / small:.2f}"
        )


if __name__ == "__main__":
    main()
