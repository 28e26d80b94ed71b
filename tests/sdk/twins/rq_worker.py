import redis
import rq
from rq.cli import main

from tests.sdk.twins import job

rq.Queue("q", connection=redis.from_url(job.BROKER)).enqueue(job.look)
own = ["-w", "headway.rq.Worker"] if job.WATCHED else []
main(["worker", "--quiet", "-u", job.BROKER, *own, "q"])
