"""How many slots a queue's work calls for, for an autoscaler to follow."""

import math

from headway.engine import policy
from headway.engine.baselines import runs
from headway.engine.features import Features
from headway.engine.observe.streaks import is_wide
from headway.engine.trend import rate
from headway.model.baselines import WHOLE_QUEUE
from headway.model.figures import mean
from headway.model.samples import add_counts


def slots_needed(f: Features) -> int | None:
    """Enough for the arrivals and to clear the backlog. None where run times cannot be known."""
    latest, backlog = f.latest, f.latest.backlog or 0
    usual_s = _usual_run_s(f, WHOLE_QUEUE)
    if usual_s is None and not f.sees.running:
        return None
    is_busy = bool(backlog or latest.running.count)
    arrivals = _steady_arrivals(f)
    if usual_s is None or arrivals is None:
        return max(latest.slots or 0, latest.running.count or 0, 1) if is_busy else 0
    if latest.throttled or latest.paused:
        arrivals = min(arrivals, f.trend.completions or 0.0)
    if _more_would_not_help(f):
        load = arrivals * _short_run_s(f, usual_s) / policy.BUSY_SHARE
    else:
        load = _load(f, arrivals, usual_s)
    has_work = is_busy or any(sample.flow.arrivals for sample in f.window)
    return max(math.ceil(policy.NEEDED_SLACK * load), int(has_work))


def _load(f: Features, arrivals: float, usual_s: float) -> float:
    ran = add_counts(sample.flow.runs for sample in f.trend.recent)
    run_s = (sum(ran.values()) >= policy.KNOWN_RUNS and mean(ran)) or usual_s
    # A job that outlasts the span of the rates takes a slot that they do not show.
    long = sum(f.age(job) >= f.spans.rates for job in f.facts.running)
    load = max(arrivals * run_s / policy.BUSY_SHARE, long + arrivals * min(run_s, f.limits.poll))
    if f.wait_s < f.spans.untroubled_wait:
        return load
    if f.facts.flood and f.facts.flood[0] not in {n for s in f.trend.recent for n in s.flow.tasks}:
        run_s = _usual_run_s(f, f.facts.flood[0]) or run_s
    within_s = policy.lately_s(f.limits.wait.critical)
    return load + (f.latest.backlog or 0) * min(1, run_s / within_s)


def _steady_arrivals(f: Features) -> float | None:
    """The lower of two halves of the recent time, since a burst counts as backlog already."""
    recent = f.trend.recent
    halves = recent[: len(recent) // 2], recent[len(recent) // 2 :]
    rates = [found for half in halves if (found := rate(half, "arrivals")) is not None]
    return min(rates, default=None)


def _usual_run_s(f: Features, task: str) -> float | None:
    known = f.baseline.tasks.get(task)
    return mean(known.runs) if known else None


def _short_run_s(f: Features, usual_s: float) -> float:
    """Rare long jobs raise the mean of all time far above that of most minutes."""
    lately_s = mean(add_counts(sample.flow.runs for sample in f.window))
    return min(usual_s, lately_s or runs.median_s(f.baseline, None) or usual_s)


def _more_would_not_help(f: Features) -> bool:
    """Any backlog is due to a rate limit, failures, or jobs that are stuck or held up in calls."""
    latest, facts = f.latest, f.facts
    if latest.throttled or latest.paused or any(each.kills for each in facts.suspects):
        return True
    failing = (s for s in facts.streaks if s.scope != "worker" and is_wide(s))
    if any(f.now - streak.failed_at < f.limits.wait.critical for streak in failing):
        return True
    stuck = sum(runs.looks_stuck(f.baseline, job.task, f.age(job)) for job in facts.running)
    if stuck > policy.MAJORITY * len(facts.running):
        return True
    if f.is_blocked and latest.consumers and not facts.running and not facts.busy_with:
        return True
    in_calls = sum(weight for name, weight in facts.time_in.items() if name)
    is_in_calls = in_calls > policy.MAJORITY * sum(facts.time_in.values())
    return is_in_calls and runs.slowdown(f.baseline, f.trend.recent) is not None
