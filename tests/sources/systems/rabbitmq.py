"""RabbitMQ, written by pika."""

from collections import Counter
from types import MappingProxyType

import pika

from tests.sources.drivers import Driver, Watch
from tests.support.rabbitmq import LAG_S, Gate, Vhost, shared_broker
from tests.support.waiting import until

_UNSEEN = "the management API counts messages, and shows none"


class RabbitDriver(Driver):
    kind = group = "rabbitmq"
    sees_results = False
    cannot = MappingProxyType(
        {
            "test_pending_jobs_are_counted_and_aged_by_queue": _UNSEEN,
            "test_a_future_job_is_scheduled_and_then_waits_from_its_due_time": _UNSEEN,
            "test_a_job_in_back_off_is_retrying_and_then_pending": _UNSEEN,
            "test_the_first_read_knows_when_a_job_was_last_taken": _UNSEEN,
            "test_lists_of_jobs_are_bounded_and_hold_no_arguments": _UNSEEN,
            "test_malformed_entries_and_fast_clocks_are_reported": _UNSEEN,
            "test_a_bare_url_is_enough_and_nothing_is_written": "there are no due times",
            "test_a_backlog_shows_its_flow_and_a_stall_shows_none": "there are no due times",
            "test_a_killed_server_is_unreadable_and_reading_resumes": "no connection is kept",
        }
    )

    def __init__(self, request):
        self.vhost = Vhost(shared_broker(request))
        self.server = Gate(self.vhost.broker.http_port)
        super().__init__(f"http://{self.vhost.login}@127.0.0.1:{self.server.port}")
        self.connection = pika.BlockingConnection(pika.URLParameters(self.vhost.amqp_url))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self._declared, self._counted = set(), Counter()

    def settings(self, **options):
        return super().settings(**{"vhost": self.vhost.name, "lag": LAG_S, **options})

    def watch(self, timeout=20, **options):
        self._sources.append(SettledWatch(self, self.settings(**options), timeout))
        return self._sources[-1]

    def declare(self, queue, **arguments):
        """`message_ttl=1` stands for x-message-ttl."""
        named = {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()}
        self.channel.queue_declare(queue, durable=True, arguments=named)
        self._declared.add(queue)

    def delete(self, queue):
        self.channel.queue_delete(queue)
        self._declared.remove(queue)
        self._counted = Counter({key: n for key, n in self._counted.items() if key[0] != queue})

    def enqueue(self, queue, count=1, **properties):
        if queue not in self._declared:
            self.declare(queue)
        for _ in range(count):
            self.channel.basic_publish(
                "", queue, self.argument.encode(), pika.BasicProperties(**properties)
            )
        self._counted[queue, "publish"] += count

    def hold(self, queue):
        self._counted[queue, "deliver_get"] += 1
        return until(lambda: self.channel.basic_get(queue)[0]).delivery_tag

    def complete(self, queue):
        self.channel.basic_ack(self.hold(queue))
        self._counted[queue, "ack"] += 1

    def reject(self, queue, requeue=False):
        self.channel.basic_reject(self.hold(queue), requeue)

    def settle(self):
        """Wait until the management API has caught up with all that this driver did."""

        def caught_up():
            rows = self.vhost.queues()
            return all(
                rows[queue].get("messages_ready")
                == self.channel.queue_declare(queue, passive=True).method.message_count
                for queue in self._declared
            ) and all(
                rows[queue].get("message_stats", {}).get(counter) == count
                for (queue, counter), count in self._counted.items()
            )

        until(caught_up, 30, self.vhost.queues, every=0.1)

    def close(self):
        super().close()
        self.server.kill()
        self.connection.close()
        self.vhost.close()


class SettledWatch(Watch):
    def __init__(self, driver, settings, timeout):
        super().__init__(settings, timeout)
        self._driver = driver

    def all(self, later=0, named=()):
        self._driver.settle()
        return super().all(later, named)


DRIVERS = {"rabbitmq": RabbitDriver}
