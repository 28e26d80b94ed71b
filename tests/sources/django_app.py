"""Writes through the real django-tasks-db. One call a line: [url, name, arguments]."""

import json
import sys
from datetime import timedelta
from urllib.parse import urlsplit

import django
from django.conf import settings

settings.configure(
    USE_TZ=True,
    INSTALLED_APPS=["django_tasks_db"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "USER": "postgres"}},
    TASKS={"default": {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": []}},
)
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402
from django_tasks import task  # noqa: E402
from django_tasks_db.models import DBTaskResult  # noqa: E402


@task()
def send(secret):
    pass


def create():
    call_command("migrate", verbosity=0)


def enqueue(queue, delay):
    run_after = delay and timezone.now() + timedelta(seconds=delay)
    return send.using(queue_name=queue, run_after=run_after).enqueue("secret-argument").id


def take(queue, then=None):
    row = DBTaskResult.objects.ready().filter(queue_name=queue).first()
    row.claim("worker")
    if then == "complete":
        row.set_successful(None)
    elif then == "fail":
        row.set_failed(ConnectionRefusedError("secret-argument"))


def main():
    for line in sys.stdin:
        url, name, given = json.loads(line)
        parts = urlsplit(url)
        connection.settings_dict.update(HOST=parts.hostname, PORT=parts.port, NAME=parts.path[1:])
        print(json.dumps({"value": globals()[name](**given)}), flush=True)
        connection.close()
