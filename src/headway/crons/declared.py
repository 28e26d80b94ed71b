"""Schedules that a job states for itself, and the one that a cron made by a ping is given."""

from headway.crons import outside_text
from headway.crons.messages import OwnSchedule
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Declared
from headway.store.crons.records import CronRecords

BY_PING = Declared(every=86400.0, grace=3600.0, by_ping=True)
"""What Healthchecks gives a check that a ping creates."""


def problem(declared: Declared) -> str | None:
    settings = CronSettings(
        schedule=declared.schedule, every=declared.every, timezone=declared.timezone or "UTC"
    )
    return next((f"{key}: {message}" for key, message in settings.problems()), None)


def take(records: CronRecords, name: str, own: OwnSchedule | None) -> None:
    """Each start says it anew, so a job that stops declaring a schedule has none."""
    declared = Declared(own.schedule, own.every_s, own.timezone) if own else None
    if declared and (fault := problem(declared)):
        # The run is still recorded. To refuse it would let the job run with no lock.
        declared = Declared(fault=outside_text.start_of(fault, 400))
    before = records.declared(name)
    if declared != before and not (declared is None and before and before.by_ping):
        records.change_cron(name, declared=declared)
