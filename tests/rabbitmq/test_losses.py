"""The ways in which a real broker loses messages, and its alarms."""

import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, closing

import pika

from headway.sources.rabbitmq.settings import RabbitSettings
from tests.sources.drivers import Watch
from tests.support import old_versions
from tests.support.newest import NEWEST
from tests.support.processes import environment
from tests.support.rabbitmq import LAG_S, ON_RABBITMQ, RabbitMQ, Vhost
from tests.support.servers import program
from tests.support.waiting import throughout, until

pytestmark = ON_RABBITMQ


def watch_of(vhost, **options):
    return Watch(RabbitSettings(kind="rabbitmq", url=vhost.url, lag=LAG_S, **options))


def test_each_way_to_lose_a_message_is_counted_and_named(rabbit):
    channel, to = rabbit.channel, {"dead_letter_exchange": ""}
    queues = {
        "ttl": ({"message_ttl": 1}, {"expired": 6}),
        "own-expiration": ({}, {"deleted": 6}),
        "cap": ({"max_length": 2}, {"length_cap": 4}),
        "rejected": ({}, {"rejected": 6}),
        "delivery-limit": ({"queue_type": "quorum", "delivery_limit": 1}, {"rejected": 6}),
        "no-such-exchange": ({"dead_letter_exchange": "missing"}, {"rejected": 6}),
        "purged": ({}, {"deleted": 6}),
        "deleted": ({}, {"deleted": 6}),
        "waitlist-emails": (to | {"dead_letter_routing_key": "graves"}, {}),
        "acknowledged": ({"message_ttl": 600_000, "max_length": 100}, {}),
    }
    rabbit.declare("graves")
    for name, (arguments, _) in queues.items():
        rabbit.declare(name, **arguments)
    watch, lost = watch_of(rabbit.vhost), defaultdict(Counter)

    def read():
        found = watch.all()
        for name, queue in found.items():
            for drop in queue.drops:
                lost[name][drop.reason] += drop.count
        return found

    until(lambda: [queue.pending.count for queue in read().values()] == [0] * len(queues))
    for name in queues:
        rabbit.enqueue(name, 6, **({"expiration": "1"} if name == "own-expiration" else {}))
    until(lambda: read()["deleted"].pending.count == 6)
    channel.queue_purge("purged")
    rabbit.delete("deleted")
    for _ in range(6):
        rabbit.complete("acknowledged")
        for name in ("rejected", "no-such-exchange", "waitlist-emails"):
            rabbit.reject(name)
        for _ in range(2):
            rabbit.reject("delivery-limit", requeue=True)
    expected = {name: counts for name, (_, counts) in queues.items() if counts}
    until(lambda: read() and lost == expected, 60, lambda: lost, 0.2)
    throughout(read, LAG_S, 0.2)
    assert (lost, watch("waitlist-emails").dead.count) == (expected, 6)
    assert "routed to no queue" in watch("cap").notes[0]


def test_a_held_message_nears_the_timeout_and_an_alarm_is_trouble(rabbit):
    rabbit.declare("mail", consumer_timeout=600_000)
    rabbit.enqueue("mail")
    rabbit.channel.basic_consume("mail", lambda *_: None)
    watch, broker = watch_of(rabbit.vhost), rabbit.vhost.broker
    until(lambda: watch.all().get("mail") and watch().running.oldest_s)
    assert (watch().hazards, watch.reading.troubles) == ((), ())
    [hazard] = watch(later=500).hazards
    assert (hazard.timeout_s, hazard.held_s >= 500 - LAG_S) == (600, True)

    def evaluate(call):
        ctl = program("rabbitmqctl" if NEWEST else "/usr/lib/rabbitmq/bin/rabbitmqctl")
        env = environment(**broker._environment())
        subprocess.run([ctl, "eval", call], env=env, check=True, capture_output=True)

    limits = "vm_memory_monitor:set_vm_memory_high_watermark({}), {}."
    disk = "rabbit_disk_monitor:set_disk_free_limit({})"
    evaluate(limits.format("0.000001", disk.format(10**16)))
    try:
        until(lambda: watch() and len(watch.reading.troubles) == 2, 60)
        found = [(each.kind, each.is_acute) for each in watch.reading.troubles]
        assert found == [("memory", True), ("disk", True)]
    finally:
        evaluate(limits.format("0.4", disk.format(10**6)))
    until(lambda: watch() and not watch.reading.troubles, 60)


class WithoutMetrics(RabbitMQ):
    def prepare(self):
        super().prepare()
        with (self.folder / "rabbitmq.conf").open("a") as settings:
            settings.write("management_agent.disable_metrics_collector = true\n")


AMQP_1_CONSUMER = """
import sys, time
from proton.utils import BlockingConnection

url, vhost = sys.argv[1:]
connection = BlockingConnection(url, virtual_host=f"vhost:{vhost}", allow_insecure_mechs=True)
receiver = connection.create_receiver("/queues/mail", credit=5)
while receiver.receive(600):
    time.sleep(0.05)
    receiver.accept()
"""

# One needs a broker of its own, which is slow to start, and the other RabbitMQ 4.
if NEWEST:

    def test_with_the_metrics_collector_off_a_backlog_ages():
        with ExitStack() as stack:
            vhost = Vhost(stack.enter_context(WithoutMetrics()))
            connection = pika.BlockingConnection(pika.URLParameters(vhost.amqp_url))
            channel = stack.enter_context(closing(connection)).channel()
            channel.confirm_delivery()
            definition = {"dead-letter-exchange": "", "dead-letter-routing-key": "graves"}
            policy = {"pattern": "^classic$", "definition": definition}
            vhost.broker.api("PUT", f"policies/{vhost.name}/dlx", policy)
            for name, kind in (("classic", "classic"), ("quorum", "quorum"), ("graves", "classic")):
                channel.queue_declare(name, durable=True, arguments={"x-queue-type": kind})
                channel.basic_publish("", name, b"job")
            watch = watch_of(vhost)
            until(lambda: [queue.pending.count for queue in watch.all().values()] == [1, 1])
            queues = watch.all(later=600)
            assert all(queue.pending.oldest_s > 590 for queue in queues.values())
            assert queues["classic"].dead.count == 1

    def test_a_consumer_over_amqp_1_is_not_hung_and_drops_nothing(rabbit, spawn):
        rabbit.enqueue("mail", 400)
        pins = ("python-qpid-proton==0.40.0", "cffi==2.0.0", "pycparser==2.23")
        url, env = rabbit.vhost.amqp_url.rpartition("/")[0], old_versions.environment_with(pins)
        watch = watch_of(rabbit.vhost)
        until(lambda: watch.all().get("mail") and watch().pending.count == 400)
        consumer = spawn(sys.executable, "-c", AMQP_1_CONSUMER, url, rabbit.vhost.name, env=env)
        until(lambda: watch().unacked, 60, consumer.output)

        def is_only_unknown():
            mail = watch()
            assert (mail.drops, mail.completions, mail.running.oldest_s or 0) == ((), None, 0)

        throughout(is_only_unknown, 5 * LAG_S, 0.3)
        assert watch().pending.count < 400
