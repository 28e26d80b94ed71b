"""A Celery application, for `celery -A tests.fleets.celery_app worker`."""

import os
import signal

from celery import Celery
from redis.client import Pipeline

import headway
from tests.fleets.work import perform

app = Celery("fleet", broker=os.environ["FLEET_BROKER"])
# A lost child is otherwise given up only after ten seconds.
app.conf.update(worker_lost_wait=0.5, broker_connection_retry_on_startup=True)
if os.environ["FLEET_SDK"]:
    headway.instrument(app)


def die_at_move(step):
    """Kill this worker just before or just after the transaction that quarantines a job."""
    execute = Pipeline.execute

    def dying(pipeline, *args):
        if not any("headway.dead." in str(command[0][:2]) for command in pipeline.command_stack):
            return execute(pipeline, *args)
        if step == "after":
            execute(pipeline, *args)
        return os.kill(os.getpid(), signal.SIGKILL)

    Pipeline.execute = dying


if step := os.environ.get("FLEET_DIE_AT_MOVE"):
    die_at_move(step)


def send(self, kind, secret, retries, back_off):
    try:
        perform(kind, secret)
    except Exception as error:
        raise self.retry(exc=error, countdown=back_off, max_retries=retries) from error


app.task(name="send", bind=True)(send)
app.task(name="send_surely", bind=True, acks_late=True, reject_on_worker_lost=True)(send)
