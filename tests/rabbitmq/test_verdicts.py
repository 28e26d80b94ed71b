"""Plain AMQP consumers, each with another fault, watched by one real monitor."""

import threading
import time
from contextlib import ExitStack

import pika

from tests.support.rabbitmq import LAG_S, ON_RABBITMQ
from tests.support.waiting import until

pytestmark = ON_RABBITMQ


def consume(stack, url, queue, handle, prefetch=1):
    stop = threading.Event()

    def run():
        with pika.BlockingConnection(pika.URLParameters(url)) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=prefetch)
            channel.basic_consume(queue, lambda _, got, *__: handle(channel, got.delivery_tag))
            while not stop.is_set():
                connection.process_data_events(0.1)

    thread = threading.Thread(target=run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)


def slowly(answer):
    return lambda channel, tag: (time.sleep(0.05), answer(channel, tag))


def test_each_fault_is_told_from_the_others_and_from_a_burst(rabbit, serve):
    consumers = {
        "burst": (slowly(lambda channel, tag: channel.basic_ack(tag)), 1),
        "stopped": (lambda *_: None, 1),
        "hoarding": (lambda *_: None, 0),
        "rejecting": (slowly(lambda channel, tag: channel.basic_reject(tag, False)), 1),
        "looping": (slowly(lambda channel, tag: channel.basic_reject(tag, True)), 1),
    }
    expected = {
        "burst": "draining",
        "stopped": "stalled",
        "hoarding": "hung",
        "rejecting": "failing",
        "looping": "poison",
        "deserted": "no_consumer",
    }
    rabbit.declare("graves")
    rabbit.declare("rejecting", dead_letter_exchange="", dead_letter_routing_key="graves")
    for name in expected.keys() - {"rejecting"}:
        rabbit.declare(name)
    limit = '{ warn = "3s", critical = "10m" }'
    config = f'[sources.mq]\nkind = "rabbitmq"\nurl = "{rabbit.url}"\nlag = "{LAG_S}s"\n'
    monitor = serve(f'{config}[queues."*"]\nwait = {limit}\nrun = {limit}', server='poll = "0.5s"')
    until(lambda: (monitor.queue("mq/rejecting") or {}).get("dead", {}).get("count") == 0)
    queues = {}

    def all_named():
        queues.update({q["id"].removeprefix("mq/"): q for q in monitor.status()["queues"]})
        assert queues["burst"]["status"] == "ok", queues["burst"]
        return all(queues[name]["cause"] == cause for name, cause in expected.items())

    with ExitStack() as stack:
        for name, (handle, prefetch) in consumers.items():
            consume(stack, rabbit.vhost.amqp_url, name, handle, prefetch)
        for name in expected:
            rabbit.enqueue(name, {"burst": 1000, "rejecting": 1000, "looping": 1}.get(name, 5))
        until(all_named, 40, lambda: {name: q["summary"] for name, q in queues.items()}, 0.2)
    burst = queues["burst"]
    assert (burst["completions_of"], burst["completions_is"]) == ("acks", "estimate")
    assert any("acknowledgements, not results" in note for note in burst["notes"])
    assert (queues["stopped"]["pending"]["count"], queues["stopped"]["unacked"]) == (4, 1)
    assert queues["looping"]["redeliveries_per_min"] > 0
    rabbit.server.kill()
    until(lambda: monitor.queue("mq/burst")["status"] == "unknown")
