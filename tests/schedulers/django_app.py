"""The same app, in a Django project with django-celery-beat. As a script it runs lines of input."""

import os
import time
from datetime import timedelta  # noqa: F401  For those lines.
from pathlib import Path

import django
from django.conf import settings

settings.configure(
    INSTALLED_APPS=["django_celery_beat"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "django.db",
            "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 60},
        }
    },
    USE_TZ=True,
    TIME_ZONE="Europe/Prague",
)
django.setup()

from django.utils import timezone  # noqa: E402, F401
from django_celery_beat import models  # noqa: E402

from tests.schedulers.beat_app import app  # noqa: E402, F401

if __name__ == "__main__":
    from django.db import connection

    with connection.schema_editor() as editor:  # Quicker than its migrations.
        for name in ("Interval", "Crontab", "Solar", "Clocked"):
            editor.create_model(getattr(models, f"{name}Schedule"))
        editor.create_model(models.PeriodicTasks)
        editor.create_model(models.PeriodicTask)
    edit = Path("edit.py")
    while os.getppid() != 1:
        if edit.exists():
            exec(edit.read_text())
            edit.unlink()
        time.sleep(0.1)
