"""How long each task usually runs, and from when a running job is too long."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from headway.engine import policy
from headway.model.baselines import WHOLE_QUEUE, Baseline, TaskBaseline
from headway.model.figures import Histogram, bucket_seconds, percentile
from headway.model.limits import DEFAULT_RUN
from headway.model.samples import Sample, add_counts, add_tasks


class RunLimit(NamedTuple):
    shown_s: float
    sent_s: float
    critical_s: float


def note(task: TaskBaseline, runs: Histogram, is_troubled: bool) -> None:
    """While work waits, slow runs may be the reason, and are not taken as usual."""
    slowest = math.inf
    if is_troubled and sum(task.runs.values()) >= policy.KNOWN_RUNS:
        slowest = policy.SLOWDOWN_RATIO * (percentile(task.runs, policy.HALF) or 0)
    for bucket, jobs in runs.items():
        if not is_troubled or bucket_seconds(bucket) < slowest:
            task.runs[bucket] = task.runs.get(bucket, 0.0) + jobs


class Slowdown(NamedTuple):
    task: str | None
    run_s: float
    usual_s: float
    load: float
    """How many times as long all the work takes for it."""


def slowdown(baseline: Baseline, samples: Sequence[Sample]) -> Slowdown | None:
    """The task that has slowed down most, counted in the workers' time."""
    ran = {name: done.runs for name, done in add_tasks(s.flow.tasks for s in samples).items()}
    whole = add_counts(sample.flow.runs for sample in samples)
    if not _total_s(*ran.values()) > policy.MAJORITY * _total_s(whole):
        ran = {WHOLE_QUEUE: whole}
    total_s = _total_s(*ran.values())
    slow = []
    for name, runs in ran.items():
        known = baseline.tasks[name].runs if name in baseline.tasks else {}
        if min(sum(runs.values()), sum(known.values())) < policy.SLOWDOWN_JOBS:
            continue
        run_s, usual_s = (percentile(each, policy.HALF) or 0 for each in (runs, known))
        if run_s >= policy.SLOWDOWN_RATIO * usual_s:
            extra_s = _total_s(runs) * (1 - usual_s / run_s)
            slow.append((extra_s, name, run_s, usual_s))
    if not slow:
        return None
    _, name, run_s, usual_s = max(slow)
    load = total_s / (total_s - sum(extra_s for extra_s, *_ in slow))
    return Slowdown(name or None, run_s, usual_s, load) if load >= policy.SLOWDOWN_LOAD else None


def _total_s(*runs: Histogram) -> float:
    return sum(bucket_seconds(bucket) * jobs for each in runs for bucket, jobs in each.items())


def median_s(baseline: Baseline, name: str | None) -> float | None:
    task = runs_of(baseline, name)
    return percentile(task.runs, policy.HALF) if task else None


def runs_of(baseline: Baseline, task: str | None) -> TaskBaseline | None:
    """The task's own runs, or the whole queue's where they cannot be told apart."""
    own = baseline.tasks.get(task) if task else None
    if own and own.runs:
        return own
    if task and any(name and each.runs for name, each in baseline.tasks.items()):
        return None
    whole = baseline.tasks.get(WHOLE_QUEUE)
    return whole if whole and whole.runs else None


def longest_s(task: TaskBaseline) -> float:
    seen = bucket_seconds(max(task.runs)) if task.runs else 0.0
    return min(seen, policy.RUN_CREEP * (task.longest_anchor_s or math.inf))


def learned_limit(baseline: Baseline, name: str | None) -> RunLimit:
    task, least = runs_of(baseline, name), DEFAULT_RUN.warn
    longest, runs = (longest_s(task), sum(task.runs.values())) if task else (0.0, 0.0)
    whole = baseline.tasks.get(WHOLE_QUEUE)
    seen_s = longest_s(whole) if whole and not task else longest
    shown_s = min(
        max(least, policy.LONG_RUN_RATIO * seen_s),
        max(policy.FIRST_JOB_S, policy.LONG_RUN_RATIO * longest),
    )
    if name and task is not whole:
        is_known = runs >= policy.KNOWN_RUNS
    else:
        # Among runs that cannot be told apart, a rare long task takes days to show.
        is_known = baseline.watched_s >= policy.UNNAMED_RUNS_KNOWN_S
    if is_known:
        sent_s = max(least, (policy.FAR_RUN_RATIO + policy.FAR_RUN_DOUBT / max(runs, 1)) * longest)
    else:
        sent_s = max(policy.FIRST_JOB_S, policy.FAR_RUN_RATIO * longest)
    return RunLimit(shown_s, sent_s, max(DEFAULT_RUN.critical, sent_s / policy.HALF))


def looks_stuck(baseline: Baseline, name: str | None, age_s: float) -> bool:
    """For a job that holds up work: is it far longer than its like, rather than just long?"""
    task = runs_of(baseline, name)
    if task is None:
        # A task that is new here may be a long one. With no runs at all, nothing speaks for it.
        return age_s >= policy.FIRST_JOB_S or not any(t.runs for t in baseline.tasks.values())
    usual = percentile(task.runs, policy.HALF) or 0
    is_mixed = task is baseline.tasks.get(WHOLE_QUEUE)
    long = longest_s(task) if is_mixed else percentile(task.runs, policy.LONG_RUN_SHARE) or 0
    return age_s > max(policy.STUCK_RUN_RATIO * usual, policy.LONG_RUN_RATIO * long)
