"""Entries that a consumer has handed back with XNACK. They have no owner and an idle time of -1."""

from collections.abc import Iterable

from headway.model.figures import Figure, Quality
from headway.model.readings import Job
from headway.sources.redis.link import text
from headway.sources.sampling import aged, estimate
from headway.sources.streams.ids import time_of

GIVEN_UP = 2**63 - 1
"""The delivery count after XNACK FATAL."""


class Released:
    def __init__(self) -> None:
        self._since: dict[tuple[bytes, int], float] | None = None
        """By id and deliveries. Redis does not keep the time, so it is that of the first sight."""
        self.first: str | None = None
        """The id of the one that has waited longest."""

    def take(
        self, unacked: Iterable[tuple[bytes, bytes, int, int]], count: int, now: float
    ) -> tuple[Figure, Figure, list[Job]]:
        """Of `count` such entries: those that wait, those that were given up, and their jobs."""
        known, self._since, jobs = self._since, {}, []
        for entry, _, idle_ms, deliveries in unacked:
            if idle_ms >= 0:
                continue
            is_dead = deliveries == GIVEN_UP
            # One that was given up before the watch began has not just died.
            seen_at = min(time_of(entry) or now, now) if is_dead and known is None else now
            at = self._since[entry, deliveries] = (known or {}).get((entry, deliveries), seen_at)
            if is_dead:
                jobs.append(Job(text(entry), "dead", at, error="XNACK FATAL"))
            else:
                jobs.append(Job(text(entry), "pending", at, deliveries, at_least=True))
        dead = [job.since for job in jobs if job.state == "dead"]
        waiting = sorted((job.since or now, job.id) for job in jobs if job.state == "pending")
        self.first = waiting[0][1] if waiting else None
        more = estimate(max(0, count - len(jobs)), [job.state for job in jobs] * 2)
        count_is: Quality = "estimate" if dead and count > len(jobs) else "exact"
        since = (at for at, _ in waiting)
        return (
            aged(len(waiting) + more["pending"], since, now, count_is, "at_least"),
            aged(len(dead) + more["dead"], dead, now, count_is, "estimate"),
            jobs,
        )
