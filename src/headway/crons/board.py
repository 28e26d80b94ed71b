"""The statuses of crons. A cron is judged again only once its verdict may have changed.

Each server keeps its own verdicts, and asks the store what has changed before it serves any. So
all servers agree, and none has a verdict that depends on another to renew it.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from headway.crons import ages, slots
from headway.crons.hosts import draft_over_hosts
from headway.crons.ledger import Ledger
from headway.crons.settings import CronSettings
from headway.model.cron_runs import Cron, Run
from headway.model.cron_status import CronStatus
from headway.store.crons import changes, survey
from headway.store.crons.records import CronRecords
from headway.store.database import StoreError

OUT_OF_TURN_S = 60.0
"""A caller's time may be this far behind the last one's. More is a step of the clock."""


@dataclass(slots=True)
class _Verdict:
    draft: CronStatus
    good_until: float
    status: CronStatus
    worded_until: float

    def at(self, now: float) -> CronStatus:
        if now >= self.worded_until:
            self.status, self.worded_until = ages.fill(self.draft, now)
        return self.status


class Board:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._position: changes.Position | None = None
        self._now = -math.inf
        self._verdicts: dict[str, _Verdict] = {}
        self._changed: set[str] = set()
        self._names: list[str] | None = None
        """Those of the verdicts, in order."""

    def statuses(self, now: float, only: Collection[str] | None = None) -> list[CronStatus]:
        """In the order of their names. Raises StoreError."""
        if only is not None and not only:
            return []
        with self._lock:
            verdicts = self._renewed(now, only)
            return [verdict.at(self._now) for verdict in verdicts]

    def _renewed(self, now: float, only: Collection[str] | None) -> list[_Verdict]:
        if now < self._now - OUT_OF_TURN_S:
            self._position, self._now = None, now
        self._now = max(now, self._now)
        try:
            self._catch_up()
            self._judge(only)
        except StoreError:
            self._position = None  # It may come back as a replica that lacks the last changes.
            raise
        verdicts = self._verdicts
        if only is not None:
            return [verdicts[name] for name in sorted(only) if name in verdicts]
        if self._names is None:
            self._names = sorted(verdicts)
        return [verdicts[name] for name in self._names]

    def _catch_up(self) -> None:
        with self._ledger.store.read() as db:
            changed, position = changes.since(db, self._position)
            if changed is None:
                changed = {*self._ledger.crons, *survey.registered(db), *self._verdicts}
        self._changed |= changed
        self._position = position

    def _judge(self, only: Collection[str] | None) -> None:
        now, verdicts = self._now, self._verdicts
        due = self._changed | {name for name, each in verdicts.items() if now >= each.good_until}
        for names in survey.batches(due if only is None else due.intersection(only)):
            judged = dict(_judged(self._ledger, names, now))
            for name in names:
                if (name in judged) != (name in verdicts):
                    self._names = None
                if name not in judged:
                    verdicts.pop(name, None)
            verdicts |= judged
            self._changed.difference_update(names)


def status_of(ledger: Ledger, name: str, now: float) -> CronStatus | None:
    """Judged on the spot, so it waits for no board."""
    return next((verdict.status for _, verdict in _judged(ledger, [name], now)), None)


def _judged(ledger: Ledger, names: Sequence[str], now: float) -> Iterator[tuple[str, _Verdict]]:
    """Those that are no crons are left out."""
    with ledger.store.read() as db:
        stored, runs = survey.all_crons(db, names), survey.since_success(db, names)
        running = [run for group in runs.values() for run in group if run.state == "running"]
        heard, hearing = ledger.listen(CronRecords(ledger.store, db), running, now)
    current: dict[str, list[Run]] = defaultdict(list)
    for run in heard:
        current[run.cron].append(run)
    for name in names:
        cron = stored.get(name) or Cron(name)
        if not (cron.registered or name in ledger.crons):
            continue
        settings = ledger.settings(name, cron)
        its_runs = [run for run in runs[name] if run.state != "running"] + current[name]
        draft = draft_over_hosts(settings, cron, its_runs, hearing, now)
        # The store notes neither heartbeats nor the steps of a run that is under way.
        is_live = draft.running or current[name]
        good_until = now if is_live else _good_until(settings, cron, draft, now)
        yield name, _Verdict(draft, good_until, *ages.fill(draft, now))


def _good_until(settings: CronSettings, cron: Cron, draft: CronStatus, now: float) -> float:
    """When the clock alone changes the verdict of a cron with no run under way."""
    if settings.every and not settings.command and not cron.judged_until:
        return now  # Its next run is counted from now until the first sweep.
    next_at = draft.next_at.timestamp() if draft.next_at else None
    moments = (next_at, cron.entry.listing.due_at if cron.entry else None)
    soonest = min((at for at in moments if at is not None and at >= now), default=math.inf)
    # `next_at` is rounded to the millisecond.
    return soonest - 0.001 - slots.LAUNCH_MARGIN * (settings.every or 0)
