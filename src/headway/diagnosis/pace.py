"""Work moves, but perhaps too slowly: `overloaded`, `late` and `draining`."""

import math
from collections import Counter
from collections.abc import Iterator

from headway.diagnosis.outages import dependency_finding, is_failing_widely
from headway.diagnosis.situation import Situation
from headway.diagnosis.trend import rate
from headway.model.durations import say_duration
from headway.model.levels import worst
from headway.model.status import Finding
from headway.model.wording import counted, say_rate

SLOWDOWN = 4
"""Jobs that take this many times the usual are the cause of a backlog, not their number."""
_THROTTLED = "Raise the rate limit, or the wait limit. More workers will not help."


def is_draining(s: Situation) -> bool:
    trend = s.trend
    if not trend.backlog or s.is_blocked or is_failing_widely(s):
        return False
    return not trend.is_growing and (trend.is_shrinking or trend.is_fresh_burst)


def slow_wait(s: Situation) -> Finding | None:
    """Why jobs wait too long, or soon will, although some are being started."""
    limit, trend = s.limits.wait, s.trend
    forecast_s = trend.forecast_s
    if s.wait_level == "ok" and (forecast_s is None or forecast_s < limit.warn):
        return None
    if trend.is_growing and s.quiet_s < max(limit.warn / 2, 2 * (s.mean_run_s or 0)):
        return _slowed(s) or _overloaded(s)
    if s.wait_level == "ok":
        return None
    if is_draining(s):
        return None if limit.default or s.wait_level == "warning" else _late_wait(s)
    # So soon after a start or a break, a burst cannot yet be seen to drain.
    return None if s.is_settling and not s.is_blocked and not s.facts.gap_s else _late_wait(s)


def _overloaded(s: Situation) -> Finding:
    trend, have = s.trend, s.latest.slots or s.latest.consumers
    arrivals, service = rate(trend.busy, "arrivals"), trend.service
    pace, advice, needed = "Jobs arrive faster than they leave", "Add workers.", None
    if arrivals and service and arrivals > service:
        pace = f"{say_rate(arrivals * 60)} arrive a minute and {say_rate(service * 60)} leave"
        # The measured rate is preferred to the run time: it includes the time between jobs.
        load = have * arrivals / service if have else arrivals * (s.mean_run_s or 0)
        if needed := math.ceil(0.98 * load) or None:
            unit = "worker" if have and not s.latest.slots else "slot"
            now = f", against {have} now" if have else ""
            needed = max(needed, (have or 0) + 1)
            advice = f"Add workers: it takes {counted(needed, unit)} to keep up{now}."
    if s.latest.throttled:
        advice, needed = _THROTTLED, None
    if forecast_s := trend.forecast_s:
        pace += f", so a new job will wait about {say_duration(forecast_s)}"
    evidence = s.evidence(
        arrivals_per_min=arrivals and arrivals * 60,
        completions_per_min=service and service * 60,
        forecast_wait_s=forecast_s,
        mean_run_s=s.mean_run_s,
        workers=have,
        workers_needed=needed,
    )
    status = worst(["warning", s.wait_level])
    return Finding("overloaded", status, f"{s.say_wait()} {pace}.", advice, None, evidence)


def _slowed(s: Situation) -> Finding | None:
    """The workers would keep up, if jobs took as long as they usually do."""
    usual, run_s, trend = s.facts.usual_run_s, s.typical_run_s, s.trend
    if not (usual and run_s and trend.service) or s.facts.usual_of < 100:
        return None
    if run_s < SLOWDOWN * usual or (trend.arrivals or 0) > trend.service * run_s / usual:
        return None
    status = worst(["warning", s.wait_level])
    summary = (
        f"{s.say_wait()} Jobs take {say_duration(run_s)}, where {say_duration(usual)} is usual"
    )
    evidence = s.evidence(run_s=run_s, usual_run_s=usual, forecast_wait_s=trend.forecast_s)
    calls = Counter(s.facts.calls)
    for name, count in calls.most_common(1):
        if count > (s.latest.running.count or 0) / 2:
            summary += f", and spend the time in calls to {name}."
            return dependency_finding(name, status, summary, evidence)
    advice = "Find what has slowed them, starting with the last deploy and the database."
    return Finding("late", status, f"{summary}.", advice, None, evidence)


def _late_wait(s: Situation) -> Finding:
    limit, clear_s = s.limits.wait, s.trend.clear_s
    over = say_duration(limit.critical if s.wait_level == "critical" else limit.warn)
    summary = f"{s.say_wait()} That is over the limit of {over}."
    advice = "Add workers, or raise the limit if this wait does no harm."
    if s.latest.throttled:
        summary += " A rate limit holds the jobs back."
        advice = _THROTTLED
    elif s.is_blocked:
        summary += f" Jobs that have run for up to {say_duration(s.run_s)} occupy the workers."
        advice = "If that is normal, add workers or give the long jobs a queue of their own."
    elif clear_s:
        summary += f" The backlog is shrinking, and should clear in {say_duration(clear_s)}."
    evidence = s.evidence(limit_s=limit.warn, drain_s=clear_s)
    return Finding("late", s.wait_level, summary, advice, None, evidence)


def slow_run(s: Situation) -> Iterator[Finding]:
    status = s.limits.run.level(s.run_s)
    if status == "ok":
        return
    job = s.facts.running[0] if s.facts.running else None
    summary = f"{f'Job {job.id}' if job else 'A job'} has run for {say_duration(s.run_s)}"
    summary += f", over the limit of {say_duration(s.limits.run.warn)}."
    if job and job.stack:
        summary += f" It is at {job.stack[-1]}."
    advice = "Other jobs finish. Add a timeout, or raise the limit if this job is just long."
    evidence = s.evidence(oldest_running_s=s.run_s, stack=list(job.stack) if job else None)
    yield Finding("late", status, summary, advice, job.id if job else None, evidence)


def slow_retry(s: Situation) -> Iterator[Finding]:
    limit, retrying = s.limits.retry, s.latest.retrying
    if limit and retrying.oldest_s and (status := limit.level(retrying.oldest_s)) != "ok":
        yield Finding(
            "late",
            status,
            f"A job has been retrying for {say_duration(retrying.oldest_s)}, over the limit of "
            f"{say_duration(limit.warn)}.",
            "Look at its error, and at the back-off between attempts.",
            None,
            s.evidence(retrying=retrying.count, oldest_retrying_s=retrying.oldest_s),
        )
