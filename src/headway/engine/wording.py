"""Puts each typed finding into a summary, advice and the figures behind them."""

import math
from functools import singledispatch
from typing import NamedTuple

from headway.engine import policy
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.streaks import dependency_of, error_of
from headway.engine.rules import canary, failures, jobs, pace, standstill
from headway.engine.trend import rate
from headway.model.canary import Stage
from headway.model.durations import MINUTE_S, say_duration
from headway.model.readings import Job
from headway.model.samples import NO_RESULT, UNKNOWN_ERROR
from headway.model.status import Evidence, Finding
from headway.model.wording import WORDS, counted, say_rate


class Words(NamedTuple):
    summary: str
    advice: str
    figures: Evidence = {}  # noqa: RUF012


def word(found: TypedFinding, f: Features) -> Finding:
    summary, advice, figures = _words(found, f)
    pending = f.latest.pending
    evidence = {"pending": pending.count, "oldest_pending_s": pending.oldest_s, **figures}
    known: Evidence = {
        key: round(value, 2) if isinstance(value, float) else value
        for key, value in evidence.items()
        if value is not None and value != []
    }
    return Finding(found.cause, found.status, summary, advice, found.subject, known, found.basis)


def say_wait(f: Features) -> str:
    """The sentence that most summaries open with."""
    pending = f.latest.pending
    waited = WORDS[pending.oldest_is] + say_duration(f.wait_s or pending.oldest_s or 0)
    if pending.count == 1:
        return f"One job has waited {waited}."
    return f"The oldest of {WORDS[pending.count_is]}{pending.count:,} jobs has waited {waited}."


@singledispatch
def _words(found: TypedFinding, f: Features) -> Words:
    raise NotImplementedError(f"{type(found).__name__} has no wording")


def _after_wait(f: Features, sentence: str) -> str:
    return sentence if f.wait_level == "ok" else f"{say_wait(f)} {sentence}"


def _check(dependency: str | None) -> str:
    return f"Check {dependency}. Restarting or adding workers will not help."


def _named(job: Job) -> str:
    return f"{job.id} ({job.task})" if job.task else job.id


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


_START_A_WORKER = "Start a worker on this queue."
_LAST_DEPLOY = "Look at the last deploy."
_THROTTLED = "Raise the rate limit, or the wait limit. More workers will not help."

# Standstills.


@_words.register
def _paused(found: standstill.Paused, f: Features) -> Words:
    return Words(f"{say_wait(f)} The queue is paused.", "Resume it when ready.")


@_words.register
def _no_consumer(found: standstill.NoConsumer, f: Features) -> Words:
    known = f.latest.consumers == 0
    who = "No worker listens to this queue." if known else "No worker has been seen to serve it."
    return Words(f"{say_wait(f)} {who}", _START_A_WORKER, {"consumers": f.latest.consumers})


@_words.register
def _vanished(found: standstill.Vanished, f: Features) -> Words:
    ago_s = f.now - found.at
    return Words(
        f"The last worker, {found.worker}, vanished {say_duration(ago_s)} ago without a goodbye.",
        _START_A_WORKER,
        {"consumers": 0, "worker": found.worker, "silent_s": ago_s},
    )


@_words.register
def _stalled(found: standstill.Stalled, f: Features) -> Words:
    consumers, other = f.latest.consumers, found.busy_with
    summary = f"{say_wait(f)} Nothing has started for {say_duration(f.quiet_s)}"
    advice = "Restart the workers. A job that they hold may run twice."
    if other:
        summary += f", as its workers are busy with the queue {other}."
        advice = f"Look at {other}, or give this queue a worker of its own."
    elif consumers:
        summary += f", although {counted(consumers, 'worker')} {_are(consumers)} alive."
    else:
        summary += "."
        advice = "Check that the workers run, and restart them. A job that they hold may run twice."
    figures: Evidence = {"no_progress_s": f.quiet_s, "consumers": consumers, "busy_with": other}
    return Words(summary, advice, figures)


@_words.register
def _hung(found: standstill.Hung, f: Features) -> Words:
    oldest, count = found.oldest, f.latest.running.count or len(f.facts.running)
    subject = f"Job {oldest.id}" if count == 1 else f"The oldest of {count:,} running jobs"
    summary = f"{subject} has run for {say_duration(f.run_s)}"
    if usual := f.facts.usual_run_s:
        summary += f", where {say_duration(usual)} is usual"
    summary += "." if count == 1 else ", and none is finishing."
    if oldest.stack:
        summary += f" It is at {oldest.stack[-1]}."
    if f.is_blocked:
        summary = f"{say_wait(f)} {summary}"
    where = f"the call to {oldest.dependency}" if oldest.dependency else "what it is stuck in"
    advice = f"Add a timeout to {where}. A restart frees the worker, but the job may run twice."
    return Words(summary, advice, _run_figures(f, oldest))


@_words.register
def _held_in_calls(found: standstill.HeldInCalls, f: Features) -> Words:
    count = found.calls
    if count == f.latest.slots:
        held = "The only slot is" if count == 1 else f"All {count:,} slots are"
    else:
        held = f"{counted(count, 'job')} {_are(count)}"
    summary = (
        f"{held} held in {'a call' if count == 1 else 'calls'} to {found.dependency}, "
        f"for up to {say_duration(f.age(found.longest))}."
    )
    figures = _run_figures(f, found.longest) | {"held": count}
    return Words(_after_wait(f, summary), _check(found.dependency), figures)


def _run_figures(f: Features, job: Job) -> Evidence:
    return {
        "running": f.latest.running.count,
        "oldest_running_s": f.age(job),
        "usual_run_s": f.facts.usual_run_s,
        "slots": f.latest.slots,
        "worker": job.worker,
        "stack": list(job.stack),
    }


@_words.register
def _unacknowledged(found: standstill.Unacknowledged, f: Features) -> Words:
    return Words(
        f"Workers hold {counted(found.messages, 'message')}, the oldest for at least "
        f"{say_duration(f.run_s)}, and acknowledge none.",
        "Find where they are stuck, and add a timeout. After a restart a job may run twice.",
        {"unacked": found.messages, "oldest_running_s": f.run_s, "consumers": f.latest.consumers},
    )


@_words.register
def _worker_stands_still(found: standstill.WorkerStandsStill, f: Features) -> Words:
    return Words(
        f"Worker {found.worker} holds jobs and has started or finished none for "
        f"{say_duration(found.still_s)}, while other workers get on.",
        f"Restart {found.worker}. A job that it holds may run twice.",
        {"silent_s": found.still_s},
    )


@_words.register
def _scheduler_stalled(found: standstill.SchedulerStalled, f: Features) -> Words:
    return Words(
        f"A scheduled job fell due {say_duration(found.overdue_s)} ago, and nothing has moved it "
        "to the queue.",
        "Start the scheduler, which most systems run in a worker. RQ needs --with-scheduler.",
        {"overdue_s": found.overdue_s},
    )


# Slowness.


@_words.register
def _overloaded(found: pace.Overloaded, f: Features) -> Words:
    trend, have = f.trend, f.latest.slots or f.latest.consumers
    arrivals, service = rate(trend.busy, "arrivals"), trend.service
    rates, advice, needed = "Jobs arrive faster than they leave", "Add workers.", None
    if arrivals and service and arrivals > service:
        rates = f"{say_rate(arrivals * MINUTE_S)} arrive a minute and {say_rate(service * MINUTE_S)} leave"
        # The measured rate is preferred to the run time: it includes the time between jobs.
        load = have * arrivals / service if have else arrivals * (f.mean_run_s or 0)
        if needed := math.ceil(policy.NEEDED_SLACK * load) or None:
            unit = "worker" if have and not f.latest.slots else "slot"
            now = f", against {have} now" if have else ""
            needed = max(needed, (have or 0) + 1)
            advice = f"Add workers: it takes {counted(needed, unit)} to keep up{now}."
    if f.latest.throttled:
        advice, needed = _THROTTLED, None
    if forecast_s := trend.forecast_s:
        rates += f", so a new job will wait about {say_duration(forecast_s)}"
    figures: Evidence = {
        "arrivals_per_min": arrivals and arrivals * MINUTE_S,
        "completions_per_min": service and service * MINUTE_S,
        "forecast_wait_s": forecast_s,
        "mean_run_s": f.mean_run_s,
        "workers": have,
        "workers_needed": needed,
    }
    return Words(f"{say_wait(f)} {rates}.", advice, figures)


@_words.register
def _slowed(found: pace.Slowed, f: Features) -> Words:
    run_s, usual = found.run_s, found.usual_run_s
    summary = f"{say_wait(f)} Jobs take {say_duration(run_s)}, where {say_duration(usual)} is usual"
    figures: Evidence = {
        "run_s": run_s,
        "usual_run_s": usual,
        "forecast_wait_s": f.trend.forecast_s,
    }
    if name := found.subject:
        return Words(f"{summary}, and spend the time in calls to {name}.", _check(name), figures)
    advice = "Find what has slowed them, starting with the last deploy and the database."
    return Words(f"{summary}.", advice, figures)


@_words.register
def _long_wait(found: pace.LongWait, f: Features) -> Words:
    limit, clear_s = f.limits.wait, f.trend.clear_s
    over = say_duration(limit.critical if f.wait_level == "critical" else limit.warn)
    summary = f"{say_wait(f)} That is over the limit of {over}."
    advice = "Add workers, or raise the limit if this wait does no harm."
    if f.latest.throttled:
        summary += " A rate limit holds the jobs back."
        advice = _THROTTLED
    elif f.is_blocked:
        summary += f" Jobs that have run for up to {say_duration(f.run_s)} occupy the workers."
        advice = "If that is normal, add workers or give the long jobs a queue of their own."
    elif clear_s:
        summary += f" The backlog is shrinking, and should clear in {say_duration(clear_s)}."
    return Words(summary, advice, {"limit_s": limit.warn, "drain_s": clear_s})


@_words.register
def _long_run(found: pace.LongRun, f: Features) -> Words:
    job = found.job
    summary = f"{f'Job {job.id}' if job else 'A job'} has run for {say_duration(f.run_s)}"
    summary += f", over the limit of {say_duration(f.limits.run.warn)}."
    if job and job.stack:
        summary += f" It is at {job.stack[-1]}."
    advice = "Other jobs finish. Add a timeout, or raise the limit if this job is just long."
    stack = list(job.stack) if job else None
    return Words(summary, advice, {"oldest_running_s": f.run_s, "stack": stack})


@_words.register
def _long_retry(found: pace.LongRetry, f: Features) -> Words:
    return Words(
        f"A job has been retrying for {say_duration(found.retrying_s)}, over the limit of "
        f"{say_duration(found.limit_s)}.",
        "Look at its error, and at the back-off between attempts.",
        {"retrying": f.latest.retrying.count, "oldest_retrying_s": found.retrying_s},
    )


# Failures.


@_words.register
def _outage(found: failures.Outage, f: Features) -> Words:
    streak, without_s, error = found.streak, found.without_success_s, error_of(found.streak)
    what = f"{streak.name} job" if streak.scope == "task" else "job"
    if streak.passed_at and without_s < f.limits.wait.warn:
        delay = f"Most {what}s have been failing for {say_duration(f.now - streak.since)}."
    elif streak.scope == "dependency":
        delay = f"No job that needs {streak.name} has succeeded for {say_duration(without_s)}."
    else:
        delay = f"No {what} has succeeded for {say_duration(without_s)}."
    delay, failed = _after_wait(f, delay), f"{counted(streak.jobs, 'different job')} failed"
    figures: Evidence = {
        "failed_jobs": streak.jobs,
        "without_success_s": without_s,
        "retrying": f.latest.retrying.count,
        "error": error,
        "task": streak.name if streak.scope == "task" else None,
        "where": streak.where,
    }
    if name := dependency_of(streak):
        how = "and gave no result" if error == NO_RESULT else f"({error})"
        return Words(f"{delay} {failed} in calls to {name} {how}.", _check(name), figures)
    if isinstance(found, failures.NoResult):
        summary = f"{delay} {counted(streak.jobs, 'job')} returned without calling done()."
        advice = "Look for an early return or a swallowed error, starting with the last deploy."
        return Words(summary, advice, figures)
    where = f" at {streak.where}" if streak.where else ""
    return Words(f"{delay} {failed} with {error}{where}.", _LAST_DEPLOY, figures)


@_words.register
def _worker_fails(found: failures.WorkerFails, f: Features) -> Words:
    streak = found.streak
    error, dependency = error_of(streak), dependency_of(streak)
    how = f"{error} in {dependency}" if dependency else error
    return Words(
        f"Worker {streak.name} has failed {counted(streak.jobs, 'different job')} in "
        f"{say_duration(f.now - streak.since)} ({how}), while the other workers finished "
        f"{streak.others_passed:,}.",
        f"Restart {streak.name}, and compare its code and settings with the others.",
        {
            "failed_jobs": streak.jobs,
            "error": error,
            "others_succeeded": streak.others_passed,
            "others_failed": streak.others_failed,
        },
    )


# Single jobs.


@_words.register
def _poison(found: jobs.Poison, f: Features) -> Words:
    job, kills = found.suspect.job, found.suspect.kills
    figures: Evidence = {
        "attempts": job.attempts,
        "max_attempts": f.limits.max_attempts,
        "workers_killed": kills or None,
        "error": job.error,
        "task": job.task,
        "dependency": job.dependency,
    }
    if kills >= policy.POISON_KILLS:
        what = f"has killed its worker {counted(kills, 'time')}"
    else:
        what = f"keeps failing: {counted(job.attempts, 'attempt')}"
        what += f", the last with {job.error}" if job.error else ""
    if isinstance(found, jobs.LoneJobFailsInCalls):
        summary = f"Job {_named(job)} {what}, in a call to {job.dependency}."
        return Words(summary, _check(job.dependency), figures)
    summary = f"Job {_named(job)} {what}." + (" Other jobs succeed." if found.others_pass else "")
    return Words(summary, "Take this job out of the queue, and limit its attempts.", figures)


@_words.register
def _epidemic(found: jobs.Epidemic, f: Features) -> Words:
    job = found.example
    error = job.error or UNKNOWN_ERROR
    figures: Evidence = {"failed_jobs": found.jobs, "error": error, "attempts": job.attempts}
    summary = f"At least {found.jobs} different jobs keep failing with {error}"
    if job.dependency:
        return Words(f"{summary} in calls to {job.dependency}.", _check(job.dependency), figures)
    return Words(f"{summary}.", _LAST_DEPLOY, figures)


@_words.register
def _going_round(found: jobs.GoingRound, f: Features) -> Words:
    return Words(
        f"Workers keep handing messages back: {found.redeliveries:,} redeliveries against "
        f"{counted(found.acks, 'acknowledgement')} in {say_duration(found.span_s)}.",
        "Find the message in the workers' log. Reject it without requeueing, or give the "
        "queue a delivery limit.",
        {"redeliveries": found.redeliveries, "acks": found.acks},
    )


@_words.register
def _orphaned(found: jobs.Orphaned, f: Features) -> Words:
    first, job, orphans = found.first, found.first.job, found.orphans
    worker = f"its worker {job.worker}" if job.worker else "its worker"
    if first.lost:
        summary = (
            f"Job {_named(job)} is lost: {worker} went away {say_duration(f.now - first.since)} "
            "ago while running it, and the broker has no copy."
        )
        advice = "Enqueue it again if it is still needed, and find out why the worker died."
    else:
        state = "marked as running" if job.state == "running" else "reserved"
        summary = (
            f"Job {_named(job)} has been {state} for {say_duration(f.age(job))}, "
            f"but {worker} is gone."
        )
        advice = "Requeue it if it is safe to run twice, and find out why the worker died."
    if len(orphans) > 1:
        summary += f" {counted(len(orphans) - 1, 'more job')} went the same way."
    figures: Evidence = {
        "orphans": len(orphans),
        "lost": sum(orphan.lost for orphan in orphans),
        "age_s": f.age(job),
        "worker": job.worker,
    }
    return Words(summary, advice, figures)


@_words.register
def _dead_jobs(found: jobs.DeadJobs, f: Features) -> Words:
    job, count = found.latest, found.count
    when = f"{say_duration(f.age(job))} ago" + (f", with {job.error}" if job.error else "")
    if count == 1:
        summary = f"Job {_named(job)} ran out of attempts {when}."
    else:
        summary = f"{count:,} jobs ran out of attempts. The latest was {_named(job)}, {when}."
    advice = f"Review {'it: it' if count == 1 else 'them: they'} will not run again."
    figures: Evidence = {
        "died": count,
        "latest_s": f.age(job),
        "error": job.error,
        "task": job.task,
    }
    return Words(summary, advice, figures)


# Canaries.

_STAGES: dict[Stage, tuple[str, str]] = {
    "sending": ("It cannot be enqueued", "Check that Headway may write to this queue."),
    "waiting": ("No worker has picked it up", "Check that workers run and serve this queue."),
    "running": ("A worker took it and has not finished it", "Look at that worker's log."),
    "checking": ("It has not got through its checks", "Look at the canary checks."),
    "writing": ("It ran, but its result has not come back", "Look at the workers' logs."),
    "calling": ("Its URL has given no good answer", "Look at what serves that URL."),
    "done": ("The next has not been sent", "Look at Headway's log."),
}


@_words.register
def _canary(found: canary.CanaryStuck, f: Features) -> Words:
    stage, error = found.canary.stage, found.canary.error
    delay = f"No canary has succeeded for {say_duration(found.without_s)}."
    figures: Evidence = {"since_canary_s": found.without_s, "stage": stage, "error": error}
    if isinstance(found, canary.CanaryCheckFails):
        fails = f"Its check of {found.check} fails with {found.canary.failed_checks[found.check]}."
        return Words(f"{delay} {fails}", _check(found.check), figures)
    what, advice = _STAGES[stage]
    return Words(f"{delay} {what}{f' ({error})' if error else ''}.", advice, figures)
