import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import CurrentMessage

from tests.sdk.twins import job

broker = RedisBroker(url=job.BROKER)
broker.add_middleware(CurrentMessage())
dramatiq.set_broker(broker)
if job.WATCHED:
    import headway

    headway.instrument(broker)


@dramatiq.actor(queue_name="q")
def look():
    stamps = {"headway_ready_at", "headway_first_at"}
    job.look(options=sorted(CurrentMessage.get_current_message().options.keys() - stamps))


look.send()
