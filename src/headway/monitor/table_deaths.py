"""Joins the two halves of a death that may come in different polls.

A plain loop reports that an attempt failed, with its ref and place. Only its table says that the
attempt was the last, in an entry that stands for no attempt.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from headway.model.work import FailedJob, Work

REMEMBERED = 10_000
PATIENCE_S = 3.0
"""How long the table's half waits for the worker's."""

_Key = tuple[str, str]


class TableDeaths:
    def __init__(self) -> None:
        self._attempts: OrderedDict[_Key, FailedJob] = OrderedDict()
        self._deaths: dict[_Key, tuple[float, FailedJob]] = {}

    def joined(self, works: Mapping[str, Work], now: float) -> dict[str, list[FailedJob]]:
        """The failures of each queue that are now to be logged."""
        due = defaultdict(list)
        for queue_id, work in works.items():
            for job in work.failures:
                key = queue_id, job.job_id
                if not job.count:
                    self._deaths[key] = now, job
                    continue
                if self._deaths.pop(key, None):
                    job = replace(job, final=True)
                due[queue_id].append(job)
                self._attempts.pop(key, None)
                self._attempts[key] = job
        for key, (since, death) in list(self._deaths.items()):
            attempt = self._attempts.get(key)
            is_last = attempt and attempt.attempts >= death.attempts
            if is_last or not 0 <= now - since < PATIENCE_S:
                del self._deaths[key]
                if attempt is None:
                    due[key[0]].append(replace(death, count=1))
                elif not (is_last and attempt.final):
                    last = {"attempts": max(attempt.attempts, death.attempts), "final": True}
                    at = max(attempt.at, death.at)
                    due[key[0]].append(replace(attempt, at=at, count=int(not is_last), **last))
        while len(self._attempts) > REMEMBERED:
            self._attempts.popitem(last=False)
        return due
