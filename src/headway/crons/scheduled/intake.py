"""Takes what schedulers, workers and sources say of entries and runs, in one transaction each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from headway.crons import outside_text, slots
from headway.crons.ledger import MAX_REGISTERED, Ledger, TooManyCrons
from headway.crons.scheduled import entries, naming, steps
from headway.model.cron_runs import Cron, Run, Steps
from headway.model.reports import Envelope
from headway.model.scheduler_news import Listing, RunNews, SchedulerReply, SchedulerReport
from headway.model.schedulers import Doubling, Entry, Scheduler, SchedulerProcess
from headway.store.crons import schedulers as stored
from headway.store.crons.records import CronRecords

MAX_SCHEDULERS = 1000
MAX_PROCESSES = 100
SAME_CLOCK_S = 1.0
"""A clock that seems to be nearer to ours than this is only as far as the request took."""
REMEMBERED_BEATS = 50_000


class _Beat(NamedTuple):
    attempt: int
    next_at: float


class Intake:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._beats: dict[str, _Beat] = {}
        """Workers tell of a run each second, and the store is told once in each `beat`."""

    def take(self, report: SchedulerReport, now: float, *, is_read: bool = False) -> SchedulerReply:
        """Raises TooManyCrons."""
        offset = now - report.sent_at
        offset = 0.0 if is_read or abs(offset) < SAME_CLOCK_S else offset
        news = [
            _shifted(each, offset) for each in report.runs if not self._is_early_beat(each, now)
        ]
        with self._ledger.store.write(durable=False) as db:
            scheduler = _heard(self._lock(db, report.name), report, offset, is_read, now)
            keys = {each.key for each in report.entries} | {each.entry for each in news}
            batch = _Batch(self._ledger, db, scheduler, now)
            batch.load(None if report.is_whole else keys.union(report.removed), report.entries)
            batch.take_entries(report, offset)
            beats = batch.follow(news, report.process)
            batch.save()
            stored.save(db, batch.scheduler)
        self._remember(beats)
        return SchedulerReply(not scheduler.processes[report.process].has_listed)

    def take_from_workers(self, envelopes: Iterable[tuple[Envelope, float]], now: float) -> None:
        """Each envelope comes with the time of its arrival."""
        news: dict[str, list[RunNews]] = defaultdict(list)
        for envelope, received_at in envelopes:
            for report in envelope.reports:
                for each in report.scheduled:
                    if each.event == "started":
                        event = "interrupted" if report.end else "started"
                        each = replace(each, at=report.at, event=event)
                    if not self._is_early_beat(each, now):
                        news[each.scheduler].append(_shifted(each, received_at - envelope.sent_at))
        for name, its_news in sorted(news.items()):
            with self._ledger.store.write(durable=False) as db:
                try:
                    batch = _Batch(self._ledger, db, self._lock(db, name), now)
                except TooManyCrons:
                    continue
                keys = {each.entry for each in its_news}
                batch.load(keys, [Listing(key) for key in keys])
                beats = batch.follow(its_news, None)
                batch.save()
            self._remember(beats)

    def _remember(self, beats: dict[str, _Beat]) -> None:
        if len(self._beats) > REMEMBERED_BEATS:
            self._beats = {}
        self._beats |= beats

    def _is_early_beat(self, news: RunNews, now: float) -> bool:
        last = self._beats.get(news.id) if news.event == "started" else None
        return last is not None and last.attempt == news.attempt and now < last.next_at

    def _lock(self, db: sa.Connection, name: str) -> Scheduler:
        if scheduler := stored.lock(db, name):
            return scheduler
        if len(stored.all_schedulers(db)) >= MAX_SCHEDULERS:
            raise TooManyCrons(f"{MAX_SCHEDULERS:,} schedulers have reported, which is the limit")
        return stored.add(self._ledger.store, db, name)


def _heard(
    scheduler: Scheduler, report: SchedulerReport, offset: float, is_read: bool, now: float
) -> Scheduler:
    before = scheduler.processes.get(report.process)
    process = SchedulerProcess(
        since=before.since if before else now,
        heard_at=now,
        going_at=max(
            min(report.going_at + offset, now), before.going_at if before else now - SAME_CLOCK_S
        ),
        looped_at=0.0 if report.looped_at is None else report.looped_at + offset,
        state=report.state,
        host=outside_text.start_of(report.host),
        has_listed=report.is_whole or bool(before and before.has_listed),
    )
    latest = sorted(
        (scheduler.processes | {report.process: process}).items(), key=lambda it: it[1].heard_at
    )
    return replace(
        scheduler,
        kind=report.kind,
        system=report.system,
        source=report.source,
        is_read=is_read,
        processes=dict(latest[-MAX_PROCESSES:]),
    )


def _shifted(news: RunNews, offset: float) -> RunNews:
    """On our clock."""
    return replace(
        news,
        at=news.at + offset,
        due_at=None if news.due_at is None else news.due_at + offset,
        started_at=None if news.started_at is None else news.started_at + offset,
    )


class _Batch:
    """One scheduler's crons and runs, for the length of a transaction."""

    def __init__(self, ledger: Ledger, db: sa.Connection, scheduler: Scheduler, now: float) -> None:
        self.scheduler = scheduler
        self._ledger, self._db, self._now = ledger, db, now
        self._records = CronRecords(ledger.store, db)
        self._crons: dict[str, Cron] = {}
        """By the key of the entry, as they are in the store."""
        self._entries: dict[str, Entry] = {}
        self._runs: dict[tuple[str, str], Run] = {}
        self._refused = 0

    def load(self, keys: set[str] | None, listings: Sequence[Listing]) -> None:
        """Lock the crons with these keys, or all, and find one for each new listing."""
        for cron in stored.lock_entries(self._db, self.scheduler.name, keys):
            assert cron.entry_key is not None and cron.entry
            self._crons[cron.entry_key], self._entries[cron.entry_key] = cron, cron.entry
        if new := {each.key: each for each in listings if each.key not in self._crons}:
            self._name(new)

    def _name(self, new: dict[str, Listing]) -> None:
        wanted = {
            key: naming.candidates(self.scheduler.name, key, new[key].name, new[key].task)
            for key in sorted(new)
        }
        found = stored.lock_named(self._db, [name for names in wanted.values() for name in names])
        others = stored.all_schedulers(self._db)
        room = MAX_REGISTERED - self._records.count_registered()
        chosen: dict[str, str] = {}
        # An entry whose key is a name as it stands has the first claim to that name.
        for key in sorted(wanted, key=lambda key: key != wanted[key][0])[: max(0, room)]:
            free = (
                name
                for name in wanted[key]
                if name not in chosen and self._is_free(found.get(name), new[key], others)
            )
            if name := next(free, None):
                chosen[name] = key
        self._refused = len(new) - len(chosen)
        if missing := sorted(chosen.keys() - found.keys()):
            self._records.add_crons(missing)
        for name, key in chosen.items():
            self._crons[key] = found.get(name) or Cron(name)
            # Until its scheduler lists it. A worker may tell of a run sooner.
            self._entries[key] = Entry(Listing(key), self._now, removed_at=self._now)

    def _is_free(self, cron: Cron | None, listing: Listing, others: dict[str, Scheduler]) -> bool:
        if cron is None or cron.entry is None:
            return True
        if cron.scheduler == self.scheduler.name:
            return False
        if cron.entry.removed_at is not None:
            return True
        # The same entry of a scheduler that is gone: the application has been renamed.
        old, owner = cron.entry.listing, others.get(cron.scheduler or "", Scheduler(""))
        is_gone = all(
            each.state == "stopped" or self._now - each.heard_at > entries.GONE_S
            for each in owner.processes.values()
        )
        return is_gone and (old.key, old.task) == (listing.key, listing.task)

    def take_entries(self, report: SchedulerReport, offset: float) -> None:
        now, process = self._now, report.process
        for listing in report.entries:
            if cron := self._crons.get(listing.key):
                due_at = None if listing.due_at is None else listing.due_at + offset
                self._entries[listing.key] = entries.listed(
                    self._entries[listing.key],
                    replace(listing, due_at=due_at),
                    process,
                    self._ledger.settings(cron.name).grace,
                    now,
                )
        gone = set(report.removed)
        if report.is_whole:
            gone = self._entries.keys() - {listing.key for listing in report.entries}
        for key in gone & self._entries.keys():
            self._entries[key] = entries.unlisted(self._entries[key], process, now)
        if report.is_whole or self._refused:
            self.scheduler = replace(self.scheduler, refused=self._refused)

    def follow(self, news: Sequence[RunNews], process: str | None) -> dict[str, _Beat]:
        """`process` is the scheduler's, if it is the one that tells. Returns the runs' beats."""
        news = [each for each in news if each.entry in self._crons]
        keys = {(self._crons[each.entry].name, each.id) for each in news}
        before, beats = stored.lock_runs(self._db, keys), {}
        for each in news:
            name = self._crons[each.entry].name
            key, settings = (name, each.id), self._ledger.settings(name)
            run = self._runs.get(key) or before.get(key)
            if run and not run.is_scheduled:
                continue
            if process and each.event in ("sent", "unsent"):
                self._note_send(name, each, process)
            run = run or steps.first(name, each, self._first_steps(name, each))
            entry = self._entries[each.entry]
            run = steps.advance(run, each, settings, entry.period_s)
            if run != before.get(key):
                self._runs[key] = run
            if each.event == "sent" and run.steps:
                self._entries[each.entry] = replace(entry, queue_id=run.steps.queue_id)
            elif each.event != "unsent" and run.asked_at > entry.followed_at:
                self._entries[each.entry] = replace(entry, followed_at=run.asked_at)
            if each.event == "started":
                beats[each.id] = _Beat(each.attempt, self._now + settings.beat / 2)
        ended = {key: run.state for key, run in before.items() if run.state != "running"}
        reopened = (
            key for key in ended if key in self._runs and self._runs[key].state != ended[key]
        )
        stored.weigh_again(self._db, reopened)
        return beats

    def _first_steps(self, name: str, news: RunNews) -> Steps:
        scheduler = self.scheduler
        found = self._ledger.steps_in(name, scheduler.system, scheduler.source, news.queue)
        return replace(found, scheduler=scheduler.name, is_read=scheduler.is_read)

    def _note_send(self, name: str, news: RunNews, process: str) -> None:
        entry, settings = self._entries[news.entry], self._ledger.settings(name)
        if entries.is_second_send(entry, process, news.at) and not settings.per_host:
            one, other = sorted((process, entry.sent_by or ""))
            earlier = [each for each in self.scheduler.doublings if each.processes == (one, other)]
            rest = [each for each in self.scheduler.doublings if each not in earlier]
            # The first stays, as it takes a moment to see that both processes go on.
            doubling = earlier[0] if earlier else Doubling((one, other), name, news.at)
            self.scheduler = replace(self.scheduler, doublings=(*rest[-MAX_PROCESSES:], doubling))
        # The news may come after the slot was judged.
        if news.event == "sent" and (self._now - news.at > slots.DELIVERY or slots.plan(settings)):
            first, last = slots.slots_met(settings, news.at)
            self._records.withdraw_missed(name, first, last if slots.plan(settings) else news.at)
        self._entries[news.entry] = entries.sent(entry, process, news.at, self._now)

    def save(self) -> None:
        changed = []
        for key, entry in self._entries.items():
            before = self._crons[key]
            cron = replace(before, scheduler=self.scheduler.name, entry_key=key, entry=entry)
            if (cron := with_listing(cron, before)) != before:
                changed.append(cron)
        stored.save_entries(self._db, sorted(changed, key=lambda cron: cron.name))
        stored.save_runs(self._ledger.store, self._db, self._runs.values())


def with_listing(cron: Cron, before: Cron) -> Cron:
    """A cron is shown while its entry is listed, and a one-off's also after it has been sent."""
    assert cron.entry
    if cron.entry.removed_at is None:
        return replace(cron, registered=True)
    # A one-off may be listed, sent and removed within one report.
    if before.entry is None or before.entry.removed_at != cron.entry.removed_at:
        return replace(cron, registered=cron.entry.listing.once and bool(cron.entry.sent_at))
    return cron
