"""The share of jobs that usually fail, and a test for a real rise over it.

The test is a CUSUM: it adds up, job by job, how much better a raised share explains the outcomes
than the usual one. So it needs no window, and works at any rate of jobs.
"""

import math
from collections.abc import Mapping

from headway.engine import policy
from headway.model.baselines import Baseline, Rise, Share
from headway.model.durations import DAY_S

MAX_ERRORS = 10


def highest_usual(share: Share | None) -> float:
    """The most that the usual share can be, given how few jobs it may rest on."""
    if share is None or not share.jobs:
        return policy.MOST_USUAL_SHARE
    # The upper end of Wilson's interval.
    seen, spread = share.failed / share.jobs, policy.SHARE_SIGMAS**2 / share.jobs
    width = math.sqrt(spread * seen * (1 - seen) + (spread * policy.HALF) ** 2)
    upper = (seen + spread * policy.HALF + width) / (1 + spread)
    if share.anchor is None:
        upper = min(upper, policy.MOST_USUAL_SHARE)
    else:
        crept = min(policy.CREEP * share.anchor + policy.CREEP_SHARE, policy.MOST_USUAL_SHARE)
        upper = min(upper, max(crept, share.anchor))
    return max(upper, policy.LEAST_USUAL_SHARE)


def surprise_needed(baseline: Baseline) -> float:
    """Chance passes this score less often than the budget allows, over all the queue's jobs."""
    jobs_a_day = baseline.passed * DAY_S / max(baseline.watched_s, policy.LEAST_WATCH_S)
    return math.log(max(jobs_a_day, policy.LEAST_JOBS_A_DAY) / policy.FALSE_ALARMS_OF_A_TEST)


def count(
    baseline: Baseline,
    share: Share,
    others: int,
    errors: Mapping[str, int] | None,
    least_rise: float,
) -> None:
    """Add the jobs that failed with `errors`, and the `others`. A rise is held back until over."""
    if share.rise is None and not errors:
        share.jobs += others
        if share.anchor is None and share.jobs >= policy.ANCHOR_JOBS:
            _learn(share, 0, 0)
        return
    now, needed = baseline.at, surprise_needed(baseline)
    rise = share.rise = share.rise or Rise(now)
    failed, usual = sum(errors.values()) if errors else 0, highest_usual(share)
    odds = policy.RISE_ODDS * usual / (1 - usual)
    raised = max(odds / (1 + odds), least_rise)
    if rise.sure_at is not None:
        # The worse it has been, the fewer successes it takes to show that it is over.
        raised = max(raised, min(rise.failed / rise.jobs, policy.MOST_RAISED_SHARE))
    gain = failed * math.log(raised / usual) + others * math.log((1 - raised) / (1 - usual))
    rise.score = min(max(rise.score + gain, 0.0), needed)
    rise.jobs, rise.failed = rise.jobs + others + failed, rise.failed + failed
    if errors:
        _note_errors(rise, errors, now)
        if rise.score >= needed:
            is_afresh = rise.sure_at is None or now - rise.confirmed_at > policy.SPELL_GAP_S
            rise.sure_at, rise.confirmed_at = now if is_afresh else rise.sure_at, now
            rise.share = rise.failed / rise.jobs
    if rise.sure_at is None and not rise.score:
        _learn(share, rise.jobs, rise.failed)
        share.rise = None
    elif rise.sure_at is not None and _is_over(rise, needed, now):
        share.rise = None


def include(whole: Share | None, part: Share | None, failed: int) -> None:
    """Learn a part's failures in the whole too, unless they are a real rise."""
    if whole and part and part is not whole and not (part.rise and part.rise.sure_at):
        whole.jobs, whole.failed = whole.jobs + failed, whole.failed + failed


def accept(share: Share, rise: Rise) -> None:
    share.jobs, share.failed, share.rise = rise.jobs, rise.failed, None
    share.anchor = policy.MOST_RAISED_SHARE
    share.anchor = highest_usual(share)


def _note_errors(rise: Rise, errors: Mapping[str, int], now: float) -> None:
    # Older errors count for less, so that a new one which takes over is named.
    fade = math.exp((rise.failed_at - now) / policy.ERROR_MEMORY_S) if rise.errors else 1.0
    weights = {kind: weight * fade for kind, weight in rise.errors.items()}
    for kind, jobs in errors.items():
        weights[kind] = weights.get(kind, 0.0) + jobs
    if len(weights) > MAX_ERRORS:
        weights = dict(sorted(weights.items(), key=lambda item: -item[1])[:MAX_ERRORS])
    rise.errors, rise.failed_at = weights, now


def _is_over(rise: Rise, needed: float, now: float) -> bool:
    has_fallen = rise.score <= needed - policy.RECOVERY_SCORE
    quiet_s = now - rise.confirmed_at
    return (has_fallen and quiet_s >= policy.RISE_LINGERS_S) or quiet_s > policy.CARRIED_S


def _learn(share: Share, jobs: float, failed: float) -> None:
    share.jobs, share.failed = share.jobs + jobs, share.failed + failed
    is_known = share.failed >= policy.ANCHOR_FAILURES or share.jobs >= policy.ANCHOR_JOBS
    if is_known and (share.anchor is None or failed):
        share.anchor = min(highest_usual(share), share.anchor or 1)
