"""The figures of a queue's states, from the source's reading and the SDK's view together."""

from collections.abc import Collection

from msgspec import structs

from headway.model.figures import Figure, combine, figure
from headway.model.readings import Job, QueueReading
from headway.window.workers import Workers

MAX_RUNNING = 16


def figure_of(jobs: Collection[Job], now: float) -> Figure:
    """A job with no stamp is at least as old as its time in a worker's hands."""
    ages = [now - since for job in jobs if (since := job.since or job.held_at) is not None]
    stamped = all(job.since is not None and job.since != job.held_at for job in jobs)
    return figure(len(jobs), max(ages, default=None), oldest_is="exact" if stamped else "at_least")


def pending_with(reading: QueueReading, held: Collection[Job], now: float) -> Figure:
    return combine(reading.pending, figure_of(held, now)) if held else reading.pending


def ready_age(reading: QueueReading, held: Collection[Job], now: float) -> float | None:
    """The age of the oldest job that is waiting for nothing but a worker."""
    pending, overdue = reading.pending, reading.overdue
    if overdue.count and pending.count == overdue.count:
        return figure_of(held, now).oldest_s
    if overdue.count and (overdue.oldest_s or 0) >= (pending.oldest_s or 0) - 0.01:
        return None  # The overdue job hides the age of the others.
    return pending_with(reading, held, now).oldest_s


def running_jobs(
    reading: QueueReading, workers: Workers, orphaned: Collection[str]
) -> tuple[Job, ...]:
    """The oldest running jobs: the source's, with what only their workers know added."""
    reported = {job.id: job for job in workers.running}
    marked = [job for job in reading.jobs if job.state == "running" and job.id not in orphaned]
    if reading.running.count is None or reading.running.count_is == "estimate":
        jobs = workers.running if workers.present else marked
    elif any(job.id in reported for job in marked) or not (marked and reported):
        jobs = [_enriched(job, reported.get(job.id)) for job in marked]
    else:
        # The workers know their jobs by other ids, or have moved on to the next ones.
        oldest = workers.running[0].since or 0
        jobs = [*(job for job in marked if (job.since or oldest) < oldest - 2), *workers.running]
    return tuple(sorted(jobs, key=lambda job: job.since or float("inf"))[:MAX_RUNNING])


def _enriched(job: Job, reported: Job | None) -> Job:
    if reported is None:
        return job
    attempts = max(job.attempts, reported.attempts)
    return structs.replace(reported, since=job.since or reported.since, attempts=attempts)


def consumers_of(reading: QueueReading, workers: Workers, instrumented: bool) -> int | None:
    if reading.workers is not None:
        gone = {process.report.worker for process in workers.left}
        if workers.live:
            gone -= {process.report.worker for process in workers.live}
        return len(set(reading.workers) - gone)
    return len(workers.live) if instrumented else None
