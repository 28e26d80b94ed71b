"""Sorts what one poll found by task, and lists its failures."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from headway.engine.observe.flow import task_runs
from headway.engine.observe.outcomes import Failed, Outcomes, failed_attempts
from headway.engine.observe.view import PollView
from headway.model.figures import Histogram, bucket_seconds
from headway.model.readings import Job
from headway.model.reports import Tally
from headway.model.samples import Sample, add_counts
from headway.model.work import NO_TASK, FailedJob, TaskWork, Work


def work_of(view: PollView, sample: Sample, running: tuple[Job, ...]) -> Work | None:
    """None if nothing has happened, and nothing waits or runs."""
    reading, counted = view.reading, view.reports.counted
    if not (counted or reading.completions or view.listed or sample.pending.count):
        return Work(_added(_dropped(sample))) if sample.flow.drops else None
    by_reports = view.sees.reports or (bool(counted) and reading.completions is None)
    if by_reports:
        parts = [part for each in counted for part in _reported(each.tally)]
        parts += _deaths_that_only_the_source_knows(view)
    else:
        parts = list(_read(view))
    pending, pending_is_estimate = pending_by_task(view)
    return Work(
        tasks=_added([*parts, *_dropped(sample)]),
        is_estimate=not view.sees.reports or view.partly_reported,
        failures=_failures(view),
        pending=pending,
        pending_is_estimate=pending_is_estimate,
        running=tuple(view.workers.running) or running,
    )


def pending_by_task(view: PollView) -> tuple[dict[str, int], bool]:
    """The backlog by task, and whether it is scaled up from a sample."""
    figure, read = view.reading.pending, view.reading.pending_tasks
    count, sampled = figure.count or 0, sum(read.values())
    pending = Counter(job.task or NO_TASK for job in view.held)
    if count and sampled:
        pending.update({task: round(jobs * count / sampled) for task, jobs in read.items()})
    elif count:
        pending[NO_TASK] += count
    return dict(+pending), bool(count) and (sampled != count or figure.count_is != "exact")


def _reported(tally: Tally) -> Iterator[tuple[str, TaskWork]]:
    runs, waits = task_runs(tally), tally.task_waits
    if not waits and len(tally.tasks) == 1:
        waits = dict.fromkeys(tally.tasks, tally.waits)
    deaths = tally.task_deaths or Counter(f.task for f in tally.failures if f.final and f.task)
    named = {
        name: TaskWork(
            *tally.tasks.get(name, (0, 0)),
            died=deaths.get(name, 0),
            busy_s=tally.task_seconds.get(name) or _seconds(runs.get(name, {})),
            runs=runs.get(name, {}),
            waits=waits.get(name, {}),
        )
        for name in {*tally.tasks, *waits}
    }
    yield from named.items()
    succeeded = tally.succeeded - sum(each.succeeded for each in named.values())
    failed = tally.failed - sum(each.failed for each in named.values())
    if succeeded > 0 or failed > 0 or (tally.waits and not named):
        ran = {} if named else tally.runs
        died = max(0, min(failed, tally.dead - sum(each.died for each in named.values())))
        waited = {} if named else tally.waits
        yield (
            NO_TASK,
            TaskWork(max(0, succeeded), max(0, failed), died, 0, _seconds(ran), ran, waited),
        )


def _deaths_that_only_the_source_knows(view: PollView) -> Iterator[tuple[str, TaskWork]]:
    """A plain loop reports that an attempt failed, and its table that it was the last."""
    if view.previous and not any(process.report.system for process in view.reports.processes):
        said = {each.job.id for each in _all(view.outcomes) if each.job.state == "dead"}
        for each in _all(view.by_source):
            if each.job.state == "dead" and each.job.id not in said:
                yield each.job.task or NO_TASK, TaskWork(died=1)


def _read(view: PollView) -> Iterator[tuple[str, TaskWork]]:
    reading = view.reading
    tasks = {name: (done.succeeded, done.runs) for name, done in reading.tasks.items()}
    if reading.completions and not tasks:
        tasks[NO_TASK] = reading.completions, reading.runs
    for name, (succeeded, runs) in tasks.items():
        waits = reading.waits if len(tasks) == 1 else {}
        yield name, TaskWork(succeeded, busy_s=_seconds(runs), runs=runs, waits=waits)
    # The first read of all lists failures of any age.
    for each in _all(view.by_source) if view.previous else ():
        died = int(each.job.state == "dead")
        yield each.job.task or NO_TASK, TaskWork(failed=each.count, died=died)


def _dropped(sample: Sample) -> list[tuple[str, TaskWork]]:
    return [(drop.task or NO_TASK, TaskWork(dropped=drop.count)) for drop in sample.flow.drops]


def _added(parts: list[tuple[str, TaskWork]]) -> dict[str, TaskWork]:
    by_name: dict[str, list[TaskWork]] = {}
    for name, part in parts:
        by_name.setdefault(name, []).append(part)
    return {name: alike[0] if len(alike) == 1 else _sum(alike) for name, alike in by_name.items()}


def _sum(parts: list[TaskWork]) -> TaskWork:
    return TaskWork(
        sum(each.succeeded for each in parts),
        sum(each.failed for each in parts),
        sum(each.died for each in parts),
        sum(each.dropped for each in parts),
        sum(each.busy_s for each in parts),
        add_counts(each.runs for each in parts),
        add_counts(each.waits for each in parts),
    )


def _seconds(runs: Histogram) -> float:
    return sum(bucket_seconds(bucket) * jobs for bucket, jobs in runs.items())


def _all(outcomes: Outcomes) -> list[Failed]:
    return [*outcomes.failed, *outcomes.expected]


def _failures(view: PollView) -> tuple[FailedJob, ...]:
    jobs: dict[str, FailedJob] = {}
    for each in sorted(_all(view.outcomes), key=lambda failed: failed.at):
        if each.job.id:
            earlier = jobs.get(each.job.id)
            jobs[each.job.id] = _failed_job(each, each.count + (earlier.count if earlier else 0))
    for each in _all(view.by_source) if view.outcomes is not view.by_source else ():
        if each.job.state == "dead":
            said = jobs.get(each.job.id)
            jobs[each.job.id] = replace(said, final=True) if said else _failed_job(each, 0)
    return tuple(jobs.values())


def _failed_job(failed: Failed, count: int) -> FailedJob:
    job = failed.job
    return FailedJob(
        job_id=job.id,
        at=failed.at,
        attempts=failed_attempts(job),
        final=job.state == "dead",
        count=count,
        expected=failed.expected,
        ref=job.ref,
        task=job.task,
        error=job.error,
        where=failed.where,
        dependency=job.dependency,
        worker=job.worker,
        release=failed.release,
    )
