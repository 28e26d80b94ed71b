"""The figures of a queue's states, from the source's reading and the SDK's view together."""

from collections.abc import Collection

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.engine.observe.workers import Workers
from headway.model.figures import EMPTY, Figure, Quality, combine, figure
from headway.model.readings import Job, QueueReading
from headway.model.samples import Suspect

MAX_RUNNING = 16
_ROUNDING_S = 0.01


def figure_of(jobs: Collection[Job], now: float) -> Figure:
    ages = [now - job.since for job in jobs if job.since is not None]
    stamped = all(job.since is not None and not job.at_least for job in jobs)
    return figure(len(jobs), max(ages, default=None), oldest_is="exact" if stamped else "at_least")


def pending_with(reading: QueueReading, held: Collection[Job], now: float) -> Figure:
    return combine(reading.pending, figure_of(held, now)) if held else reading.pending


def with_earlier_age(view: PollView, new: Figure, old: Figure, front: str | None) -> Figure:
    """An age that is only a lower bound begins again at a restart. Carry the old one over."""
    previous, age_s = view.previous, new.oldest_s or 0.0
    if not (previous and view.gap_s and new.count and old.oldest_s) or new.oldest_is == "exact":
        return new
    watched_s = view.now - view.watched_since - view.reading.lag_s - view.limits.poll
    if age_s < watched_s:
        return new  # Its oldest job came after the break, so nothing has been lost.
    passed_s = view.now - previous.at
    if front is not None and front == view.old.front:
        quality: Quality = "estimate" if old.oldest_is == "estimate" else "at_least"
        earlier_s = old.oldest_s + passed_s
    elif view.gap_s <= view.spans.horizon and new.count >= policy.HALF * (old.count or 0):
        # The front may have moved on, so the wait is taken to be what it was.
        has_moved = front is not None or (view.reading.started_at or 0) > previous.at
        quality, earlier_s = "estimate", old.oldest_s + (0 if has_moved else passed_s)
    else:
        return new
    if earlier_s <= age_s:
        return new
    return figure(new.count, earlier_s, count_is=new.count_is, oldest_is=quality)


def overdue_age(reading: QueueReading) -> float | None:
    age = reading.overdue.oldest_s
    return age if age and age > reading.overdue_grace_s else None


def ready_age(reading: QueueReading, held: Collection[Job], now: float) -> float | None:
    """The age of the oldest job that is waiting for nothing but a worker."""
    pending, overdue = reading.pending, reading.overdue
    if overdue.count and pending.count == overdue.count:
        return figure_of(held, now).oldest_s
    if overdue.count and (overdue.oldest_s or 0) >= (pending.oldest_s or 0) - _ROUNDING_S:
        return None  # The overdue job hides the age of the others.
    return pending_with(reading, held, now).oldest_s


def running_jobs(
    reading: QueueReading, workers: Workers, orphaned: Collection[str]
) -> tuple[Job, ...]:
    """The oldest running jobs: the source's, with what only their workers know added."""
    if not (reading.jobs or workers.running):
        return ()
    reported = {job.id: job for job in workers.running}
    marked = [job for job in reading.jobs if job.state == "running" and job.id not in orphaned]
    if reading.running.count is None or reading.running.count_is == "estimate":
        jobs = workers.running if workers.present and not workers.unfollowed else marked
    elif any(job.id in reported for job in marked) or not (marked and reported):
        jobs = [_enriched(job, reported.get(job.id)) for job in marked]
    else:
        # The workers know their jobs by other ids, or have moved on to the next ones.
        oldest = workers.running[0].since or 0
        jobs = [
            *(job for job in marked if (job.since or oldest) < oldest - policy.STAMP_SLACK_S),
            *workers.running,
        ]
    return tuple(sorted(jobs, key=lambda job: job.since or float("inf"))[:MAX_RUNNING])


def _enriched(job: Job, reported: Job | None) -> Job:
    if reported is None:
        return job
    attempts = max(job.attempts, reported.attempts)
    return structs.replace(reported, since=job.since or reported.since, attempts=attempts)


def running_figure(view: PollView, running: tuple[Job, ...]) -> Figure:
    known = view.reading.running
    unsure = known.count_is == "estimate" and view.workers.present
    if view.sees.reports and (known.count is None or unsure):
        return figure_of(view.workers.running, view.now)
    if known.count and known.oldest_s is None and running and running[0].since:
        return figure(known.count, view.now - running[0].since, count_is=known.count_is)
    return known


def dead_figure(reading: QueueReading, dead: tuple[Job, ...], now: float) -> Figure:
    """Where the broker keeps no dead jobs, those that workers lately told of are a floor."""
    if reading.dead.count is not None or not dead:
        return reading.dead
    age = now - (dead[-1].since or now)
    return figure(len(dead), age, count_is="at_least", oldest_is="at_least")


def max_attempts(view: PollView, suspects: tuple[Suspect, ...]) -> int | None:
    jobs = [*view.present.values(), *(suspect.job for suspect in suspects)]
    attempts = [job.attempts for job in jobs if job.state != "dead"]
    if attempts or view.sees.reports or view.reading.retrying == EMPTY:
        return max(attempts, default=0)
    return None


def consumers_of(view: PollView, pending: Figure) -> int | None:
    workers = view.workers
    if view.reading.workers is not None:
        return len(set(view.reading.workers) - workers.gone_names)
    if view.reading.consumers is not None:
        return max(view.reading.consumers, len(workers.live))
    if not view.sees.reports:
        return len(workers.live) if workers.unfollowed else None
    # A plain loop is seen only once it runs a job, so one may be idling unseen.
    if view.partly_reported and not workers.live:
        return None
    sure = workers.live or pending.count or view.reports.fleet_reports or view.old.vanished
    return len(workers.live) if sure else None
