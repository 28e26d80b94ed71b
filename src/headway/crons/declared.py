"""Schedules that a job states for itself, and the one that a cron made by a ping is given."""

from functools import lru_cache

from headway.crons import outside_text
from headway.crons.messages import OwnSchedule
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Declared
from headway.model.durations import parse_duration
from headway.store.crons.records import CronRecords

BY_PING = Declared(every=86400.0, grace=3600.0, by_ping=True)
"""What Healthchecks gives a check that a ping creates."""


@lru_cache(maxsize=20_000)
def _checked(own: OwnSchedule) -> Declared:
    """One that will not do is kept as a fault. To refuse the start would leave the job unlocked."""
    try:
        every = None if own.every is None else parse_duration(own.every)
        settings = CronSettings(schedule=own.schedule, every=every, timezone=own.timezone or "UTC")
        fault = next((f"{key}: {message}" for key, message in settings.problems()), None)
    except ValueError as error:
        fault = f"every: {error}"
    if fault:
        return Declared(fault=outside_text.start_of(fault, 400))
    return Declared(own.schedule, every, own.timezone)


def take(records: CronRecords, name: str, own: OwnSchedule | None) -> None:
    """Each start says it anew, so a job that stops declaring a schedule has none."""
    declared = _checked(own) if own else None
    before = records.declared(name)
    if declared != before and not (declared is None and before and before.by_ping):
        records.change_cron(name, declared=declared)
