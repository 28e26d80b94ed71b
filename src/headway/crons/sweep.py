"""Applies the clocks to every cron, in a number of queries that does not follow their runs."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from headway.crons import hosts, rules, slots
from headway.crons.agenda import Agenda
from headway.crons.ledger import Ledger
from headway.crons.scheduled.sweep import judge_entries
from headway.crons.scheduled.waits import judge_waits
from headway.crons.service import STUCK_S, CronService
from headway.crons.settings import CronSettings
from headway.crons.tables import DEFAULTS
from headway.model.cron_runs import BeatReception, Cron
from headway.plumbing.loop import Loop
from headway.store.crons import changes, output_space, survey
from headway.store.crons import hosts as expected
from headway.store.crons.records import CronRecords
from headway.store.database import Store

FORGET_AFTER = 40 * 86400.0
"""For a cron outside the config; long enough for a monthly job."""
TIDY_S = 600.0
LEAST_PAUSE_S = 0.1
"""Between sweeps, so that a crowd of deadlines is taken together."""
SHARE = 0.1
"""The most of one core that sweeps take, however many deadlines there are."""


class Sweeper:
    """The leader's loops over cron runs."""

    def __init__(self, crons: CronService, store: Store, every: float) -> None:
        self._crons, self._ledger = crons, crons.ledger.on(store)
        # The pulse has its own thread, so that a long sweep does not pass for an outage.
        self.loops = [
            Loop("cron pulse", self._pulse, patience=STUCK_S),
            Loop("cron sweep", self._sweep, patience=STUCK_S),
        ]
        self._agenda = Agenda()
        self._interrupted = True
        self._tidied_at = 0.0
        # No run that starts between two sweeps, on whichever server, is due before the second.
        spans = map(_shortest_life, self._ledger.crons.extremes())
        self._longest_pause = min(every, *spans)

    def start(self) -> None:
        for loop in self.loops:
            loop.start(after_one_step=True)

    def stop(self) -> None:
        for loop in self.loops:
            loop.stop()

    def _pulse(self) -> float:
        interrupted, self._interrupted = self._interrupted, True
        self._ledger.pulse(time.time(), interrupted=interrupted)
        self._interrupted = False
        return self._ledger.pulse_s

    def _sweep(self) -> float:
        now, began = time.time(), time.thread_time()
        deadline = min(sweep(self._ledger, now, self._agenda), now + self._longest_pause)
        rest = min((time.thread_time() - began) / SHARE, self._longest_pause)
        self._crons.wake_on_killed()
        if abs(now - self._tidied_at) > TIDY_S:
            tidy(self._ledger, now)
            self._tidied_at = now
        return min(max(deadline - time.time(), rest, LEAST_PAUSE_S), self._longest_pause)


def _shortest_life(settings: CronSettings) -> float:
    return min(settings.dead_after, settings.grace, settings.max_runtime or math.inf)


def sweep(ledger: Ledger, now: float, kept: Agenda | None = None) -> float:
    """End the runs that are past their deadline, record missed slots, return the next deadline."""
    agenda = kept or Agenda()
    with ledger.store.read() as db:
        agenda.catch_up(db, ledger.crons, lambda name: _deadline(ledger, agenda.crons.get(name)))
        crons = agenda.crons
        running, hearing = ledger.listen(CronRecords(ledger.store, db), survey.running(db), now)
    ended, soonest = [], math.inf
    for run in running:
        settings = ledger.settings(run.cron, crons.get(run.cron))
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
    return min(
        soonest,
        # Before the slots, so that those of a silent scheduler are known to be its own.
        judge_entries(ledger, crons, hearing.reports_since, now),
        judge_waits(ledger, crons, running, hearing.reports_since, now),
        _judge_due(ledger, agenda, hearing, now),
    )


def _deadline(ledger: Ledger, cron: Cron | None) -> float:
    if cron is None or _adopted(ledger, cron, cron.judged_until) != cron:
        return -math.inf
    settings = _planned(ledger, cron)
    return slots.slot_after(settings, cron.judged_until) + settings.grace


def _judge_due(ledger: Ledger, agenda: Agenda, hearing: BeatReception, now: float) -> float:
    deadlines = agenda.deadlines
    soonest = min((at for at in deadlines.values() if now <= at), default=math.inf)
    for names in survey.batches(name for name, at in deadlines.items() if now > at):
        new = [name for name in names if name not in agenda.crons]
        soonest = min(soonest, _judge_slots(ledger, names, new, hearing, now))
    return soonest


def _judge_slots(
    ledger: Ledger, waiting: Sequence[str], new: Sequence[str], hearing: BeatReception, now: float
) -> float:
    # Under the crons' locks, so that a start cannot slip in between the look and the verdict.
    with ledger.store.write() as db:
        if new:
            CronRecords(ledger.store, db).add_crons(new)
        locked = survey.lock_crons(db, waiting)
        runs = survey.since_cursors(db, waiting)
        hosts_of = expected.of_crons(db, waiting)
        judged = [
            hosts.judge(
                _planned(ledger, cron),
                _adopted(ledger, cron, now),
                hosts_of[cron.name],
                runs[cron.name],
                hearing.reports_since,
                now,
            )
            for cron in locked
        ]
        survey.move_cursors(db, [each.cron for each in judged])
        expected.move_cursors(db, [host for each in judged for host in each.hosts])
        expected.forget(db, [host for each in judged for host in each.replaced])
        survey.add_runs(db, [run for each in judged for run in each.missed])
    return min((each.deadline for each in judged), default=math.inf)


def _planned(ledger: Ledger, cron: Cron) -> CronSettings:
    """A glob's schedule does not apply to a cron that has been forgotten."""
    if not (cron.registered or cron.name in ledger.crons):
        return DEFAULTS
    return ledger.settings(cron.name, cron if cron.declared else None)


def _adopted(ledger: Ledger, cron: Cron, now: float) -> Cron:
    """The cron in line with the config. A new schedule is not held against the past."""
    plan = slots.plan(_planned(ledger, cron))
    if cron.plan != plan:
        cron = replace(cron, plan=plan, judged_until=now, excused_slot=None)
    is_listed = cron.name in ledger.crons and not cron.entry
    return replace(cron, registered=False) if is_listed else cron


def _first_missed(settings: CronSettings, last_at: float) -> float:
    return slots.following_slot(settings, last_at) if slots.plan(settings) else last_at


def tidy(ledger: Ledger, now: float) -> None:
    with ledger.store.read() as db:
        overgrown = survey.overgrown(db)
    with ledger.store.write() as db:
        expected.forget(db, expected.long_gone(db, now - FORGET_AFTER))
        abandoned = [
            cron.name
            for cron, last_at in survey.declaring(db)
            if now - FORGET_AFTER > _first_missed(_planned(ledger, cron), last_at)
        ]
        survey.unregister(db, abandoned)
        survey.forget_unused(db, list(ledger.crons), now - FORGET_AFTER)
    for names in survey.batches(overgrown):
        with ledger.store.write() as db:
            survey.drop_old_runs(db, names)
    changes.trim(ledger.store)
    output_space.trim(ledger.store)
    if ledger.redis:
        with ledger.store.read() as db:
            running = survey.running(db)
        ledger.redis.drop_leftovers(running)
