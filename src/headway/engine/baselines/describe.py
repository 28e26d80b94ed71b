"""Sums up a baseline for people, by asking it what the rules ask."""

from collections.abc import Iterator

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.baselines import errors, gaps, runs, shares, waits
from headway.engine.baselines.learner import MAX_TASKS
from headway.model.baselines import OTHER_TASKS, WHOLE_QUEUE, Baseline, Share
from headway.model.durations import say_duration
from headway.model.figures import percentile
from headway.model.learned import (
    Acceptances,
    Learned,
    LearnedBatch,
    LearnedError,
    LearnedGaps,
    LearnedRuns,
    LearnedShare,
    LearnedTask,
    LearnedWaits,
)
from headway.model.limits import Limits
from headway.model.wording import counted

P95 = 0.95
GAP_STEP = 1.05
"""The gap that would be sent is found to within this ratio."""
DIGITS, SHARE_DIGITS = 3, 5


def describe(queue_id: str, baseline: Baseline, limits: Limits, now: float) -> Learned:
    tasks, gap = _tasks(baseline, limits), _gaps(baseline, limits, now)
    return Learned(
        queue=queue_id,
        as_of=baseline.at or None,
        watched_s=round(baseline.watched_s, 1),
        succeeded=round(baseline.passed),
        tasks=tasks,
        errors=_errors(baseline),
        waits=_waits(baseline, limits),
        gaps=gap,
        accepted=_accepted(baseline),
        unknown=list(_unknown(baseline, limits, tasks, gap, now)),
    )


def _tasks(baseline: Baseline, limits: Limits) -> list[LearnedTask]:
    found = [
        LearnedTask(
            name or None,
            _runs(baseline, name, limits),
            _share(task.died),
            _share(task.troubled),
        )
        for name, task in baseline.tasks.items()
        if name != WHOLE_QUEUE or _stands_alone(baseline)
    ]
    found = [each for each in found if _jobs(each)]
    return sorted(found, key=lambda each: (-_jobs(each), each.name or ""))[:MAX_TASKS]


def _stands_alone(baseline: Baseline) -> bool:
    """Beside named tasks, the whole queue is of interest only for failures that name none."""
    has_own = any(known.task is None for known in baseline.errors.values())
    return has_own or not baseline.by_task


def _jobs(task: LearnedTask) -> int:
    return max(task.runs.jobs, task.deaths.jobs if task.deaths else 0)


def _runs(baseline: Baseline, name: str, limits: Limits) -> LearnedRuns:
    task, limit = baseline.tasks[name], limits.of_task(name).run or limits.run
    shown_s = sent_s = limit.warn
    if limit.default:
        # A pooled job is looked up under its own name, which the baseline does not have.
        learned = runs.learned_limit(baseline, f"{name}*" if name == OTHER_TASKS else name or None)
        shown_s, sent_s = learned.shown_s, max(learned.shown_s, learned.sent_s)
    return LearnedRuns(
        jobs=round(sum(task.runs.values())),
        p50_s=_rounded(percentile(task.runs, policy.HALF)),
        p95_s=_rounded(percentile(task.runs, P95)),
        longest_s=_rounded(runs.longest_s(task)),
        shown_s=round(shown_s, DIGITS),
        sent_s=round(sent_s, DIGITS),
        is_set=not limit.default,
    )


def _share(share: Share | None) -> LearnedShare | None:
    if share is None or share.jobs < 1:
        return None
    usual, highest = share.failed / share.jobs, shares.highest_usual(share)
    return LearnedShare(round(usual, SHARE_DIGITS), round(share.jobs), round(highest, SHARE_DIGITS))


def _errors(baseline: Baseline) -> list[LearnedError]:
    found = [
        LearnedError(
            kind=kind if known.error else f"An unnamed error {kind}".removesuffix(" in None"),
            dependency=known.dependency,
            jobs=round(max(known.jobs, known.died)),
            died=round(known.died),
            seen_at=known.seen_at,
            is_new=known.novelty is not None,
            is_accepted=errors.is_accepted(baseline, known.error),
        )
        for kind, known in baseline.errors.items()
    ]
    return sorted(found, key=lambda each: (-each.jobs, each.kind))


def _waits(baseline: Baseline, limits: Limits) -> LearnedWaits:
    is_set = not limits.wait.default
    limit = limits.wait if is_set else waits.learned_limit(baseline, limits.wait)
    # Batches that are alike have one allowance, and the one with the longest wait stands for them.
    batches: dict[float, LearnedBatch] = {}
    for each in () if is_set else sorted(baseline.backlogs, key=lambda each: each.wait_s):
        if up_to_s := waits.usual_batch_wait_s(replace(baseline, backlog=each)):
            batches[up_to_s] = LearnedBatch(each.jobs, round(each.wait_s), round(up_to_s))
    running = max((each.running for each in baseline.backlogs), default=0)
    behind_s = 0.0 if is_set else waits.usual_wait_behind_long_jobs_s(baseline, running)
    return LearnedWaits(
        usual_s=_rounded(waits.usual_wait_s(baseline)),
        shown_s=round(limit.warn, DIGITS),
        sent_s=round(limit.warn if is_set else limit.critical, DIGITS),
        is_set=is_set,
        has_cold_starts=waits.has_cold_starts(baseline),
        batches=list(batches.values()),
        behind_long_jobs_s=_rounded(behind_s),
    )


def _gaps(baseline: Baseline, limits: Limits, now: float) -> LearnedGaps:
    def usual_s(gap_s: float, at: float) -> float | None:
        idle = replace(baseline, idle_s=gap_s, watched_s=baseline.watched_s + gap_s)
        return gaps.unexplained(idle, at)

    gap_s = policy.LEAST_SILENCE_OF_WORK_S
    while gap_s < policy.WEEK_S and usual_s(gap_s, now + gap_s) is None:
        gap_s *= GAP_STEP
    usual_now_s = _rounded(usual_s(gap_s, now) or usual_s(policy.WEEK_S, now))
    if limits.expect is not None:
        return LearnedGaps(usual_now_s, limits.expect or None, True)
    return LearnedGaps(usual_now_s, round(gap_s) if gap_s < policy.WEEK_S else None, False)


def _accepted(baseline: Baseline) -> Acceptances | None:
    if not baseline.accepted_at:
        return None
    wait_s = _rounded(baseline.accepted_wait_s)
    return Acceptances(baseline.accepted_at, wait_s, baseline.dormant, sorted(baseline.accepted))


def _unknown(
    baseline: Baseline, limits: Limits, tasks: list[LearnedTask], gap: LearnedGaps, now: float
) -> Iterator[str]:
    if not baseline.watched_s:
        yield "Everything: Headway has only begun to watch this queue."
        return
    if not any(task.deaths for task in tasks):
        yield "The share of jobs that fail: no results have been counted."
    if not limits.failures and not errors.expects_no_new_kind(baseline, now):
        yield "Which kinds of error are usual. A few deaths of a new kind are shown, and not sent."
    few = [task for task in tasks if not task.runs.is_set and task.runs.jobs < policy.KNOWN_RUNS]
    if not any(task.runs.jobs for task in tasks):
        yield "How long jobs run: no run has been timed."
    elif not baseline.by_task:
        yield "Which task each job is, so all run times are taken together."
    elif few:
        yield (
            f"The run times of {counted(len(few), 'task')} with fewer than {policy.KNOWN_RUNS} "
            "runs. A long job of such a task is shown well before it is sent."
        )
    if not (gap.is_set or gap.sent_s or baseline.dormant):
        yield "When work usually arrives, so a lack of it is not sent. `expect` sets a limit."
    elif not gap.is_set and baseline.watched_s < policy.WEEK_S:
        left = say_duration(policy.WEEK_S - baseline.watched_s)
        yield f"The quiet hours of a whole week, which take {left} more to learn."


def _rounded(seconds: float | None) -> float | None:
    return round(seconds, DIGITS) if seconds else None
