"""What a poll of Dramatiq on Redis, and of RabbitMQ, costs at 1,000 and at 1,000,000 jobs."""

import statistics
import time
from contextlib import ExitStack, closing

import pika
from dramatiq import Message
from dramatiq.brokers.redis import RedisBroker

from benchmarks.poll_cost import BATCH, POLLS, measure
from headway.sources.rabbitmq.settings import RabbitSettings
from tests.sources.drivers import RedisDriver, Watch
from tests.support.rabbitmq import RabbitMQ, Vhost
from tests.support.waiting import until

SIZES = (1000, 1_000_000)


class Dramatiq(RedisDriver):
    kind = "dramatiq"

    def fill(self, queue, count):
        """Dramatiq writes one message, and the rest are copies under other ids."""
        message = RedisBroker(url=self.url).enqueue(Message(queue, "send", (), {}, {})).encode()
        for start in range(1, count, BATCH):
            ids = [f"{n:036}" for n in range(start, min(count, start + BATCH))]
            self.redis.hset(f"dramatiq:{queue}.msgs", mapping=dict.fromkeys(ids, message))
            self.redis.rpush(f"dramatiq:{queue}", *ids)


def filled(vhost, count):
    with pika.BlockingConnection(pika.URLParameters(vhost.amqp_url)) as connection:
        channel = connection.channel()
        channel.queue_declare("mail", durable=True)
        for _ in range(count):
            channel.basic_publish("", "mail", b"{}")
    watch = Watch(RabbitSettings(kind="rabbitmq", url=vhost.url))
    until(lambda: watch().pending.count == count, 600)
    return watch


def measure_rabbitmq():
    with ExitStack() as stack:
        broker = stack.enter_context(RabbitMQ())
        watches = [filled(stack.enter_context(closing(Vhost(broker))), size) for size in SIZES]
        times = [[] for _ in watches]
        for _ in range(POLLS):
            for watch, taken in zip(watches, times, strict=True):
                began = time.perf_counter()
                watch.all()
                taken.append(time.perf_counter() - began)
        return [statistics.median(taken) * 1000 for taken in times]


def main():
    for name, run in (
        ("Dramatiq", lambda: measure(Dramatiq, *((1, size) for size in SIZES))),
        ("RabbitMQ", measure_rabbitmq),
    ):
        small, large = run()
        print(
            f"{name}: {small:.2f} ms at 1,000 pending, {large:.2f} ms at 1,000,000, "
            f"ratio {large / small:.2f}"
        )


if __name__ == "__main__":
    main()
