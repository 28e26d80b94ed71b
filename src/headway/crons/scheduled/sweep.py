"""Finds the entries that were not sent, and forgets the processes and entries that have gone."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from headway.crons import slots
from headway.crons.ledger import Ledger
from headway.crons.scheduled import entries
from headway.crons.scheduled.intake import with_listing
from headway.model.cron_runs import Cron, Run, Steps
from headway.model.durations import DAY_S
from headway.model.schedulers import Scheduler
from headway.store.crons import schedulers as stored

ONE_OFF_KEPT_S = DAY_S
"""How long a one-off entry is shown after its scheduler has dropped it."""
EMPTY_KEPT_S = 600.0
"""How long a silent scheduler without entries is kept."""
FORGET_AFTER_S = 40 * DAY_S


def judge_entries(
    ledger: Ledger, crons: Mapping[str, Cron], heard_since: float, now: float
) -> float:
    """Returns when to look again."""
    with ledger.store.read() as db:
        schedulers = stored.all_schedulers(db)
    its_crons = defaultdict(list)
    for cron in crons.values():
        its_crons[cron.scheduler].append(cron)
    soonest = math.inf
    for name, scheduler in schedulers.items():
        outcome = _Judgement(ledger, scheduler, its_crons[name], heard_since, now)
        if outcome.changed or outcome.scheduler != scheduler or outcome.is_forgotten:
            # Again under the locks, so that a report cannot slip in before the verdict.
            with ledger.store.write() as db:
                if not (locked := stored.lock(db, name)):
                    continue
                current = stored.lock_entries(db, name, None)
                outcome = _Judgement(ledger, locked, current, heard_since, now)
                stored.save_entries(db, outcome.changed)
                stored.save_runs(ledger.store, db, outcome.missed)
                stored.save(db, outcome.scheduler)
                if outcome.is_forgotten:
                    stored.drop(db, name)
        soonest = min(soonest, outcome.look_at)
    return soonest


class _Judgement:
    def __init__(
        self,
        ledger: Ledger,
        scheduler: Scheduler,
        crons: Sequence[Cron],
        heard_since: float,
        now: float,
    ) -> None:
        self._ledger, self._heard_since, self._now = ledger, heard_since, now
        self.changed: list[Cron] = []
        self.missed: list[Run] = []
        self.look_at = math.inf
        # After an outage of Headway's, every process looks gone.
        is_hearing = now - heard_since > entries.GONE_S
        gone = entries.replaced(scheduler, now) if is_hearing else set()
        kept = {name: each for name, each in scheduler.processes.items() if name not in gone}
        self.scheduler = replace(scheduler, processes=kept)
        judged = [self._judge(cron) for cron in crons]
        listers = {name for cron in judged if cron.entry for name in cron.entry.processes}
        heard_at = max((each.heard_at for each in kept.values()), default=0.0)
        kept = {
            name: each
            for name, each in kept.items()
            if name in listers or each.heard_at >= min(heard_at, now - entries.HANDOVER_S)
        }
        self.scheduler = replace(
            scheduler,
            processes=kept,
            doublings=tuple(d for d in scheduler.doublings if kept.keys() >= set(d.processes)),
            has_missed=any(cron.entry and cron.entry.missed == "silent" for cron in judged),
        )
        if len(kept) > 1:  # One of them may be about to give way.
            self.look_at = min(self.look_at, now + entries.GONE_S)
        is_empty = not any(
            cron.registered or (cron.entry and cron.entry.processes) for cron in judged
        )
        heard_at = max([heard_at, *(cron.entry.known_at for cron in judged if cron.entry)])
        self.is_forgotten = now - heard_at > (EMPTY_KEPT_S if is_empty else FORGET_AFTER_S)

    def _judge(self, before: Cron) -> Cron:
        entry, now, scheduler = before.entry, self._now, self.scheduler
        assert entry
        if not scheduler.processes.keys() >= set(entry.processes):
            left = tuple(name for name in entry.processes if name in scheduler.processes)
            entry = entries.with_processes(entry, left, now)
        if entry.missed == "silent" and not entries.is_silenced(entry, scheduler):
            entry = replace(entries.moved_on(entry, now), known_at=now)
        settings = self._ledger.settings(before.name)
        why, slot, look_at = entries.overdue(
            entry, scheduler, settings.grace, self._heard_since, now
        )
        self.look_at = min(self.look_at, look_at)
        if why:
            is_owed = slot == entry.owed_at and why == "unsent"
            if not slots.plan(settings):  # Or the config's own slots are judged.
                self.missed.append(self._missed(before.name, slot, why, is_owed))
            # What a restart has lost is told once. The entry itself is not overdue.
            entry = replace(entry, missed=None if is_owed else why, missed_at=now, owed_at=None)
        cron = (
            before if entry is before.entry else with_listing(replace(before, entry=entry), before)
        )
        has_expired = entry.removed_at is not None and now - entry.removed_at > ONE_OFF_KEPT_S
        if cron.registered and entry.listing.once and has_expired:
            cron = replace(cron, registered=False)
        if cron is not before:
            self.changed.append(cron)
        return cron

    def _missed(self, name: str, slot: float, why: str, is_owed: bool) -> Run:
        kind = self.scheduler.kind
        reason = f"{kind} did not send it"
        if why == "silent":
            reason += f", as scheduler/{self.scheduler.name} was silent"
        elif is_owed:
            reason += ", as it was restarted and had kept no record of what was due"
        steps = Steps("due", scheduler=self.scheduler.name, due_at=slot)
        run_id = f"missed-{slot * 1000:.0f}"
        return Run(name, run_id, "missed", slot, self._now, reason=reason, steps=steps)
