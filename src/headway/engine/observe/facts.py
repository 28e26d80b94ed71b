"""The small facts that each sample carries on from the one before."""

import math

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.model.canary import Canary
from headway.model.figures import Figure, bucket_seconds
from headway.model.samples import Flow, Sample, Streak

MAX_DEPENDENCIES = 32


def started_at(view: PollView, pending: Figure) -> float | None:
    reading, last = view.reading, view.last
    known = [
        view.old.started_at,
        *(each.at for each in view.reports.counted if each.tally.started),
        *(job.since for job in view.workers.running),
    ]
    # To a broker a prefetch looks like a start, so a worker's own word is preferred.
    if not (last and view.sees.reports and not view.sees.running):
        known.append(reading.started_at)
    blind = not view.sees.reports and reading.started_at is None
    if blind and last and _has_moved(last, pending, view.now):
        known.append(view.now)
    return _latest(view.now, *known)


def succeeded_at(view: PollView) -> float | None:
    return _latest(view.now, view.old.succeeded_at, view.outcomes.succeeded_at)


def outage_at(view: PollView, streaks: tuple[Streak, ...]) -> float | None:
    """The last time that so many jobs failed that not all of them could be followed."""
    is_on = any(streak.jobs >= policy.UNFOLLOWABLE_JOBS for streak in streaks)
    return view.now if is_on else view.old.outage_at


def usual_run(view: PollView, flow: Flow, pending: Figure) -> tuple[float | None, int]:
    """A geometric mean, which a few stuck jobs hardly move. It stands still in trouble."""
    usual, of = view.old.usual_run_s, view.old.usual_of
    jobs = sum(flow.runs.values())
    is_troubled = (pending.oldest_s or 0) > view.spans.untroubled_wait
    if not jobs or (of >= policy.USUAL_RUN_SETTLED_JOBS and is_troubled):
        return usual, of
    logs = sum(math.log(bucket_seconds(bucket)) * n for bucket, n in flow.runs.items())
    logs += of * math.log(usual or 1)
    return math.exp(logs / (of + jobs)), min(of + jobs, policy.USUAL_RUN_JOBS)


def dependency_passed_at(view: PollView) -> dict[str, float]:
    passes = view.outcomes.passes.items()
    new = {name: view.now for (scope, name), n in passes if n and scope == "dependency"}
    latest = sorted((view.old.dependency_passed_at | new).items(), key=lambda item: -item[1])
    return dict(latest[:MAX_DEPENDENCIES])


def vanished(view: PollView, consumers: int | None) -> tuple[str, float] | None:
    if consumers != 0:
        return None
    if left := view.workers.left:
        report = left[-1].report
        # A plain loop that is ended by SIGTERM says no goodbye, and its successor idles unseen.
        crashed = report.serves is not None and report.end != "goodbye"
        return (report.worker, left[-1].heard_at) if crashed else None
    old = view.old.vanished
    return old if old and view.now - old[1] < policy.CARRIED_S else None


def canary(view: PollView) -> Canary | None:
    """A restarted monitor knows of no earlier canary, but their record still stands."""
    new, old = view.reading.canary, view.previous.canary if view.previous else None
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
    aged_s = (pending.oldest_s or 0) - (last.pending.oldest_s or 0)
    return aged_s < policy.MOVED_SHARE * (now - last.at)
