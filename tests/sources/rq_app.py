"""An RQ application. As a program it does what each line of its input asks, in whichever RQ."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta

import redis
import rq
from rq.scheduler import RQScheduler


def succeed(*_):
    return "ok"


def fail(secret):
    raise ConnectionRefusedError(f"could not send {secret}\nSecretLine: too")


def hang(*_):
    time.sleep(600)


def send(argument, how):
    """One task for all outcomes."""
    return globals()[how](argument)


def enqueue(
    connection, queue, function="succeed", delay=None, retries=None, argument="", **options
):
    if retries:
        options["retry"] = rq.Retry(max=retries[0], interval=retries[1])
    if limit := options.pop("limit", None):
        options["rate_limit"] = rq.RateLimit(*limit)
    queue = rq.Queue(queue, connection=connection)
    call = ("tests.sources.rq_app.send", argument or "secret-argument", function)
    if delay is None:
        return queue.enqueue(*call, **options).id
    due = datetime.now(UTC) + timedelta(seconds=delay)
    return queue.enqueue_at(due, *call, **options).id


def work(connection, queues, jobs=None):
    worker = rq.SimpleWorker(queues, connection=connection)
    # Ending a subscription takes up to a second.
    worker.subscribe = worker.unsubscribe = lambda: None
    worker.work(burst=True, max_jobs=jobs, logging_level="CRITICAL")
    return worker.name


def cancel(connection, job_id):
    rq.job.Job.fetch(job_id, connection).cancel()


def empty(connection, queue):
    rq.Queue(queue, connection=connection).empty()


def promote(connection, queue):
    scheduler = RQScheduler([queue], connection=connection, logging_level="CRITICAL")
    scheduler.acquire_locks()
    scheduler.enqueue_scheduled_jobs()
    scheduler.release_locks()


if __name__ == "__main__":
    for line in sys.stdin:
        url, name, arguments = json.loads(line)
        with redis.Redis.from_url(url) as connection:
            print(json.dumps(globals()[name](connection, **arguments)), flush=True)
