import redis
import rq
from rq.cli import main

from tests.sdk.twins import job

# RQ can miss the wake-up of its subscriber thread as it ends, and then waits out a 60 s poll.
PubSub = redis.client.PubSub
_run_in_thread = PubSub.run_in_thread
PubSub.run_in_thread = lambda self, **given: _run_in_thread(self, **given | {"sleep_time": 0.2})

rq.Queue("q", connection=redis.from_url(job.BROKER)).enqueue(job.look)
own = ["-w", "headway.rq.Worker"] if job.WATCHED else []
main(["worker", "--quiet", "-u", job.BROKER, *own, "q"])
