"""BullMQ's events, which are all that is left of a job that the application removes."""

from collections import Counter
from dataclasses import dataclass, field

from headway.model.readings import Job
from headway.sources.bull.jobs import Eligibility, error_line, instant
from headway.sources.redis.link import Link, Reply, text

MAX_EVENTS = 2000
"""The most that one read takes: those of about 500 jobs."""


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
    def __init__(self, link: Link, key: bytes) -> None:
        self._link, self._key = link, key
        self._last: bytes | None = None
        self._reply = Reply(())

    def ask(self) -> None:
        newest = ("+", self._last or "-", "COUNT", MAX_EVENTS)
        self._reply = self._link.ask("XREVRANGE", self._key, *newest)

    @property
    def exist(self) -> bool:
        return bool(self._reply.value)

    def take(self, eligibility: Eligibility) -> News:
        entries, last = self._reply.value[::-1], self._last
        self._last = entries[-1][0] if entries else None
        joins = bool(entries) and entries[0][0] == last
        news = News(joins or (last is None and 0 < len(entries) < MAX_EVENTS))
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
