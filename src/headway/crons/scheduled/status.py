"""A scheduler's status, from its processes and its entries."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from headway.crons.ledger import MAX_REGISTERED, Ledger
from headway.crons.messages import moment
from headway.crons.scheduled import entries
from headway.crons.scheduled.steps import CLOCKS_S
from headway.crons.slots import DELIVERY
from headway.model.cron_runs import Cron
from headway.model.durations import say_duration
from headway.model.schedulers import Doubling, Scheduler, SchedulerProcess, SchedulerStatus
from headway.model.wording import counted
from headway.store.crons import schedulers as stored
from headway.store.crons.records import CronRecords

SHOWN_AFTER_S = 60.0
"""A silence with nothing due yet is shown after this long, so that a restart raises nothing."""
OPAQUE_AFTER_S = 600.0
"""A silence is sent after this long if nobody can say when an entry is due."""
LISTED, NAMED = 100, 5

_WAITING = "Headway is waiting to hear from it."
_FORGET = "If it has been retired, run: headway cron forget scheduler/{name}"
_ONE_ONLY = (
    "Stop all but one. Look for a second replica, an old process that a deploy left behind, "
    "or one that each worker or web process starts (as `celery worker -B` does). "
    "If they are different applications, give each its own HEADWAY_SCHEDULER."
)


def statuses(ledger: Ledger, now: float) -> list[SchedulerStatus]:
    with ledger.store.read() as db:
        schedulers = [each for each in stored.all_schedulers(db).values() if each.processes]
        if not schedulers:
            return []
        counts = stored.entry_counts(db)
        heard_since = ledger.listen(CronRecords(ledger.store, db), [], now)[1].reports_since
        found = []
        for scheduler in sorted(schedulers, key=lambda each: each.name):
            # The entries of a scheduler that is well need not be read.
            is_in_doubt = scheduler.has_missed or not _going(scheduler, SHOWN_AFTER_S, now)
            crons = stored.crons_of(db, scheduler.name) if is_in_doubt else []
            found.append(status(scheduler, counts.get(scheduler.name, 0), crons, heard_since, now))
    return found


def status(
    scheduler: Scheduler, count: int, crons: Sequence[Cron], heard_since: float, now: float
) -> SchedulerStatus:
    """`crons` are its own, and are needed only if it may be silent."""
    going = _going(scheduler, entries.GONE_S, now)
    last = max(scheduler.processes.values(), key=lambda each: (each.going_at, each.heard_at))
    hosts = _hosts(going or [last])
    refused = f"{scheduler.refused:,} of its entries are not watched, as at most "
    base = SchedulerStatus(
        name=scheduler.name,
        kind=scheduler.kind,
        status="ok",
        summary=f"{scheduler.kind} is running{_on(hosts)}.",
        entries=count,
        hosts=hosts,
        last_beat_at=moment(last.going_at),
        source=scheduler.source if scheduler.is_read else None,
        notes=(f"{refused}{MAX_REGISTERED:,} crons can register.",) if scheduler.refused else (),
    )
    if silenced := [c for c in crons if c.entry and entries.is_silenced(c.entry, scheduler)]:
        return _silent(base, scheduler, silenced, now)
    if doubling := _doubling(scheduler, now - entries.GONE_S):
        summary = (
            f"{len(going)} processes of {scheduler.kind} are running{_on(hosts)}, and send the "
            f"same slots, so tasks run more than once. The first was {doubling.cron}, "
            f"{say_duration(now - doubling.at)} ago."
        )
        return replace(
            base, status="warning", cause="scheduler_doubled", summary=summary, advice=_ONE_ONLY
        )
    # After an outage of Headway's, the two processes do not get through at the same moment.
    if now - heard_since <= entries.GONE_S and _doubling(scheduler, -math.inf):
        return replace(base, status="unknown", summary=_WAITING)
    if going:
        return replace(base, summary=_read(scheduler, count)) if scheduler.is_read else base
    if scheduler.is_read and now - last.heard_at > entries.GONE_S:
        is_stale = now - last.heard_at > SHOWN_AFTER_S
        summary = f"Its source, {scheduler.source}, was last read {_ago(last.heard_at, now)}."
        return replace(base, status="unknown" if is_stale else "ok", summary=summary)
    return _not_yet_missed(base, scheduler, last, crons, heard_since, now)


def _going(scheduler: Scheduler, within_s: float, now: float) -> list[SchedulerProcess]:
    processes = scheduler.processes.values()
    return [p for p in processes if p.state == "running" and now - p.going_at <= within_s]


def _doubling(scheduler: Scheduler, going_since: float) -> Doubling | None:
    """A restart may repeat a slot too, but only one process goes on after that."""
    for doubling in scheduler.doublings:
        pair = [scheduler.processes.get(name) for name in doubling.processes]
        since = max(doubling.at + CLOCKS_S, going_since)
        if all(each and each.state == "running" and each.going_at > since for each in pair):
            return doubling
    return None


def _silent(
    base: SchedulerStatus, scheduler: Scheduler, silenced: Sequence[Cron], now: float
) -> SchedulerStatus:
    its = [(cron.entry, cron.name) for cron in silenced if cron.entry]
    due = sorted((entries.due_at(e, scheduler) or e.missed_at, name) for e, name in its)
    senders = [each for entry, _ in its for each in entries.senders(entry, scheduler)]
    last = max(senders or scheduler.processes.values(), key=lambda each: each.heard_at)
    names = [name for _, name in due]
    *rest, final = names[:NAMED] + [f"{len(names) - NAMED:,} more"] * (len(names) > NAMED)
    unsent = f"{', '.join(rest)} and {final}. The first" if rest else f"{final}, which"
    told = f"It has not sent {unsent} was due {_ago(due[0][0], now)}."
    what, advice = _silence(scheduler, last, now)
    return replace(
        base,
        status="critical",
        cause="scheduler_silent",
        summary=f"{what} {told}",
        advice=advice,
        hosts=_hosts([last]),
        missed=tuple(names[:LISTED]),
        missed_count=len(names),
        queues=tuple(sorted({entry.queue_id for entry, _ in its if entry.queue_id})[:LISTED]),
    )


def _not_yet_missed(
    base: SchedulerStatus,
    scheduler: Scheduler,
    last: SchedulerProcess,
    crons: Sequence[Cron],
    heard_since: float,
    now: float,
) -> SchedulerStatus:
    what, advice = _silence(scheduler, last, now)
    listed = [cron.entry for cron in crons if cron.entry and cron.entry.removed_at is None]
    dues = [entries.due_at(entry, scheduler) for entry in listed]
    silence = now - last.going_at
    if silence <= SHOWN_AFTER_S or not listed:
        return replace(base, summary=f"{what} Nothing has been missed.")
    if now - heard_since <= DELIVERY:
        return replace(base, status="unknown", summary=_WAITING)
    base = replace(base, cause="scheduler_silent", advice=advice)
    is_opaque = any(e.listing.opaque and at is None for e, at in zip(listed, dues, strict=True))
    if is_opaque and min(silence, now - heard_since) > OPAQUE_AFTER_S:
        return replace(base, status="critical", summary=f"{what} It sends nothing meanwhile.")
    soonest = min((at for at in dues if at is not None), default=now)
    ahead = f" Its next run is due in {say_duration(soonest - now)}." if soonest > now else ""
    return replace(base, status="warning", quiet=True, summary=what + ahead)


def _silence(scheduler: Scheduler, last: SchedulerProcess, now: float) -> tuple[str, str]:
    """What is known of the silence, and what to do."""
    who = f"{scheduler.kind}{_on(_hosts([last]))}"
    lasted, forget = say_duration(now - last.going_at), _FORGET.format(name=scheduler.name)
    if scheduler.is_read:
        return (
            f"No worker of {scheduler.source} has been alive for {lasted}, "
            f"and it is the workers that run {scheduler.kind}'s scheduler.",
            "Start a worker.",
        )
    if last.state == "stopped":
        return f"{who} was stopped {_ago(last.heard_at, now)}.", f"Start it again. {forget}"
    if last.state == "paused":
        return f"{who} has been paused for {lasted}.", f"Resume it. {forget}"
    if last.heard_at - last.going_at > CLOCKS_S / 2 and now - last.heard_at <= CLOCKS_S:
        return (
            f"{who} is frozen: its process is alive, but its loop has not moved for {lasted}.",
            "See in its log whether it waits for its broker or its database. If not, restart it.",
        )
    return (
        f"{who} has not been heard for {say_duration(now - last.heard_at)}.",
        f"Check that its process runs and can reach Headway, and restart it. {forget}",
    )


def _read(scheduler: Scheduler, count: int) -> str:
    return f"{counted(count, 'schedule')} of {scheduler.kind}, read from {scheduler.source}."


def _hosts(processes: Sequence[SchedulerProcess]) -> tuple[str, ...]:
    return tuple(sorted({each.host for each in processes if each.host}))


def _on(hosts: Sequence[str]) -> str:
    return f" on {', '.join(hosts[:NAMED])}" if hosts else ""


def _ago(instant: float, now: float) -> str:
    return f"{say_duration(max(1.0, now - instant))} ago"
