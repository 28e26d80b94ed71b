"""BullMQ's events, which are all that is left of a job that the application removes."""

from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from headway.model.readings import Job
from headway.sources.bull.jobs import (
    MAX_REMEMBERED,
    Eligibility,
    Record,
    error_line,
    instant,
    named,
)
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import StreamEnd
from headway.sources.redis.link import text

MAX_EVENTS = 2000
"""The most that one read takes: those of about 500 jobs."""
SINGLY = 100
# Not "delayed": to remove such a job is how schedulers, debouncing and timers work.
_PENDING = (b"wait", b"paused", b"prioritized")


class Outcome(NamedTuple):
    at: float
    started_at: float | None
    has_failed: bool = False
    error: str | None = None


@dataclass
class News:
    is_whole: bool
    """No event since the last read is missing."""
    counts: Counter[bytes] = field(default_factory=Counter)
    latest: dict[bytes, float] = field(default_factory=dict)
    waits: list[float] = field(default_factory=list)
    done: list[tuple[str | None, float | None]] = field(default_factory=list)
    """The task and the run time of each completion."""
    names_all: bool = True
    """Each of those jobs had been seen, with its name."""
    dead: list[Job] = field(default_factory=list)
    removed: list[tuple[str, str | None]] = field(default_factory=list)
    """The id and task of each job that was removed while it was pending."""


class Events:
    def __init__(self, link: BudgetedLink, key: bytes) -> None:
        self._link, self._key = link, key
        self._last: bytes | None = None
        self._was_empty = False
        self._unfinished: OrderedDict[str, tuple[str | None, float | None]] = OrderedDict()
        """Each job's task and start, which the event of its end does not repeat."""
        self.scheduled: dict[str, Outcome] = {}
        """By id, how the jobs of job schedulers ended, among the events last taken."""

    def ask(self) -> None:
        newest = StreamEnd(self._key, MAX_EVENTS, SINGLY, leads=False)
        self._end = self._link.ask_end(newest.between("+", self._last or "-", downward=True))

    @property
    def exist(self) -> bool:
        return self._end.length > 0

    def take(self, eligibility: Eligibility, sampled: Iterable[Record]) -> News:
        for job in sampled if self.exist else ():
            self._remember(job.id, job.task, job.started_at)
        entries, last, was_empty = self._end.entries[::-1], self._last, self._was_empty
        self._last, self._was_empty = entries[-1][0] if entries else None, not self.exist
        joins = bool(entries) and entries[0][0] == last
        news = News(joins or (was_empty and bool(entries) and self._end.is_exhausted))
        entered: dict[tuple[bytes, str], float] = {}
        self.scheduled = {}
        for entry_id, words in entries[joins:]:
            fields = dict(zip(words[::2], words[1::2], strict=True))
            event, job_id = fields.get(b"event", b""), text(fields.get(b"jobId", b""))
            at = entered[event, job_id] = int(entry_id.partition(b"-")[0]) / 1000
            news.counts[event] += 1
            news.latest[event] = at
            if event in (b"completed", b"failed") and job_id.startswith("repeat:"):
                why = error_line(fields.get(b"failedReason"))
                began = entered.get((b"active", job_id))
                self.scheduled[job_id] = Outcome(at, began, event == b"failed", why)
            if event == b"added":
                self._remember(job_id, named(fields.get(b"name")), None)
            elif event == b"delayed" and (due_at := instant(fields.get(b"delay"))):
                eligibility.note(job_id, due_at)
            elif event == b"waiting" and fields.get(b"prev") == b"delayed":
                eligibility.promoted(job_id, at)
            elif event == b"waiting" and fields.get(b"prev") in (b"failed", b"completed"):
                eligibility.revived(job_id, at)
            elif event == b"waiting" and b"prev" in fields:
                eligibility.note(job_id, at)
            elif event == b"active" and (b"waiting", job_id) in entered:
                news.waits.append(at - entered[b"waiting", job_id])
            elif event == b"completed":
                news.names_all &= job_id in self._unfinished
                task, started_at = self._unfinished.pop(job_id, (None, None))
                started_at = entered.get((b"active", job_id), started_at)
                news.done.append((task, started_at and at - started_at))
            elif event == b"removed" and fields.get(b"prev") in _PENDING:
                news.removed.append((job_id, self._unfinished.pop(job_id, (None, None))[0]))
            elif event == b"failed":
                error = error_line(fields.get(b"failedReason"))
                task, _ = self._unfinished.pop(job_id, (None, None))
                news.dead.append(Job(job_id, "dead", at, task=task, error=error, failed_at=at))
        return news

    def _remember(self, job_id: str, task: str | None, started_at: float | None) -> None:
        self._unfinished[job_id] = task, started_at
        self._unfinished.move_to_end(job_id)
        if len(self._unfinished) > MAX_REMEMBERED:
            self._unfinished.popitem(last=False)
