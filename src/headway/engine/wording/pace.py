"""The words for work that is slow, or does not come."""

import math

from headway.engine import policy
from headway.engine.baselines import runs
from headway.engine.features import Features
from headway.engine.rules import jobs, pace, silence
from headway.engine.trend import rate
from headway.engine.wording.phrases import (
    Words,
    check_advice,
    named,
    say_tasks,
    say_throttled,
    say_wait,
    words_of,
)
from headway.model.durations import MINUTE_S, say_duration
from headway.model.status import Evidence
from headway.model.wording import counted, say_rate


@words_of.register
def _overloaded(found: pace.Overloaded, f: Features) -> Words:
    trend, have = f.trend, f.latest.slots or f.latest.consumers
    arrivals, service = rate(trend.busy, "arrivals"), trend.service
    rates, advice, needed = "Jobs arrive faster than they leave", "Add workers.", None
    if arrivals and service and arrivals > service:
        come, leave = say_rate(arrivals * MINUTE_S), say_rate(service * MINUTE_S)
        rates = f"{come} arrive a minute and {leave} leave"
        # The measured rate is preferred to the run time: it includes the time between jobs.
        load = have * arrivals / service if have else arrivals * (f.mean_run_s or 0)
        # Where the slots are not known, one that is needed is there already.
        if load > (0 if have else 1) and (needed := math.ceil(policy.NEEDED_SLACK * load)):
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
    return Words(f"{say_wait(f)} {rates}. {say_tasks(f)}".strip(), advice, figures)


@words_of.register
def _throttled(found: pace.Throttled, f: Features) -> Words:
    summary = f"{say_wait(f)} {say_throttled(f)}"
    instead = "the wait limit" if f.facts.throttled_tasks else "look at the job that has the lock"
    advice = f"Raise the rate limit, or {instead}. More workers may not help."
    figures: Evidence = {"task": found.task, "drain_s": f.trend.clear_s}
    if found.starved:
        other, waited_s = found.starved
        summary += f" Behind them, a job of {other} has waited {say_duration(waited_s)}."
        advice = f"Give {found.task or 'the limited tasks'} a separate queue and worker."
        figures |= {"starved": other, "starved_s": waited_s}
    elif f.trend.is_growing:
        summary += " They arrive faster than it allows."
    return Words(summary, advice, figures)


@words_of.register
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
        return Words(
            f"{summary}, and spend the time in calls to {name}.", check_advice(name), figures
        )
    advice = "Find what has slowed them, starting with the last deploy and the database."
    return Words(f"{summary}.", advice, figures)


@words_of.register
def _long_wait(found: pace.LongWait, f: Features) -> Words:
    limit, clear_s = f.wait_limit, f.trend.clear_s
    over = say_duration(limit.critical if f.wait_level == "critical" else limit.warn)
    summary = f"{say_wait(f)} That is over the limit of {over}."
    if limit.warn != f.limits.wait.warn and f.wait_level == "warning":
        summary = f"{say_wait(f)} That is longer than is usual here."
    why, advice = _why_late(found, f)
    return Words(
        " ".join(filter(None, (summary, say_tasks(f), why))),
        advice,
        {"limit_s": limit.warn, "drain_s": clear_s},
    )


def _why_late(found: pace.LongWait, f: Features) -> tuple[str, str]:
    held, clear_s = f.facts.held, f.trend.clear_s
    if found.is_unmeasured:
        return "Headway is still measuring whether the queue moves.", "Look again in a moment."
    if f.is_recovering and not f.is_blocked:
        return "Jobs have just begun to move again.", "Wait a minute, to see if they catch up."
    if f.is_blocked and f.facts.running:
        longest = say_duration(f.age(f.facts.running[0]))
        return (
            f"Jobs that have run for up to {longest} occupy the workers.",
            "If that is normal, add workers or give the long jobs a queue of their own.",
        )
    if f.is_overtaken and held and held.behind:
        return (
            f"Other jobs flow, but {held.worker} has prefetched it behind job "
            f"{named(held.behind)}, which has run for {say_duration(f.age(held.behind))}.",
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


@words_of.register
def _long_run(found: pace.LongRun, f: Features) -> Words:
    long, job = found.long, found.long.job
    summary = f"{f'Job {named(job)}' if job else 'A job'} has run for {say_duration(long.age_s)}"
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


@words_of.register
def _long_retry(found: pace.LongRetry, f: Features) -> Words:
    return Words(
        f"A job has been retrying for {say_duration(found.retrying_s)}, over the limit of "
        f"{say_duration(found.limit_s)}.",
        "Look at its error, and at the back-off between attempts.",
        {"retrying": f.latest.retrying.count, "oldest_retrying_s": found.retrying_s},
    )


@words_of.register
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
