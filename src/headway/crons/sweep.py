"""Applies the clocks to every cron, in a number of queries that does not follow their runs."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from headway.crons import rules, slots
from headway.crons.ledger import Ledger
from headway.model.cron_runs import Cron, Hearing, Run
from headway.store import cron_survey as survey
from headway.store.cron_records import CronRecords

FORGET_AFTER = 40 * 86400.0
"""For a cron outside the config; long enough for a monthly job."""


def sweep(ledger: Ledger, now: float) -> float:
    """End the runs that are past their deadline, record missed slots, return the next deadline."""
    with ledger.store.read() as db:
        crons = survey.all_crons(db)
        running, hearing = ledger.listen(CronRecords(ledger.store, db), survey.running(db), now)
    ended, soonest = [], math.inf
    for run in running:
        settings = ledger.settings(run.cron)
        if now > (deadline := rules.deadline(run, settings, hearing)):
            ended.append(rules.given_up(run, settings, hearing, now))
        else:
            soonest = min(soonest, deadline)
    if ended:
        with ledger.store.write() as db:
            survey.end_runs(db, ended)
    if ledger.redis:
        ledger.redis.forget(ended)
        # A flush loses them too.
        ledger.redis.publish_fences(
            {name: cron.fence for name, cron in crons.items() if cron.fence}
        )
    return min(soonest, _judge_slots(ledger, crons, hearing, now))


def _judge_slots(ledger: Ledger, crons: Mapping[str, Cron], hearing: Hearing, now: float) -> float:
    waiting, soonest = [], math.inf
    for name in {*ledger.crons, *crons}:
        settings, cron = ledger.settings(name), crons.get(name)
        if cron is None or _adopted(ledger, cron, now) != cron:
            deadline = -math.inf
        else:
            deadline = slots.slot_after(settings, cron.judged_until) + settings.grace
        if now > deadline:
            waiting.append(name)
        else:
            soonest = min(soonest, deadline)
    if not waiting:
        return soonest
    # Under the crons' locks, so that a start cannot slip in between the look and the verdict.
    with ledger.store.write() as db:
        if new := sorted(set(waiting) - set(crons)):
            CronRecords(ledger.store, db).add_crons(new)
        locked = survey.lock_crons(db, waiting)
        runs = survey.since_cursors(db, waiting)
        moved: list[Cron] = []
        missed: list[Run] = []
        for cron in locked:
            cron, slots_missed, deadline = slots.judge(
                ledger.settings(cron.name),
                _adopted(ledger, cron, now),
                runs[cron.name],
                hearing.reports_since,
                now,
            )
            moved.append(cron)
            missed += slots_missed
            soonest = min(soonest, deadline)
        survey.move_cursors(db, moved)
        survey.add_runs(db, missed)
    return soonest


def _adopted(ledger: Ledger, cron: Cron, now: float) -> Cron:
    """The cron in line with the config. A new schedule is not held against the past."""
    plan = slots.plan(ledger.settings(cron.name))
    if cron.plan != plan:
        cron = replace(cron, plan=plan, judged_until=now, excused_slot=None)
    return replace(cron, registered=False) if cron.name in ledger.crons else cron


def tidy(ledger: Ledger, now: float) -> None:
    with ledger.store.write() as db:
        survey.prune(db, list(ledger.crons), now - FORGET_AFTER)
    if ledger.redis:
        with ledger.store.read() as db:
            running = survey.running(db)
        ledger.redis.drop_leftovers(running)
