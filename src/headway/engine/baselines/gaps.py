"""How long a queue usually goes without work, by hour of the week."""

import math
from collections.abc import Iterator

from headway.engine import policy
from headway.model.baselines import Baseline, Hour, TaskBaseline
from headway.model.durations import DAY_S, HOUR_S, MINUTE_S

HOURS_A_DAY, HOURS = 24, 168
MAX_SENT_GAPS = 5


def note(baseline: Baseline, since: float, until: float, active_s: float) -> None:
    """A gap is learned once it is over, or one that is a fault would explain itself."""
    for index, began, ended in _hours(since, until):
        hour = baseline.hours.get(index) or baseline.hours.setdefault(index, Hour())
        hour.watched_s += ended - began
        hour.longest_gap_s = max(hour.longest_gap_s, ended - since)
        if ended == until:
            hour.active_s += active_s


def end(baseline: Baseline, now: float, events: int, was_sent: bool) -> None:
    """Work has come. A gap that was sent is learned only if it is a first night, or recurs."""
    gap_s, since = baseline.idle_s, now - baseline.idle_s
    if was_sent and not baseline.dormant:
        _end_sent(baseline, since, now)
    else:
        note(baseline, since, now, active_s(gap_s, events))
    rate, watched_s = events / gap_s, baseline.watched_s
    recent = math.exp(-gap_s / min(policy.RECENT_WORK_S, watched_s))
    steady = math.exp(-gap_s / min(policy.STEADY_WORK_S, watched_s))
    baseline.recent_work = recent * baseline.recent_work + (1 - recent) * rate
    baseline.steady_work = steady * baseline.steady_work + (1 - steady) * rate
    baseline.idle_s, baseline.dormant = 0.0, False


def _end_sent(baseline: Baseline, since: float, now: float) -> None:
    def is_same_time(other: float) -> bool:
        apart_s = (since - other) % DAY_S
        return min(apart_s, DAY_S - apart_s) <= policy.SAME_TIME_S and since - other > HOUR_S

    earlier = [gap for gap in baseline.sent_gaps if is_same_time(gap[0])]
    # A night or a weekend, the first time that it comes.
    is_first_break = now - since >= policy.LEAST_NIGHT_S and not _is_seen(baseline, now - HOUR_S)
    if earlier or is_first_break:
        for gap in (*earlier, (since, now)):
            note(baseline, *gap, 0.0)
    else:
        baseline.sent_gaps = [*baseline.sent_gaps, (since, now)][-MAX_SENT_GAPS:]


def active_s(gap_s: float, events: int) -> float:
    """Counting minutes with work, and not jobs, keeps one batch from looking like a busy hour."""
    return min(gap_s, events * MINUTE_S)


def unexplained(baseline: Baseline, now: float) -> float | None:
    """The longest usual gap, if the present one is far beyond it."""
    gap_s, hours = baseline.idle_s, baseline.hours
    if gap_s < policy.LEAST_SILENCE_OF_WORK_S or baseline.dormant or not hours:
        return None
    if _is_seen(baseline, now):
        usual_s = max(hour.longest_gap_s for hour in _around(baseline, int(now // HOUR_S)))
        if gap_s > policy.GAP_RATIO * usual_s and _has_missed_enough(baseline, now):
            return usual_s
    if sum(hour.active_s for hour in hours.values()) < policy.KNOWN_GAPS * MINUTE_S:
        return None
    seen_s = baseline.watched_s - gap_s
    usual_s = max(hour.longest_gap_s for hour in hours.values())
    if seen_s >= policy.WEEK_S or (seen_s >= DAY_S and usual_s < HOUR_S):
        return usual_s if gap_s > policy.GAP_RATIO * usual_s else None
    is_telling = seen_s >= policy.YOUNG_GAP_WATCH_S and gap_s < policy.YOUNG_GAP_S
    return _abrupt_stop(baseline, now) if is_telling else None


def _abrupt_stop(baseline: Baseline, now: float) -> float | None:
    """Before a week has been seen: steady work has stopped dead, at a time that had no gaps."""
    began = int((now - baseline.idle_s) // HOUR_S)
    alike = [
        hour.longest_gap_s
        for index, hour in baseline.hours.items()
        if baseline.watched_s < DAY_S or (index - began) % HOURS_A_DAY in (0, 1)
    ]
    usual_s = max(alike, default=math.inf)
    is_abrupt = baseline.recent_work >= policy.ABRUPT_SHARE * baseline.steady_work
    is_steady = usual_s < policy.LEAST_SILENCE_OF_WORK_S * policy.HALF
    return (
        usual_s
        if is_abrupt and is_steady and baseline.idle_s > policy.GAP_RATIO * usual_s
        else None
    )


def _is_seen(baseline: Baseline, at: float) -> bool:
    return all(
        hour.watched_s >= policy.HOUR_SEEN_S for hour in _around(baseline, int(at // HOUR_S))
    )


def _has_missed_enough(baseline: Baseline, now: float) -> bool:
    missed_s = 0.0
    for index, began, ended in _hours(now - min(baseline.idle_s, policy.WEEK_S), now):
        busy = min(hour.active_s / (hour.watched_s or 1) for hour in _around(baseline, index))
        missed_s += busy * (ended - began)
    return missed_s >= policy.MISSED_WORK_S


def task_is_silent(baseline: Baseline, task: TaskBaseline) -> bool:
    """A task that another has replaced was renamed, and is not missed."""
    gap_s = baseline.watched_s - task.succeeded_at
    if gap_s < max(policy.LEAST_SILENCE_OF_WORK_S, policy.TASK_GAP_RATIO * task.longest_gap_s):
        return False
    if task.succeeded_at - task.first_at < policy.WEEK_S or task.gaps < policy.KNOWN_TASK_GAPS:
        return False
    last_usual = task.succeeded_at - task.longest_gap_s
    return not any(other.first_at >= last_usual for other in baseline.tasks.values())


def _around(baseline: Baseline, index: int) -> list[Hour]:
    """With the hours beside it, as schedules drift and the clocks change."""
    return [baseline.hours.get((index + step) % HOURS) or Hour() for step in (-1, 0, 1)]


def _hours(since: float, until: float) -> Iterator[tuple[int, float, float]]:
    for number in range(int(since // HOUR_S), int(until // HOUR_S) + 1):
        yield number % HOURS, max(since, number * HOUR_S), min(until, (number + 1) * HOUR_S)
