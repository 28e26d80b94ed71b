"""Follows the jobs that have lately run out of attempts."""

from msgspec import structs

from headway.engine.baselines.errors import each_death_matters
from headway.engine.observe.view import PollView
from headway.model.readings import Job

MAX_DEAD = 5


def follow_deaths(view: PollView) -> tuple[tuple[Job, ...], int, bool]:
    """The latest dead jobs within the horizon, how many are new, and whether the source told."""
    reading, since = view.reading, view.now - view.spans.horizon
    if not (view.old.dead or view.listed or view.reports.counted or view.by_source.failed):
        return (), 0, False
    source_knows = reading.dead.count is not None and not _named_only_by_workers(view)
    new = [
        structs.replace(failed.job, since=failed.at)
        for failed in (view.by_source if source_knows else view.outcomes).failed
        if failed.job.state == "dead" and failed.at > since
    ]
    expected = sum(each.job.state == "dead" and each.at > since for each in view.by_source.expected)
    deaths = (
        len(new) + expected
        if source_knows
        else sum(each.tally.dead for each in view.reports.counted)
    )
    jobs = {job.id: job for job in (*view.old.dead, *new) if (job.since or 0) > since}
    listed = {job.id for job in reading.jobs if job.state == "dead"}
    if source_knows and reading.dead.count == len(listed):
        # One that has been deleted or put back has been reviewed.
        jobs = {key: job for key, job in jobs.items() if key in listed}
    jobs = {key: job for key, job in jobs.items() if key not in view.outcomes.recovered}
    latest = sorted(jobs.values(), key=lambda job: job.since or 0, reverse=True)
    # Ordinary deaths must not push out one that is to be told.
    told = [job for job in latest[MAX_DEAD:] if each_death_matters(view.limits, job)]
    room = MAX_DEAD - sum(each_death_matters(view.limits, job) for job in latest[:MAX_DEAD])
    return (*latest[:MAX_DEAD], *told[:room]), deaths, source_knows


def _named_only_by_workers(view: PollView) -> bool:
    """A source that lags only counts the dead, and later than the workers name them."""
    jobs = (*view.old.dead, *(failed.job for failed in view.outcomes.failed))
    named = any(job.state == "dead" and not job.id.startswith("~") for job in jobs)
    return view.reading.keeps_only_quarantined or (named and view.reading.lag_s > 0)
