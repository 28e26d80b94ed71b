"""Failed Celery messages, stored as the SDK stores them but with no worker."""

import time

from celery import Celery

from headway.sdk.celery import failed_stores


def keep(url, ids, *, at=None, error="KeyError", task="invoice", size=0):
    with Celery(broker=url, set_as_current=False) as app, failed_stores.connect(app) as connection:
        producer = app.amqp.Producer(connection, auto_declare=False)
        for id in ids:
            app.send_task(task, ["x" * size], task_id=id, queue="mail", producer=producer)
            message = connection.default_channel.basic_get("mail", no_ack=True)
            facts = {"id": id, "task": task, "error": error, "attempts": 1, "at": at or time.time()}
            failed_stores.store(connection, failed_stores.Failed(app, "mail", message, facts))
