"""BullMQ's events, which are all that is left of a job that the application removes."""

from collections import Counter
from dataclasses import dataclass, field

from headway.model.readings import Job
from headway.sources.bull.jobs import Eligibility, error_line, instant
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import StreamEnd
from headway.sources.redis.link import text

MAX_EVENTS = 2000
"""The most that one read takes: those of about 500 jobs."""
SINGLY = 100


@dataclass
class News:
    is_whole: bool
    """No event since the last read is missing."""
    counts: Counter[bytes] = field(default_factory=Counter)
    latest: dict[bytes, float] = field(default_factory=dict)
    waits: list[float] = field(default_factory=list)
    runs: list[float] = field(default_factory=list)
    dead: list[Job] = field(default_factory=list)


class Events:
    def __init__(self, link: BudgetedLink, key: bytes) -> None:
        self._link, self._key = link, key
        self._last: bytes | None = None
        self._was_empty = False

    def ask(self) -> None:
        newest = StreamEnd(self._key, MAX_EVENTS, SINGLY, leads=False)
        self._end = self._link.ask_end(newest.between("+", self._last or "-", downward=True))

    @property
    def exist(self) -> bool:
        return self._end.length > 0

    def take(self, eligibility: Eligibility) -> News:
        entries, last, was_empty = self._end.entries[::-1], self._last, self._was_empty
        self._last, self._was_empty = entries[-1][0] if entries else None, not self.exist
        joins = bool(entries) and entries[0][0] == last
        news = News(joins or (was_empty and bool(entries) and self._end.is_exhausted))
        entered: dict[tuple[bytes, str], float] = {}
        for entry_id, words in entries[joins:]:
            fields = dict(zip(words[::2], words[1::2], strict=True))
            event, job_id = fields.get(b"event", b""), text(fields.get(b"jobId", b""))
            at = entered[event, job_id] = int(entry_id.partition(b"-")[0]) / 1000
            news.counts[event] += 1
            news.latest[event] = at
            if event == b"delayed" and (due_at := instant(fields.get(b"delay"))):
                eligibility.note(job_id, due_at)
            elif event == b"waiting" and fields.get(b"prev") == b"delayed":
                eligibility.promoted(job_id, at)
            elif event == b"waiting" and fields.get(b"prev") in (b"failed", b"completed"):
                eligibility.revived(job_id, at)
            elif event == b"waiting" and b"prev" in fields:
                eligibility.note(job_id, at)
            elif event == b"active" and (b"waiting", job_id) in entered:
                news.waits.append(at - entered[b"waiting", job_id])
            elif event == b"completed" and (b"active", job_id) in entered:
                news.runs.append(at - entered[b"active", job_id])
            elif event == b"failed":
                error = error_line(fields.get(b"failedReason"))
                news.dead.append(Job(job_id, "dead", at, error=error, failed_at=at))
        return news
