"""The small facts that each sample carries on from the one before."""

import math

from msgspec import structs

from headway.model.canary import Canary
from headway.model.figures import Figure, bucket_seconds
from headway.model.samples import DAY_S, Flow, Sample, Streak
from headway.window.sight import Sight

MAX_DEPENDENCIES = 32
USUAL_OF = 500
"""About how many of the latest jobs make up the usual run time."""


def started_at(sight: Sight, pending: Figure) -> float | None:
    reading, last = sight.reading, sight.last
    known = [
        sight.old.started_at,
        *(each.at for each in sight.crew.counted if each.tally.started),
        *(job.since for job in sight.workers.running),
    ]
    # To a broker a prefetch looks like a start, so a worker's own word is preferred.
    if not (last and sight.instrumented and reading.running.count is None):
        known.append(reading.started_at)
    blind = not sight.instrumented and reading.started_at is None
    if blind and last and _has_moved(last, pending, sight.now):
        known.append(sight.now)
    return _latest(sight.now, *known)


def succeeded_at(sight: Sight) -> float | None:
    return _latest(sight.now, sight.old.succeeded_at, sight.outcomes.succeeded_at)


def outage_at(sight: Sight, streaks: tuple[Streak, ...]) -> float | None:
    """The last time that so many jobs failed that not all of them could be followed."""
    return sight.now if any(s.is_wide and s.jobs > 4 for s in streaks) else sight.old.outage_at


def usual_run(sight: Sight, flow: Flow, pending: Figure) -> tuple[float | None, int]:
    """A geometric mean, which a few stuck jobs hardly move. It stands still in trouble."""
    usual, of = sight.old.usual_run_s, sight.old.usual_of
    jobs = sum(flow.runs.values())
    if not jobs or (of >= 20 and (pending.oldest_s or 0) > sight.limits.wait.warn / 4):
        return usual, of
    logs = sum(math.log(bucket_seconds(bucket)) * n for bucket, n in flow.runs.items())
    logs += of * math.log(usual or 1)
    return math.exp(logs / (of + jobs)), min(of + jobs, USUAL_OF)


def dependency_passed_at(sight: Sight) -> dict[str, float]:
    passes = sight.outcomes.passes.items()
    new = {name: sight.now for (scope, name), n in passes if n and scope == "dependency"}
    latest = sorted((sight.old.dependency_passed_at | new).items(), key=lambda item: -item[1])
    return dict(latest[:MAX_DEPENDENCIES])


def vanished(sight: Sight, consumers: int | None) -> tuple[str, float] | None:
    if consumers != 0:
        return None
    if left := sight.workers.left:
        report = left[-1].report
        # A plain loop that is ended by SIGTERM says no goodbye, and its successor idles unseen.
        crashed = report.serves is not None and report.end != "goodbye"
        return (report.worker, left[-1].heard_at) if crashed else None
    old = sight.old.vanished
    return old if old and sight.now - old[1] < DAY_S else None


def canary(sight: Sight) -> Canary | None:
    """A restarted monitor knows of no earlier canary, but their record still stands."""
    new, old = sight.reading.canary, sight.previous.canary if sight.previous else None
    if new is None or old is None or new.succeeded_at is not None:
        return new
    due_at = old.due_at or new.due_at
    return structs.replace(new, due_at=due_at, succeeded_at=old.succeeded_at, depth=old.depth)


def _latest(now: float, *instants: float | None) -> float | None:
    return max((min(at, now) for at in instants if at is not None), default=None)


def _has_moved(last: Sample, pending: Figure, now: float) -> bool:
    """For a source that records no starts: has a job left the backlog since the last poll?"""
    if not last.pending.count or pending.count is None:
        return False
    if pending.count < last.pending.count and pending.count_is == "exact":
        return True
    if pending.oldest_is != "exact" or last.pending.oldest_is != "exact":
        return False
    return (pending.oldest_s or 0) < (last.pending.oldest_s or 0) + (now - last.at) / 2
