"""Takes each sample into a queue's baseline, except for what is part of some trouble."""

from typing import NamedTuple

from headway.engine import policy
from headway.engine.baselines import errors, gaps, losses, runs, shares, waits
from headway.engine.features import Features
from headway.model.baselines import (
    OTHER_TASKS,
    WHOLE_QUEUE,
    Backlog,
    Baseline,
    Share,
    TaskBaseline,
    Weights,
)
from headway.model.durations import DAY_S, MINUTE_S
from headway.model.figures import histogram
from headway.model.samples import MAX_TASKS_IN_FLOW, Sample

MAX_TASKS = 200


class LastFindings(NamedTuple):
    """What the previous verdict found."""

    is_sent: bool = False
    has_outage: bool = False
    blames_worker: bool = False
    is_silent: bool = False


def learn(f: Features, trouble: LastFindings) -> None:
    baseline, sample = f.baseline, f.latest
    baseline.at, baseline.watched_s = sample.at, baseline.watched_s + sample.span
    for flow in sample.flow.errors:
        if not (flow.expected or errors.is_headways_own(flow.error)):
            errors.note(baseline, flow, trouble.has_outage, sample)
    if baseline.errors:
        errors.age_novelties(baseline, f.spans.horizon, f.now)
    if baseline.losses or sample.flow.drops or sample.flow.duplicates:
        losses.note(baseline, sample, f.spans.horizon)
    if f.sees.successes == "unseen":
        # Nor can deaths be seen, so this time says nothing of their kinds.
        baseline.new_error_at = baseline.watched_s
    if f.sees.successes != "counted":
        died = sum(each.flow.deaths for each in f.window) if f.facts.dead else 0
        margin = policy.PILE_MARGIN if f.limits.wait.default else policy.WIDE_JOBS - 1
        jobs = (sample.retrying.count or 0) + died
        errors.note_pile(baseline, sample, jobs, margin, trouble.has_outage)
    if sample.span:
        _learn_successes(f, trouble)
        _learn_shares(f, trouble)
        _learn_gaps(f, trouble)
    _learn_waits(f, trouble)
    if baseline.watched_s - baseline.faded_at >= policy.FADE_EVERY_S:
        _fade(baseline)


def resume(baseline: Baseline, last: Sample) -> None:
    """After a crash the latest samples are not in the baseline, and they may have had work."""
    if last.at - baseline.at > policy.SAVE_IN_TROUBLE_S + policy.BLIP_S:
        moved_at = max(last.facts.started_at or 0, last.facts.succeeded_at or 0)
        baseline.idle_s = min(baseline.idle_s, last.at - moved_at)
        baseline.backlog = None
        for task in baseline.tasks.values():
            task.succeeded_at = baseline.watched_s


def task_of(baseline: Baseline, name: str) -> TaskBaseline:
    if name not in baseline.tasks and len(baseline.tasks) >= MAX_TASKS and name != WHOLE_QUEUE:
        name = OTHER_TASKS
    if name not in baseline.tasks:
        baseline.tasks[name] = TaskBaseline(baseline.watched_s, baseline.watched_s)
    return baseline.tasks[name]


def _learn_successes(f: Features, trouble: LastFindings) -> None:
    baseline, flow = f.baseline, f.latest.flow
    is_troubled = f.wait_s > f.spans.untroubled_wait
    whole, ran = task_of(baseline, WHOLE_QUEUE), flow.runs
    before_s, baseline.oldest_running_s = baseline.oldest_running_s, f.latest.running.oldest_s or 0
    if not ran and flow.completions and baseline.oldest_running_s < before_s:
        # With no run times, the age that a job reached before it ended is the best there is.
        ran = histogram([before_s]) if before_s > policy.BLIP_S else {}
    if ran and not trouble.is_sent:
        runs.note(whole, ran, is_troubled)
    if flow.completions or (f.facts.succeeded_at or 0) > f.now - f.latest.span:
        whole.succeeded_at = baseline.watched_s
    if flow.completions:
        baseline.passed += flow.completions
        baseline.by_task = bool(flow.tasks)
        if not 0 < len(flow.tasks) < MAX_TASKS_IN_FLOW:
            # Any task may have been among them, so none is known to have been missing.
            for task in baseline.tasks.values():
                task.succeeded_at = baseline.watched_s
    for name, done in flow.tasks.items():
        task = task_of(baseline, name)
        if not trouble.is_sent:
            runs.note(task, done.runs, is_troubled)
            gap_s = baseline.watched_s - task.succeeded_at
            task.gaps += gaps.active_s(gap_s, done.succeeded) / MINUTE_S
            task.longest_gap_s = max(task.longest_gap_s, gap_s)
        task.succeeded_at = baseline.watched_s


def _learn_shares(f: Features, trouble: LastFindings) -> None:
    baseline, flow = f.baseline, f.latest.flow
    if trouble.blames_worker:
        for task in baseline.tasks.values():
            for share in filter(None, (task.died, task.troubled)):
                share.rise = None
        return
    if flow.completions is None or not (flow.completions or flow.errors):
        return
    # A sample with too many tasks has lost the successes of some.
    by_task = baseline.by_task and len(flow.tasks) < MAX_TASKS_IN_FLOW
    passed = {name: done.succeeded for name, done in flow.tasks.items()} if by_task else {}
    # Failures that name no task are held against all the successes.
    passed[WHOLE_QUEUE] = flow.completions
    died: dict[str, dict[str, int]] = {}
    retried: dict[str, dict[str, int]] = {}
    for each in flow.errors:
        name, kind = (by_task and each.task) or WHOLE_QUEUE, errors.kind_of(each)
        is_ordinary = each.expected or errors.is_headways_own(each.error)
        passed[name] = passed.get(name, 0) + each.died * is_ordinary
        for counts, jobs in () if is_ordinary else ((died, each.died), (retried, each.retried)):
            if jobs:
                kinds = counts.setdefault(name, {})
                kinds[kind] = kinds.get(kind, 0) + jobs
    for name, jobs in passed.items():
        task = task_of(baseline, name)
        task.died, task.troubled = task.died or Share(), task.troubled or Share()
        shares.count(baseline, task.died, jobs, died.get(name), policy.LEAST_RISE_OF_DEATHS)
        # Most jobs that pass do so at once, so passes stand for the first attempts that did.
        rise = task.troubled.rise
        shares.count(baseline, task.troubled, jobs, retried.get(name), policy.LEAST_RISE_OF_RETRIES)
        if rise and rise.sure_at and task.troubled.rise is None:
            errors.note_rise(baseline, rise)
    # If the names are lost, the whole queue's usual share must include these failures.
    whole = baseline.tasks[WHOLE_QUEUE]
    for name, kinds in died.items():
        shares.include(whole.died, task_of(baseline, name).died, sum(kinds.values()))
    for name, kinds in retried.items():
        shares.include(whole.troubled, task_of(baseline, name).troubled, sum(kinds.values()))


def _learn_gaps(f: Features, trouble: LastFindings) -> None:
    baseline, sample = f.baseline, f.latest
    flow = sample.flow
    if not f.sees.traffic:
        baseline.idle_s = 0.0
        return
    baseline.idle_s += sample.span
    events = max(flow.arrivals or 0, flow.starts or 0, flow.completions or 0, len(flow.drops))
    if events or sample.pending.count:
        gaps.end(baseline, f.now, events, trouble.is_silent)


def _learn_waits(f: Features, trouble: LastFindings) -> None:
    baseline = f.baseline
    # A whole backlog may lie within one stored roll-up.
    wait_s = max(f.wait_s, f.latest.peak_wait_s or 0)
    if wait_s > f.spans.untroubled_wait:
        backlog = baseline.backlog = baseline.backlog or Backlog(f.now - wait_s)
        waits.follow(backlog, wait_s, f.trend)
        backlog.blocked |= f.quiet_s >= f.limits.wait.warn
        if f.quiet_s < backlog.pause_s:
            backlog.longest_pause_s = max(backlog.longest_pause_s, backlog.pause_s)
        backlog.pause_s = f.quiet_s
        if f.is_blocked and f.quiet_s >= policy.lately_s(f.wait_s):
            backlog.stood_still_at = f.now
        # While it grows: once the long jobs have ended, short ones work it off.
        if f.wait_s >= max(f.limits.wait.warn, backlog.wait_s) and f.latest.span:
            backlog.behind_long_jobs = (
                backlog.behind_long_jobs is not False and f.is_behind_long_jobs
            )
            backlog.running = f.latest.running.count or 0
        backlog.unserved |= f.latest.consumers == 0
        backlog.sent |= trouble.is_sent
    if baseline.backlog and f.latest.span and f.wait_s <= f.spans.untroubled_wait:
        waits.end(baseline, f.now)


def _fade(baseline: Baseline) -> None:
    keep = policy.HALF ** ((baseline.watched_s - baseline.faded_at) / policy.HALF_LIFE_S)
    baseline.faded_at = baseline.watched_s

    def faded(weights: Weights) -> Weights:
        return {key: left for key, n in weights.items() if (left := n * keep) > policy.FORGOTTEN}

    for name, task in list(baseline.tasks.items()):
        is_settled = baseline.watched_s - task.first_at >= policy.WEEK_S
        if task.longest_anchor_s is None and is_settled and task.runs:
            task.longest_anchor_s = runs.longest_s(task)
        task.runs = faded(task.runs)
        for share in filter(None, (task.died, task.troubled)):
            share.jobs, share.failed = share.jobs * keep, share.failed * keep
        unseen_s = baseline.watched_s - task.succeeded_at
        is_crowded = len(baseline.tasks) >= MAX_TASKS and task.gaps < policy.KNOWN_RUNS
        if name and unseen_s > (DAY_S if is_crowded else policy.TASK_KEPT_S):
            del baseline.tasks[name]
    for kind, known in list(baseline.errors.items()):
        known.attempts = faded(known.attempts)
        if baseline.at - known.seen_at > policy.TASK_KEPT_S:
            del baseline.errors[kind]
    for hour in baseline.hours.values():
        hour.watched_s, hour.active_s = hour.watched_s * keep, hour.active_s * keep
        hour.longest_gap_s *= keep**policy.GAP_FADING
    if pile := baseline.pile:
        pile.usual *= keep
