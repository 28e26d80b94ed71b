"""Dramatiq on Redis. Its own broker and worker code runs in the test, a step at a time."""

import time
from queue import PriorityQueue
from types import MappingProxyType

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries
from dramatiq.worker import ConsumerThread, WorkerThread

from tests.sources.systems.foreign import OnRedis

HOUR_MS = 3_600_000


class Stamps(dramatiq.Middleware):
    """The SDK's stamps, without its reports."""

    def before_enqueue(self, broker, message, delay):
        message.options["headway_ready_at"] = ready_at = time.time() + (delay or 0) / 1000
        message.options.setdefault("headway_first_at", ready_at)


def send(secret, fails):
    if fails:
        raise dramatiq.Retry(delay=HOUR_MS) if fails == "later" else ConnectionRefusedError(secret)


class DramatiqDriver(OnRedis):
    kind = "dramatiq"
    task = "send"
    cannot = MappingProxyType(
        {
            "test_jobs_that_pass_between_two_reads_are_counted_and_timed": (
                "an acknowledged message leaves no trace"
            ),
            "test_the_latest_dead_jobs_are_listed_with_their_errors": (
                "a dead message keeps the error of the attempt before its last, if there was one"
            ),
        }
    )

    def __init__(self, request, stamps=True, namespace="dramatiq"):
        super().__init__(request)
        middleware = [Retries(min_backoff=1, max_backoff=1), *([Stamps()] if stamps else [])]
        self.broker = RedisBroker(url=self.url, namespace=namespace, middleware=middleware)
        dramatiq.actor(send, broker=self.broker)

    def enqueue(self, queue, delay=None, fails=None, created=None, **options):
        created = int((created or time.time()) * 1000)
        message = dramatiq.Message(
            queue, "send", (self.argument, fails), {}, options, message_timestamp=created
        )
        return self.broker.enqueue(message, delay=delay and delay * 1000).message_id

    def back_off(self, queue):
        job_id = self.enqueue(queue, fails="later")
        self._to_front(queue)
        self.complete(queue)
        return job_id

    def bury(self, queue):
        job_id = self.enqueue(queue, fails="now", max_retries=1)
        self._to_front(queue)
        self.complete(queue)
        self.promote(queue)
        self._to_front(queue)
        self.complete(queue)
        return job_id

    def hold(self, queue):
        consumer = self._consumer(queue)
        time.sleep(0.001)  # Dramatiq cuts its times to whole milliseconds.
        return consumer, next(consumer.consumer)

    def complete(self, queue):
        consumer, message = self.hold(queue)
        options = {"work_queue": PriorityQueue(), "worker_timeout": 1}
        options["work_queue"].put(message)
        WorkerThread(broker=self.broker, consumers={queue: consumer}, **options).process_message(
            message
        )

    def promote(self, queue):
        """Wait for the next delayed message to fall due, and move it as a worker does."""
        consumer, message = self.hold(f"{queue}.DQ")
        consumer.handle_message(message)
        while consumer.delay_queue.qsize():
            consumer.handle_delayed_messages()

    def spoil(self, queue):
        self.broker.do_enqueue(queue, "spoilt", b"\x80 a pickle")

    def stamp_ahead(self, queue, seconds):
        self.enqueue(queue, created=time.time() + seconds)
        key = f"dramatiq:{queue}.msgs"
        [(field, message)] = self.redis.hgetall(key).items()
        self.redis.hset(key, field, message.replace(b"headway_", b"other_"))

    def _to_front(self, queue):
        key = f"{self.broker.namespace}:{queue}"
        self.redis.rpoplpush(key, key)

    def _consumer(self, queue):
        options = {"prefetch": 1, "work_queue": PriorityQueue(), "worker_timeout": 1}
        thread = ConsumerThread(broker=self.broker, queue_name=queue, **options)
        thread.consumer = self.broker.consume(queue, prefetch=1, timeout=1)
        return thread


DRIVERS = {"dramatiq": DramatiqDriver}
