"""What all sources do with the bounded samples of jobs that they read."""

import heapq
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from headway.model.figures import Figure, Quality, figure
from headway.model.readings import MAX_LISTED, Job

K = TypeVar("K", bound=Hashable)

CLOCK_SLACK_S = 1.0
"""A stamp this far ahead proves nothing: it may be rounded, or written during the read."""


def share(budget: int, among: int, least: int, most: int) -> int:
    """The sample size for each of several queues, such that a poll's cost is bounded."""
    return max(least, min(most, budget // max(among, 1)))


def estimate(unread: int, *samples: Sequence[K]) -> Counter[K]:
    """Split the unread jobs like those read next to them. Each sample runs toward the unread.

    The very ends are not typical: that is where prefetched, returned and retried jobs gather.
    """
    near = Counter(kind for sample in samples for kind in sample[len(sample) // 2 :])
    total, given, seen = near.total(), 0, 0
    split: Counter[K] = Counter()
    for kind, count in near.items():
        seen += count
        split[kind] = round(unread * seen / total) - given
        given += split[kind]
    return split


def aged(
    count: int,
    since: Iterable[float | None],
    now: float,
    count_is: Quality = "exact",
    oldest_is: Quality = "exact",
) -> Figure:
    """The figure for `count` jobs, of which some are known to be in their state `since`."""
    first = min((instant for instant in since if instant is not None), default=None)
    age = None if first is None else now - first
    return figure(count, age, count_is=count_is, oldest_is=oldest_is)


def fingerprint(*identity: object) -> str:
    """For a reading's `front`. It is the same in every process, and repeats no outside text."""
    return f"{zlib.crc32(ascii(identity).encode()):08x}"


def front_of(pending: Figure, oldest: object) -> str | None:
    """`oldest` tells the oldest pending job from any other, and is None if that is not known."""
    return None if oldest is None or pending.oldest_is == "exact" else fingerprint(oldest)


def ahead(stamps: Iterable[float | None], now: float) -> float:
    lead = max(filter(None, stamps), default=now) - now
    return round(lead, 3) if lead > CLOCK_SLACK_S else 0.0


def listed(jobs: Iterable[Job]) -> tuple[Job, ...]:
    """At most MAX_LISTED of each state: those that say most about a queue."""
    by_state: dict[str, list[Job]] = {}
    for job in jobs:
        by_state.setdefault(job.state, []).append(job)
    return tuple(job for state, found in by_state.items() for job in _telling(state, found))


def _telling(state: str, jobs: list[Job]) -> list[Job]:
    if state == "running":
        return heapq.nsmallest(MAX_LISTED, jobs, key=lambda j: (not j.orphaned, j.since or 0))
    if state == "dead":
        return heapq.nlargest(MAX_LISTED, jobs, key=lambda job: job.since or 0)
    jobs.sort(key=lambda job: -job.attempts)
    half = MAX_LISTED // 2
    return jobs[:half] + heapq.nlargest(half, jobs[half:], key=lambda job: job.failed_at or 0)


class Latest:
    """The last time that something happened, from stamps that other clocks wrote."""

    def __init__(self) -> None:
        self.at: float | None = None
        self._furthest = 0.0

    def note(self, stamps: Iterable[float | None], now: float) -> None:
        for stamp in filter(None, stamps):
            # A stamp from the future counts once, or it would hide a stall until its time came.
            if stamp <= now + CLOCK_SLACK_S or stamp > self._furthest:
                self.at = max(self.at or 0.0, min(stamp, now))
                self._furthest = max(self._furthest, stamp)
