"""What all queues share: the schedule, retry and dead sets, and the counters."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from headway.model.figures import Figure, Quality
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import ScoreEnd
from headway.sources.redis.link import Steps
from headway.sources.sampling import aged, estimate
from headway.sources.sidekiq.jobs import Record, parse

END = 250
"""How many jobs are read at each end of a range."""
SINGLY = 100
BEAT_S = 11.0
"""A process adds its jobs to the counters at its heartbeat, about every 5 or 10 s."""


class Entry(NamedTuple):
    job: Record
    at: float


class Range:
    """Some scores of one set. A job's queue is known only by reading the job."""

    def __init__(self, link: BudgetedLink, key: str, low: float | str, high: float | str) -> None:
        self._count = link.ask("ZCOUNT", key, low, high, otherwise=0)
        self._ends = [
            link.ask_end(ScoreEnd(key, END, SINGLY).between(low, high)),
            link.ask_end(ScoreEnd(key, END, SINGLY).between(high, low, downward=True)),
        ]

    def take(self) -> None:
        (low, high), self._ends, self.count = self._ends, [], self._count.value
        lowest, known = low.entries, set(low.entries)
        highest = [entry for entry in high.entries if entry not in known]
        ends = [
            [Entry(job, at) for raw, at in end if (job := parse(raw))] for end in (lowest, highest)
        ]
        is_whole = low.is_exhausted or high.is_exhausted or len(highest) < len(high.entries)
        self.unread = 0 if is_whole else max(0, self.count - len(lowest) - len(highest))
        self.malformed = len(lowest) + len(highest) - sum(map(len, ends))
        self.by_queue: dict[str, list[Entry]] = defaultdict(list)
        for entry in (*ends[0], *ends[1]):
            self.by_queue[entry.job.queue].append(entry)
        queues = ([entry.job.queue for entry in end] for end in ends)
        self._more: Counter[str] = estimate(self.unread, *queues)

    def of(self, queue: str) -> list[Entry]:
        return self.by_queue.get(queue, [])

    def figure(self, queue: str, since: list[float | None], now: float) -> Figure:
        qualities: tuple[Quality, Quality] = (
            ("estimate", "at_least") if self.unread else ("exact", "exact")
        )
        return aged(len(self.of(queue)) + self._more[queue], since, now, *qualities)


class Shared:
    def __init__(self, link: BudgetedLink, prefix: str) -> None:
        self._link, self._prefix = link, prefix
        self._totals: tuple[int, int] | None = None
        self.succeeded: int | None = None
        self.failed = 0
        """Like `succeeded`, attempts in all queues since the last read."""
        self.has_one_queue = False
        """The counters are then that queue's own."""
        self.is_current = False
        """The counters have moved, or have been watched for so long that they would have."""
        self._first_at: float | None = None

    def fetch(self, now: float) -> Steps:
        link, prefix = self._link, self._prefix
        before, self._totals = self._totals, None
        self.scheduled, self.retrying = (
            Range(link, prefix + key, f"({now}", "+inf") for key in ("schedule", "retry")
        )
        self.due = [Range(link, prefix + key, "-inf", now) for key in ("schedule", "retry")]
        self.dead = Range(link, f"{prefix}dead", "-inf", "+inf")
        self._ranges = [self.scheduled, self.retrying, *self.due, self.dead]
        counters = [link.ask("GET", f"{prefix}stat:{name}") for name in ("processed", "failed")]
        yield
        for each in self._ranges:
            each.take()
        processed, failed = (int(c.value) if c.value and c.value.isdigit() else 0 for c in counters)
        self._totals, self.succeeded = (processed, failed), None
        self._first_at = self._first_at or now
        self.is_current |= now - self._first_at >= BEAT_S or before not in (None, self._totals)
        # They fall when somebody resets the statistics.
        if before and processed >= before[0] and failed >= before[1]:
            self.failed = failed - before[1]
            self.succeeded = max(0, processed - before[0] - self.failed)

    def queue_names(self) -> set[str]:
        return {name for each in self._ranges for name in each.by_queue}

    def notes(self) -> Iterator[str]:
        named = {"scheduled": self.scheduled, "retrying": self.retrying, "dead": self.dead}
        for state, each in named.items():
            if each.unread:
                yield (
                    f"Sidekiq keeps the {state} jobs of all queues together. There are "
                    f"{each.count:,}, and each queue's share is estimated from "
                    f"{each.count - each.unread}."
                )
        if malformed := sum(each.malformed for each in self._ranges):
            yield f"Entries of the schedule, retry and dead sets that are no jobs: {malformed:,}."
