"""What all queues share: the schedule, retry and dead sets, and the counters."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from headway.model.figures import Figure, Quality
from headway.sources.redis.link import Link, Reply, scored
from headway.sources.redis.steps import Steps
from headway.sources.sampling import aged, estimate
from headway.sources.sidekiq.jobs import Record, parse

END = 250
"""How many jobs are read at each end of a range."""


class Entry(NamedTuple):
    job: Record
    at: float


class Range:
    """Some scores of one set. A job's queue is known only by reading the job."""

    def __init__(self, link: Link, key: str, low: float | str, high: float | str) -> None:
        page = ("WITHSCORES", "LIMIT", 0, END)
        self._count = link.ask("ZCOUNT", key, low, high, otherwise=0)
        self._lowest = link.ask("ZRANGEBYSCORE", key, low, high, *page)
        self._highest = link.ask("ZREVRANGEBYSCORE", key, high, low, *page)

    def take(self) -> None:
        lowest, self.count = scored(self._lowest.value), self._count.value
        highest = scored(self._highest.value)[: max(0, self.count - len(lowest))]
        ends = [
            [Entry(job, at) for raw, at in end if (job := parse(raw))] for end in (lowest, highest)
        ]
        self._lowest = self._highest = Reply()
        self.unread = max(0, self.count - len(lowest) - len(highest))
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
    def __init__(self, link: Link, prefix: str) -> None:
        self._link, self._prefix = link, prefix
        self._totals: tuple[int, int] | None = None
        self.succeeded: int | None = None
        self.failed = 0
        """Like `succeeded`, attempts in all queues since the last read."""
        self.has_one_queue = False
        """The counters are then that queue's own."""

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
                    f"{each.count:,}, and each queue's share is estimated from {2 * END}."
                )
        if malformed := sum(each.malformed for each in self._ranges):
            yield f"Entries of the schedule, retry and dead sets that are no jobs: {malformed:,}."
