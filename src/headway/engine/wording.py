"""Puts each typed finding into a summary, advice and the figures behind them."""

import math
from functools import singledispatch
from typing import NamedTuple

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.baselines import runs
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.observe.streaks import dependency_of, error_of
from headway.engine.rules import canary, failures, jobs, pace, shares, silence, standstill
from headway.engine.trend import rate
from headway.model.canary import Stage
from headway.model.durations import MINUTE_S, say_duration
from headway.model.readings import Job
from headway.model.samples import NO_RESULT, UNKNOWN_ERROR
from headway.model.status import Evidence, Finding
from headway.model.wording import PERCENT, WORDS, counted, say_rate, say_share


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
    basis = replace(found.basis, quiet=found.quiet)
    return Finding(found.named_cause, found.status, summary, advice, found.subject, known, basis)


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
    is_alone = count == 1 or found.others_finish
    subject = f"Job {_named(oldest)}" if is_alone else f"The oldest of {count:,} running jobs"
    if not is_alone and oldest is not f.facts.running[0]:
        subject = f"Job {_named(oldest)}, one of {count:,} running,"
    summary = f"{subject} has run for {say_duration(f.age(oldest))}"
    if usual := runs.median_s(f.baseline, oldest.task):
        summary += f", where {say_duration(usual)} is usual"
    summary += "." if is_alone else ", and none is finishing."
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
        "usual_run_s": runs.median_s(f.baseline, job.task),
        "slots": f.latest.slots,
        "worker": job.worker,
        "stack": list(job.stack),
    }


@_words.register
def _unacknowledged(found: standstill.Unacknowledged, f: Features) -> Words:
    return Words(
        f"Workers hold {counted(found.messages, 'message')}, the oldest for at least "
        f"{say_duration(found.oldest_s)}, and acknowledge none.",
        "Find where they are stuck, and add a timeout. After a restart a job may run twice.",
        {
            "unacked": found.messages,
            "oldest_running_s": found.oldest_s,
            "consumers": f.latest.consumers,
        },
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
def _worker_is_deaf(found: standstill.WorkerIsDeaf, f: Features) -> Words:
    summary = (
        f"Worker {found.worker} is alive and has taken no job for {say_duration(found.idle_s)}, "
        f"while the others started {found.missed:,}."
    )
    advice = (
        f"Restart {found.worker}, which holds no job, and look at its connection to the broker."
    )
    figures: Evidence = {"silent_s": found.idle_s, "others_started": found.missed}
    return Words(_after_wait(f, summary), advice, figures)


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
        come, leave = say_rate(arrivals * MINUTE_S), say_rate(service * MINUTE_S)
        rates = f"{come} arrive a minute and {leave} leave"
        # The measured rate is preferred to the run time: it includes the time between jobs.
        load = have * arrivals / service if have else arrivals * (f.mean_run_s or 0)
        if needed := math.ceil(policy.NEEDED_SLACK * load) or None:
            unit = "worker" if have and not f.latest.slots else "slot"
            now = f", against {have} now" if have else ""
            needed = max(needed, (have or 0) + 1)
            advice = f"Add workers: it takes {counted(needed, unit)} to keep up{now}."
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
def _throttled(found: pace.Throttled, f: Features) -> Words:
    summary = f"{say_wait(f)} {say_throttled(f)}"
    advice = "Raise the rate limit, or the wait limit. More workers may not help."
    figures: Evidence = {"task": found.task, "drain_s": f.trend.clear_s}
    if found.starved:
        other, waited_s = found.starved
        summary += f" Behind them, a job of {other} has waited {say_duration(waited_s)}."
        advice = f"Give {found.task or 'the limited tasks'} a separate queue and worker."
        figures |= {"starved": other, "starved_s": waited_s}
    elif f.trend.is_growing:
        summary += " They arrive faster than it allows."
    return Words(summary, advice, figures)


def say_throttled(f: Features) -> str:
    tasks = f.facts.throttled_tasks
    return f"A rate limit holds {f'jobs of {tasks[0]}' if len(tasks) == 1 else 'the jobs'} back."


@_words.register
def _slowed(found: pace.Slowed, f: Features) -> Words:
    run_s, usual = found.run_s, found.usual_run_s
    which = f"Jobs of {found.task}" if found.task else "Jobs"
    summary = (
        f"{say_wait(f)} {which} take {say_duration(run_s)}, where {say_duration(usual)} is usual"
    )
    figures: Evidence = {
        "task": found.task,
        "run_s": run_s,
        "usual_run_s": usual,
        "forecast_wait_s": f.trend.forecast_s,
    }
    if name := found.dependency:
        return Words(f"{summary}, and spend the time in calls to {name}.", _check(name), figures)
    advice = "Find what has slowed them, starting with the last deploy and the database."
    return Words(f"{summary}.", advice, figures)


@_words.register
def _long_wait(found: pace.LongWait, f: Features) -> Words:
    limit, clear_s = f.wait_limit, f.trend.clear_s
    over = say_duration(limit.critical if f.wait_level == "critical" else limit.warn)
    summary = f"{say_wait(f)} That is over the limit of {over}."
    if limit.warn != f.limits.wait.warn and f.wait_level == "warning":
        summary = f"{say_wait(f)} That is longer than is usual here."
    why, advice = _why_late(found, f)
    return Words(f"{summary} {why}".strip(), advice, {"limit_s": limit.warn, "drain_s": clear_s})


def _why_late(found: pace.LongWait, f: Features) -> tuple[str, str]:
    held, clear_s = f.facts.held, f.trend.clear_s
    if found.is_unmeasured:
        return "Headway is still measuring whether the queue moves.", "Look again in a moment."
    if f.is_blocked and f.facts.running:
        longest = say_duration(f.age(f.facts.running[0]))
        return (
            f"Jobs that have run for up to {longest} occupy the workers.",
            "If that is normal, add workers or give the long jobs a queue of their own.",
        )
    if f.is_overtaken and held and held.behind:
        return (
            f"Other jobs flow, but {held.worker} has prefetched it behind job "
            f"{_named(held.behind)}, which has run for {say_duration(f.age(held.behind))}.",
            "Lower the workers' prefetch, or give the long jobs a queue of their own.",
        )
    if f.is_overtaken and held:
        return (
            f"{held.worker or 'A worker'} has prefetched it and not started it.",
            "Look at what that worker is doing. More workers cannot take over what it holds.",
        )
    if f.is_overtaken:
        return (
            "Newer jobs are served before it.",
            "Look at its priority, and at whether any worker can take a job of its kind.",
        )
    shrinks = f"The backlog is shrinking, and should clear in {say_duration(clear_s or 0)}."
    return shrinks if clear_s else "", "Add workers, or raise the limit if this wait does no harm."


@_words.register
def _long_run(found: pace.LongRun, f: Features) -> Words:
    long, job = found.long, found.long.job
    summary = f"{f'Job {_named(job)}' if job else 'A job'} has run for {say_duration(long.age_s)}"
    advice = "Add a timeout, or raise the limit if this job is just long."
    if not long.is_learned:
        summary += f", over the limit of {say_duration(long.limit_s)}."
    elif known := runs.runs_of(f.baseline, job.task if job else None):
        summary += f". The longest of its like so far took {say_duration(runs.longest_s(known))}."
    else:
        summary += ". Headway has not yet seen one of its like finish."
    if long.is_quiet:
        advice = "If it is just long, do nothing: Headway learns that when it finishes."
    if job and job.stack:
        summary += f" It is at {job.stack[-1]}."
    stack = list(job.stack) if job else None
    return Words(summary, advice, {"oldest_running_s": long.age_s, "stack": stack})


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
    if found.named_cause == "no_result":
        summary = f"{delay} {counted(streak.jobs, 'job')} returned without calling done()."
        advice = "Look for an early return or a swallowed error, starting with the last deploy."
        return Words(summary, advice, figures)
    where = f" at {streak.where}" if streak.where else ""
    is_only = streak.errors[error] >= policy.NAMED_ERROR_SHARE * sum(streak.errors.values())
    how = f" with {error}{where}" if is_only else f", most often with {error}"
    return Words(f"{delay} {failed}{how}.", _LAST_DEPLOY, figures)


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


def _how_they_fail(found: shares.ManyFail, is_only: bool = True) -> tuple[str, str]:
    """The end of a clause, and the advice."""
    mostly = "" if is_only else ", most often"
    if found.dependency:
        return f"{mostly} in calls to {found.dependency} ({found.error})", _check(found.dependency)
    if found.error is None:
        return "", "Look at the workers' logs for the error, and at the last deploy."
    return f"{mostly} with {found.error}{f' at {found.where}' if found.where else ''}", _LAST_DEPLOY


@_words.register
def _share_rose(found: shares.ShareRose, f: Features) -> Words:
    how, advice = _how_they_fail(found, found.is_only_error)
    which = f"{say_share(found.share)} of {f'{found.task} ' if found.task else ''}jobs"
    summary = f"{which} {'fail' if found.for_good else 'need a retry after failing'}{how}"
    if found.limit_share is not None:
        summary += f", over the limit of {say_share(found.limit_share)}"
    elif found.usual is not None:
        summary += f", where {say_share(found.usual)} is usual"
    figures: Evidence = {
        "failed_jobs": found.jobs,
        "failing_percent": found.share * PERCENT,
        "usual_percent": found.usual and found.usual * PERCENT,
        "error": found.error,
        "task": found.task,
        "where": found.where,
    }
    return Words(_after_wait(f, f"{summary}."), advice, figures)


@_words.register
def _new_error(found: shares.NewError, f: Features) -> Words:
    how, advice = _how_they_fail(found)
    summary = (
        f"{found.jobs:,} jobs have failed for good{how} in {say_duration(f.now - found.since)}. "
        "No job of this queue had died of that before."
    )
    figures: Evidence = {
        "failed_jobs": found.jobs,
        "error": found.error,
        "task": found.task,
        "where": found.where,
    }
    return Words(summary, advice, figures)


@_words.register
def _failures_pile_up(found: shares.FailuresPileUp, f: Features) -> Words:
    how, advice = _how_they_fail(found)
    usual = f"up to {round(found.usual):,}" if round(found.usual) else "none"
    summary = (
        f"Failed jobs have been piling up for {say_duration(found.lasted_s)}{how}: there are "
        f"{found.jobs:,}, where {usual} is usual. Headway cannot count how many succeed."
    )
    figures: Evidence = {"failed_jobs": found.jobs, "retrying": f.latest.retrying.count}
    return Words(_after_wait(f, summary), advice, figures)


# No work.


@_words.register
def _silent(found: silence.Silent, f: Features) -> Words:
    silent, usual = say_duration(found.silent_s), say_duration(max(found.usual_s, f.limits.poll))
    which = f"job of {' or '.join(found.tasks[: jobs.MAX_NAMED])}" if found.tasks else "job"
    if found.is_expected:
        summary = f"No {which} has succeeded for {silent}, and one is expected every {usual}."
    elif found.tasks:
        summary = f"No {which} has succeeded for {silent}, where the longest gap was {usual}."
    else:
        summary = f"No job has arrived for {silent}, where up to {usual} is usual at this time."
    advice = "Check whatever enqueues these jobs, such as a scheduler or a web application."
    return Words(summary, advice, {"silent_s": found.silent_s, "tasks": list(found.tasks)})


# Single jobs.


@_words.register
def _poison(found: jobs.Poison, f: Features) -> Words:
    job, kills = found.suspect.job, found.suspect.kills
    figures: Evidence = {
        "attempts": job.attempts,
        "max_attempts": f.limits.most_attempts,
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
    if found.blames_service:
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
    if found.is_new_error:
        summary += " No job of this queue has died of that before."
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
