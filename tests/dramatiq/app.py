"""A Dramatiq application, for `dramatiq tests.dramatiq.app`. Run as a module, it enqueues."""

import json
import os
import sys

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker

import headway
from tests.fleets.work import perform

url = os.environ["FLEET_BROKER"]
broker = RabbitmqBroker(url=url) if url.startswith("amqp") else RedisBroker(url=url)
dramatiq.set_broker(broker)
if os.environ["FLEET_SDK"]:
    headway.instrument(broker)
    headway.instrument(broker)

send = dramatiq.actor(perform, actor_name="send", queue_name="mail")

if __name__ == "__main__":
    for line in sys.stdin:
        actor, args, options, delay = json.loads(line)
        message = dramatiq.Message("mail", actor, args, {}, options)
        print(json.dumps(broker.enqueue(message, delay=delay).message_id), flush=True)
