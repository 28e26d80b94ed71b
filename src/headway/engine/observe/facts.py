"""The small facts that each sample carries on from the one before."""

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.engine.observe.work import pending_by_task
from headway.model.canary import Canary
from headway.model.figures import Figure
from headway.model.samples import HeldWait, Sample, Streak

MAX_DEPENDENCIES = 32
MAX_THROTTLED = 5


def started_at(view: PollView, pending: Figure) -> float | None:
    reading, last = view.reading, view.last
    known = [
        view.old.started_at,
        *(each.at for each in view.reports.counted if each.tally.started),
        *(job.since for job in view.workers.running),
    ]
    # To a broker a prefetch looks like a start, so a worker's own word is preferred.
    if not (last and view.sees.reports) or view.sees.running or view.partly_reported:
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


def time_in(view: PollView) -> dict[str, float]:
    """One poll may find every job too young to have its service named."""
    weights = {name: weight * policy.CALL_DECAY for name, weight in view.old.time_in.items()}
    for job in view.workers.running:
        if job.dependency or view.now - (job.since or view.now) >= policy.NAMED_CALL_S:
            weights[job.dependency or ""] = weights.get(job.dependency or "", 0.0) + 1
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:MAX_DEPENDENCIES])


def held_wait(view: PollView, pending: Figure) -> HeldWait | None:
    oldest = min(view.held, key=lambda job: job.since or view.now, default=None)
    if oldest is None or (view.reading.pending.oldest_s or 0) >= (pending.oldest_s or 0):
        return None
    worker = oldest.worker or view.workers.holder_of(oldest.id)
    behind = next((job for job in view.workers.running if job.worker == worker), None)
    return HeldWait(worker, behind, (view.reading.pending.oldest_s or 0) < policy.FRESH_S)


def flood(view: PollView) -> tuple[str, float] | None:
    pending, _ = pending_by_task(view)
    if (jobs := sum(pending.values())) < policy.REAL_BACKLOG_JOBS:
        return None
    task = max(pending, key=pending.__getitem__)
    share = pending[task] / jobs
    return (task, round(share, 2)) if task and share > policy.MAJORITY else None


def throttling(view: PollView) -> tuple[tuple[str, ...], tuple[str, float] | None]:
    """The tasks that a worker's rate limit holds back, and the longest wait of any other."""
    if not (limited := view.workers.throttled()):
        return (), None
    waiting = dict(view.reading.waiting_since)
    for job in view.held:
        if job.task and job.since:
            waiting[job.task] = min(job.since, waiting.get(job.task, job.since))
    if waiting:  # A worker's limit may be on a task of another of its queues.
        limited &= waiting.keys()
    others = [(task, since) for task, since in waiting.items() if task not in limited]
    starved = min(others, key=lambda item: item[1], default=None) if limited else None
    return tuple(sorted(limited)[:MAX_THROTTLED]), starved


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
