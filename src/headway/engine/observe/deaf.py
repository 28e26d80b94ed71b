"""Follows each worker's share of the starts, to find one that lives and takes nothing."""

import math
from dataclasses import dataclass

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.model.samples import DeafWorker

MAX_DEAF = 5


@dataclass(slots=True)
class _Record:
    idle_since: float
    own: float = 0.0
    of: float = 0.0
    """Its own starts, and all starts, until its last."""
    missed: int = 0
    """The starts of the others since."""
    score: float = 0.0
    """The logarithm of how unlikely it is that none of those went to it."""


class StartShares:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}

    def deaf_workers(self, view: PollView) -> tuple[DeafWorker, ...]:
        # A plain loop does not say that it listens, and may have gone on to other work.
        mains = {main.report.worker: main for main in view.workers.live if main.report.serves}
        names, now = list(mains), view.now
        if view.last is None:
            self._records = {
                each.name: _Record(each.since, missed=each.missed, score=policy.DEAF_SCORE)
                for each in view.old.deaf
            }
        if len(names) <= 1 and not self._records:
            return ()
        starts: dict[str, int] = {}
        for each in view.reports.counted:
            starts[each.worker] = starts.get(each.worker, 0) + each.tally.started
        if names != list(self._records):
            self._records = {name: self._records.get(name) or _Record(now) for name in names}
        total, since = sum(starts.values()), view.previous.at if view.previous else 0.0
        # While jobs wait in the broker, any worker with a free slot must get some.
        work_waits = (view.reading.pending.oldest_s or 0) > view.spans.untroubled_wait
        fair = policy.HALF / len(names) if work_waits and names else 0.0
        found = []
        for name, record in self._records.items():
            if (own := starts.get(name, 0)) or not view.workers.is_idle(mains[name], since):
                keep = min(1.0, policy.SHARE_OF_STARTS_JOBS / (record.of or 1))
                record.own = record.own * keep + own
                record.of = record.of * keep + record.missed + total
                record.idle_since, record.missed, record.score = now, 0, 0.0
                continue
            least = (record.own - policy.SHARE_SIGMAS * math.sqrt(record.own)) / (record.of or 1)
            share = min(max(least, fair, 0.0), policy.HALF)
            record.missed += total
            record.score -= total * math.log1p(-share)
            if record.score >= policy.DEAF_SCORE:
                found.append(DeafWorker(name, record.idle_since, record.missed))
        return tuple(found[:MAX_DEAF])
