import os

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker

from tests.releasing.orders import perform

url = os.environ["SHOP_BROKER"]
broker = (RedisBroker if url.startswith("redis") else RabbitmqBroker)(url=url)
options = {"queue_name": "mail", "max_retries": 1, "min_backoff": 1, "max_backoff": 1}
dramatiq.actor(perform, actor_name="invoice", broker=broker, **options)

if __name__ == "__main__":
    worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=100)
    worker.start()
    worker.workers[0].join()
