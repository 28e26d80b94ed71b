from celery import Celery

from tests.sdk.twins import job

app = Celery("twin", broker=job.BROKER)
app.conf.update(task_default_queue="q", broker_connection_retry_on_startup=True)
if job.WATCHED:
    import headway

    headway.instrument(app)


@app.task(name="look", bind=True)
def look(self):
    stamps = {"headway_enqueued_at", "headway_first_at"}
    job.look(request=sorted(vars(self.request).keys() - stamps))


# Before any `--uid` takes effect.
look.delay()
