"""When a Celery schedule is next due, by its own arithmetic.

An entry's `is_due` is never called: django-celery-beat's writes to the database. Nor is that of a
schedule class of the application's own, which may count its calls.
"""

import time
from datetime import datetime
from typing import Any

from celery import schedules
from celery.utils.time import maybe_make_aware

from headway.sdk.schedulers import words
from headway.sdk.schedulers.reporter import listing
from headway.sdk.wire import Json

_KNOWN = ("celery.", "django_celery_beat.", "redbeat.")


def is_known(schedule: Any) -> bool:
    return bool(type(schedule).is_due.__module__.startswith(_KNOWN))


def describe(task: str, schedule: Any, last_run_at: datetime | None, model: Any = None) -> Json:
    """`model` is django-celery-beat's row. With no `last_run_at`, the entry is due at once."""
    if not is_known(schedule):
        return listing(task, f"Its own schedule, {type(schedule).__name__}", None, opaque=True)
    is_once = bool(getattr(model, "one_off", False)) or hasattr(schedule, "clocked_time")
    every_s = schedule.seconds if isinstance(schedule, schedules.schedule) else None
    due_at = _due_at(schedule, last_run_at)
    if due_at and model is not None:
        due_at = _within_dates(due_at, model, schedule)
    said = _words(schedule)
    if is_once and not hasattr(schedule, "clocked_time"):
        said = f"Once: {said}"
    return listing(task, said, due_at, every_s=None if is_once else every_s, once=is_once)


def _due_at(schedule: Any, last_run_at: datetime | None) -> float | None:
    if last_run_at is None:
        return time.time()
    last_run_at = maybe_make_aware(last_run_at).astimezone(schedule.tz)
    left = schedule.remaining_estimate(last_run_at)
    if left is None:
        return None
    if left.total_seconds() > 0:
        return time.time() + float(left.total_seconds())
    # It may be past `beat_cron_starting_deadline`, and then waits for its next time.
    is_due, seconds = schedule.is_due(last_run_at)
    return time.time() + (0.0 if is_due else float(seconds or 0))


def _within_dates(due_at: float, model: Any, schedule: Any) -> float | None:
    start, end = getattr(model, "start_time", None), getattr(model, "expires", None)
    if start and maybe_make_aware(start).timestamp() > time.time():
        if hasattr(model, "due_start_time"):
            start = model.due_start_time(schedule.app.timezone)
        due_at = max(due_at, maybe_make_aware(start).timestamp())
    return None if end and maybe_make_aware(end).timestamp() <= due_at else due_at


def _words(schedule: Any) -> str:
    if isinstance(schedule, schedules.schedule):
        return words.every(schedule.seconds)
    if isinstance(schedule, schedules.crontab):
        names = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
        fields = (_field(getattr(schedule, f"_orig_{name}")) for name in names)
        return words.calendar(" ".join(fields), schedule.tz)
    if isinstance(schedule, schedules.solar):
        return f"At {schedule.event.replace('_', ' ')} ({schedule.lat}, {schedule.lon})"
    if hasattr(schedule, "clocked_time"):
        return f"Once, at {schedule.clocked_time:%Y-%m-%d %H:%M:%S %Z}"
    return str(getattr(schedule, "rrule", type(schedule).__name__)).replace("\n", " ")


def _field(spec: Any) -> str:
    if isinstance(spec, str | int):
        return str(spec).replace(" ", "")
    return ",".join(map(str, sorted(spec)))
