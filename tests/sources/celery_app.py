"""A Celery application for real workers."""

import os
import time

import celery

app = celery.Celery(broker=os.environ["BROKER_URL"])


@app.task(name="shop.send", bind=True, max_retries=5)
def send(self, _):
    raise self.retry(countdown=3600)


@app.task(name="shop.hang")
def hang(_):
    time.sleep(600)
