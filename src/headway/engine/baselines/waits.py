"""The backlogs that a queue usually has: pauses that end by themselves, and recurring batches."""

from headway.engine import policy
from headway.engine.trend import Trend
from headway.model.baselines import Backlog, Baseline
from headway.model.durations import DAY_S
from headway.model.limits import DEFAULT_WAIT, Limit

MAX_KEPT = 8


def learned_limit(baseline: Baseline, default: Limit) -> Limit:
    """Only a user's word moves `critical`. What recurs moves the wait that is worth showing."""
    if not (baseline.backlogs or baseline.accepted_wait_s):
        return default
    critical = max(default.critical, baseline.accepted_wait_s)
    warn = max(default.warn, policy.USUAL_WAIT_MARGIN * usual_wait_s(baseline))
    return Limit(max(min(warn, critical), baseline.accepted_wait_s), critical, default=True)


def usual_wait_s(baseline: Baseline) -> float:
    """The longest wait that has come and gone by itself more than once."""
    peaks = sorted((each.wait_s for each in baseline.backlogs if _is_pause(each)), reverse=True)
    return peaks[policy.RECURRING - 1] if len(peaks) >= policy.RECURRING else 0.0


def has_cold_starts(baseline: Baseline) -> bool:
    return sum(each.unserved for each in baseline.backlogs) >= policy.RECURRING


def usual_batch_wait_s(baseline: Baseline) -> float:
    """How long work may wait, if the present backlog is like batches of earlier days; else 0."""
    present = baseline.backlog
    if present is None or present.blocked:
        return 0.0
    alike = [
        each
        for each in filter(_is_batch, baseline.backlogs)
        if 1 / policy.BATCH_LIKENESS <= present.arrivals / each.arrivals <= policy.BATCH_LIKENESS
        and present.service * policy.BATCH_LIKENESS >= each.service
    ]
    if len({each.since // DAY_S for each in alike}) < policy.RECURRING:
        return 0.0
    return min(policy.BATCH_MARGIN * max(each.wait_s for each in alike), policy.MOST_BATCH_WAIT_S)


def usual_wait_behind_long_jobs_s(baseline: Baseline, running: int) -> float:
    """How long work may wait behind ordinary long jobs, if it has before with no more workers."""
    alike = [each for each in baseline.backlogs if each.behind_long_jobs]
    if len(alike) < policy.RECURRING or running < min(each.running for each in alike):
        return 0.0
    longest_s = policy.LONG_JOBS_MARGIN * max(each.wait_s for each in alike)
    return min(longest_s, policy.MOST_BATCH_WAIT_S)


def follow(backlog: Backlog, wait_s: float, trend: Trend) -> None:
    backlog.wait_s, backlog.jobs = max(backlog.wait_s, wait_s), max(backlog.jobs, trend.backlog)
    if (arrivals := trend.arrivals) is None:
        return
    if arrivals > backlog.arrivals:
        backlog.arrivals, backlog.service = arrivals, trend.service or 0.0
    backlog.subsided = arrivals * policy.BATCH_LIKENESS < backlog.arrivals


def end(baseline: Baseline, now: float) -> None:
    ended, baseline.backlog = baseline.backlog, None
    kept = [each for each in baseline.backlogs if now - each.since < policy.BACKLOGS_KEPT_S]
    if ended and ended.wait_s >= DEFAULT_WAIT.warn:
        kept.append(ended)
    longest_first = sorted(kept, key=lambda each: -each.wait_s)
    pauses = [*filter(_is_pause, longest_first)][:MAX_KEPT]
    behind = [each for each in longest_first if each.behind_long_jobs][:MAX_KEPT]
    # The first batches are kept, and not the latest, so that they cannot grow unnoticed.
    baseline.backlogs = [*pauses, *behind, *[*filter(_is_batch, kept)][:MAX_KEPT]]


def _is_pause(backlog: Backlog) -> bool:
    is_short = backlog.wait_s < DEFAULT_WAIT.critical and not backlog.sent
    return is_short and not (backlog.behind_long_jobs or _is_batch(backlog))


def _is_batch(backlog: Backlog) -> bool:
    is_long = backlog.sent or backlog.wait_s >= policy.LEAST_BATCH_WAIT_S
    return is_long and backlog.subsided and not (backlog.blocked or backlog.behind_long_jobs)
