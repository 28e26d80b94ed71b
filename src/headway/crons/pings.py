"""Turns Healthchecks pings into runs, which neither beat nor hold their cron."""

import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from headway.crons import declared, outside_text, rules, slots
from headway.crons.ledger import Ledger
from headway.crons.messages import Finish
from headway.crons.settings import CronSettings
from headway.model.cron_runs import MAX_OUTPUT, Cron, Run
from headway.store.crons.records import writing

REPEAT = 10.0
"""The same ping again within this time, with no run id, is a client's retry."""
_UNNAMED = "ping-"


def expect_daily(ledger: Ledger, name: str, now: float) -> None:
    """For `?create=1`. A cron with no schedule could never go missing."""
    with writing(ledger.store) as records:
        ledger.lock(records, name)
        if records.declared(name) is None:
            records.change_cron(name, declared=declared.BY_PING)


def take(ledger: Ledger, name: str, report: Finish | None, rid: str | None, now: float) -> None:
    """Record a finish or, with no report, a start."""
    report = report and replace(report, output=_kept(ledger.settings(name), report.output))
    with writing(ledger.store) as records:
        ledger.lock(records, name)
        settings = ledger.planned(records, name)
        if rid:
            run = records.run(name, rid)
        else:
            unnamed = [run for run in records.newest(name) if run.id.startswith(_UNNAMED)]
            if _is_repeat(unnamed, settings, report, now):
                return
            meant = _meant(unnamed, settings, now) if report else None
            run = meant and records.run(name, meant.id)
        if run is None:
            run = Run(name, rid or _UNNAMED + uuid.uuid4().hex, "running", now)
            records.add(rules.reported(run, settings, report, now) if report else run)
        elif report:
            records.replace(rules.reported(run, settings, report, now))


def record_of(ledger: Ledger, name: str, now: float) -> Cron | None:
    found = ledger.history(name, 0, now)
    return found[0] if found else None


def keep_log(ledger: Ledger, name: str, text: str | None, now: float) -> None:
    log = _kept(ledger.settings(name), text)
    with writing(ledger.store) as records:
        ledger.lock(records, name)
        records.change_cron(name, log=log, log_at=now)


def _kept(settings: CronSettings, body: str | None) -> str | None:
    return None if settings.output == "none" else outside_text.start_of(body, MAX_OUTPUT)


def _is_repeat(
    runs: Sequence[Run], settings: CronSettings, report: Finish | None, now: float
) -> bool:
    """Whether the ping says again what the last one said."""
    last = max(runs, key=_pinged_at, default=None)
    if last is None or now - _pinged_at(last) > min(REPEAT, slots.early(settings)):
        return False
    if report is None:
        return last.state == "running"
    said = (
        (last.late_state, last.late_exit_code) if last.late_state else (last.state, last.exit_code)
    )
    return (*said, last.output) == (report.state, report.exit_code, report.output)


def _pinged_at(run: Run) -> float:
    return run.late_at or (run.started_at if run.state == "timed_out" else run.latest_at)


def _meant(runs: Sequence[Run], settings: CronSettings, now: float) -> Run | None:
    """The run that a finish without an id belongs to, unless it is a whole run in itself."""
    if running := [run for run in runs if run.state == "running"]:
        return running[0]
    last = max(runs, key=lambda run: run.started_at, default=None)
    if last and last.state == "timed_out" and last.late_state is None:
        return last if now < rules.next_due(last, settings) - slots.early(settings) else None
    return None
