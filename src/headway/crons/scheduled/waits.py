"""Judges the runs that wait in a queue, by what that queue's own verdict shows."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from headway.crons.ledger import Ledger
from headway.crons.scheduled.queues import QueueView
from headway.crons.scheduled.verdict import is_removed
from headway.crons.slots import DELIVERY
from headway.model.cron_runs import Cron, Run
from headway.model.durations import DAY_S
from headway.store.crons import schedulers as stored

SETTLED_S = 30.0
"""By now a worker would have reported on a job that has left its queue."""
OLDEST_KEPT, NEWEST_KEPT = 2, 3
"""Of a cron's runs in a backlog. The others return to the record as they start."""
LONGEST_WAIT_S = 7 * DAY_S
UNMENTIONED_S = 600.0
"""A source that says nothing of a started run for this long has lost track of it."""

KEPT_BY_WORKERS_S = 280.0
"""After a longer outage of Headway's, a worker may have dropped the report of a run's end."""

Fate = Literal["late", "unseen", "dropped"]


def judge_waits(
    ledger: Ledger,
    crons: Mapping[str, Cron],
    running: Sequence[Run],
    heard_since: float,
    now: float,
) -> float:
    """Returns when to look again."""
    fates: dict[tuple[str, str], tuple[Run, Fate]] = {}
    backlogs, soonest = defaultdict(list), math.inf
    for run in running:
        if run.steps is None:
            continue
        fate, look_at = _fate(ledger, crons.get(run.cron), run, heard_since, now)
        soonest = min(soonest, look_at)
        if fate:
            fates[run.cron, run.id] = run, fate
        is_old = now - run.steps.ready_at > 2 * SETTLED_S
        if run.steps.stage == "waiting" and is_old and fate in (None, "late"):
            backlogs[run.cron].append(run)
    for waiting in backlogs.values():
        for run in sorted(waiting, key=lambda run: run.started_at)[OLDEST_KEPT:-NEWEST_KEPT]:
            fates[run.cron, run.id] = run, "dropped"
    if fates:
        _apply(ledger, fates)
    return soonest


def _fate(
    ledger: Ledger, cron: Cron | None, run: Run, heard_since: float, now: float
) -> tuple[Fate | None, float]:
    steps, entry = run.steps, cron.entry if cron else None
    assert steps
    if steps.stage == "started":
        if (
            run.is_scheduled
            and run.beats
            and heard_since - (run.last_beat_at or 0) > KEPT_BY_WORKERS_S
        ):
            settled_at = heard_since + min(SETTLED_S, (run.dead_after or 0) / 2)
            return ("unseen", math.inf) if now > settled_at else (None, settled_at)
        mentioned_at = max(run.last_beat_at or 0, heard_since)
        is_lost = steps.is_read and not run.beats and now - mentioned_at > UNMENTIONED_S
        return "unseen" if is_lost else None, math.inf
    waited = now - steps.ready_at
    limit_at = max(steps.ready_at + steps.wait_limit_s, heard_since + DELIVERY)
    if waited < SETTLED_S and now < limit_at:
        return None, limit_at
    is_unlisted = cron and run.is_scheduled and is_removed(cron)
    is_overtaken = (
        entry and steps.stage == "waiting" and entry.followed_at > steps.ready_at + 2 * SETTLED_S
    )
    if waited > LONGEST_WAIT_S or is_unlisted or is_overtaken:
        return "dropped", math.inf
    queue = _queue_of(ledger, run)
    has_left = queue.oldest_at is not None and queue.oldest_at > steps.ready_at + DELIVERY
    if has_left and waited >= SETTLED_S and now > heard_since + SETTLED_S:
        return "unseen", math.inf
    if steps.late or now < limit_at:
        return None, math.inf if steps.late else limit_at
    is_doubtful = queue.oldest_at is None and heard_since > steps.ready_at
    if is_doubtful:  # Its worker may have reported it while Headway was down.
        return "unseen" if now > heard_since + steps.wait_limit_s else None, math.inf
    has_queues_limit = not ledger.crons.sets(run.cron, "grace")
    # The two make one message, and the queue goes first because it can say why the run waits.
    if has_queues_limit and now < limit_at + queue.verdict_lag_s:
        return None, limit_at + queue.verdict_lag_s
    is_excused = queue.is_draining and has_queues_limit
    return (None, now + DELIVERY) if has_left or is_excused else ("late", math.inf)


def _queue_of(ledger: Ledger, run: Run) -> QueueView:
    steps = run.steps
    assert steps
    return ledger.find_queue(steps.system, steps.source, steps.queue or "")


def _apply(ledger: Ledger, fates: Mapping[tuple[str, str], tuple[Run, Fate]]) -> None:
    queue_ids = {key: _queue_of(ledger, run).id for key, (run, _) in fates.items()}
    with ledger.store.write() as db:
        crons = stored.lock_named(db, {cron for cron, _ in fates})
        current, late, gone = stored.lock_runs(db, fates), [], []
        changed: dict[str, Cron] = {}
        for key, (run, fate) in fates.items():
            if current.get(key) != run or not run.steps:  # There is news of it.
                continue
            if fate == "late":
                steps = replace(run.steps, late=True, queue_id=queue_ids[key] or None)
                late.append(replace(run, reason="it has waited too long", steps=steps))
                continue
            gone.append(key)
            cron = changed.get(run.cron) or crons[run.cron]
            if fate == "unseen" and cron.entry and run.is_scheduled:
                # The attempts before this one were followed.
                unseen_at = max(cron.entry.unseen_at, run.steps.changed_at + 0.001)
                changed[run.cron] = replace(cron, entry=replace(cron.entry, unseen_at=unseen_at))
        stored.save_runs(ledger.store, db, late)
        stored.drop_runs(db, gone)
        stored.save_entries(db, list(changed.values()))
