"""Runs stored samples through the real window, diagnosis and incident rules. Pure."""

from collections.abc import Iterable, Sequence
from typing import cast

from msgspec.structs import replace

from headway.calibration import rollups
from headway.calibration.faults import run_age, wait_age
from headway.calibration.records import Phase
from headway.calibration.report import Alert, Replay
from headway.diagnosis.trend import Trend
from headway.diagnosis.verdict import diagnose
from headway.incidents.readings import of_queue
from headway.incidents.rules import Case, Reading, advance, gravity
from headway.model.incidents import Problem
from headway.model.limits import Limits
from headway.model.samples import Sample
from headway.model.status import Cause
from headway.store.incidents.silences import moment
from headway.window.series import slide


def replay(
    samples: Iterable[Sample], limits: Limits, drills: Sequence[Phase] = (), *, skip: bool = True
) -> Replay:
    """With `skip`, a sample on which no rule can fire is not diagnosed. The result is the same."""
    window: list[Sample] = []
    alerts: list[Alert] = []
    case, steps = Case(), {0: limits}
    for sample in samples:
        step = round(sample.span) if rollups.is_rolled_up(sample, limits.poll) else 0
        if step not in steps:
            steps[step] = replace(limits, poll=max(limits.poll, step))
        slide(window, sample, steps[step])
        if skip and _is_at_rest(case, sample, steps[step]) and _cannot_alert(window, steps[step]):
            case = replace(case, seen_at=sample.at)
            continue
        if step:
            reading = _read_roll_up(window, limits, steps[step])
        else:
            reading = of_queue(diagnose("", window, limits, sample.at), limits)
        before = case
        case, event = advance(case, reading, sample.at)
        if event == "resolved":
            # The hold before a recovery is believed is shorter than a roll-up.
            ended = before.well_since if step and before.well_since else sample.at
            alerts[-1] = replace(alerts[-1], resolved_at=moment(ended))
        elif event and case.problem:
            new = _alert(case.problem, sample, bool(step), _drilled(sample, drills, limits))
            alerts.append(new if event == "opened" else _changed(alerts.pop(), new))
    named = {"wait": limits.wait, "run": limits.run, "retry": limits.retry}
    return Replay({name: limit for name, limit in named.items() if limit}, alerts)


def _is_at_rest(case: Case, sample: Sample, limits: Limits) -> bool:
    """No incident is open or building up, and there has been no break in the readings."""
    if case.problem or case.troubled_since is not None or case.seen_at is None:
        return False
    return 0 < sample.at - case.seen_at <= 2 * limits.poll


def _cannot_alert(window: Sequence[Sample], limits: Limits) -> bool:
    """Every rule needs an age over a limit, a forecast over it, or one of these facts."""
    sample = window[-1]
    facts, canary = sample.facts, sample.canary
    if facts.suspects or facts.orphans or facts.dead or facts.stuck or facts.vanished:
        return False
    if any(streak.is_wide for streak in facts.streaks):
        return False
    waits = [wait_age(sample), sample.ready_s or 0, sample.overdue_s or 0]
    waits += [sample.at - canary.due_at] if canary and canary.due_at is not None else []
    runs = [run_age(sample), *(sample.at - (job.since or sample.at) for job in facts.running)]
    if max(waits) >= limits.wait.warn or max(runs) >= limits.run.warn:
        return False
    if limits.retry and limits.retry.level(sample.retrying.oldest_s) != "ok":
        return False
    return not sample.backlog or (Trend(window, limits).forecast_s or 0) < limits.wait.warn


def _read_roll_up(window: Sequence[Sample], limits: Limits, scaled: Limits) -> Reading:
    """Trends are judged at the roll-up's step, and holds at the real `poll`."""
    sample = window[-1]
    reading = of_queue(diagnose("", window, scaled, sample.at), limits)
    if worst := rollups.at_its_worst(window, limits):
        peak = of_queue(diagnose("", [*window[:-1], worst], scaled, sample.at), limits)
        if _is_news(peak.problem, reading.problem):
            reading = peak
    holds, problem = reading.holds, reading.problem
    # One roll-up stands for many polls, so only a graze of the limit must be seen twice.
    grazes = problem and problem.cause == "late" and problem.status == "warning"
    if not grazes or rollups.seconds_over(sample, limits) >= holds.worse:
        holds = replace(holds, worse=0.0)
    return replace(reading, holds=replace(holds, gap=max(holds.gap, 3 * scaled.poll)))


def _is_news(peak: Problem | None, last: Problem | None) -> bool:
    return peak is not None and (last is None or gravity(peak) > gravity(last))


def _drilled(sample: Sample, drills: Sequence[Phase], limits: Limits) -> bool:
    began = sample.at - sample.span - max(wait_age(sample), run_age(sample))
    # The drill's own incident opened a moment after its poll, or later still on looser limits.
    return any(began <= each.until and each.since <= sample.at + limits.recent for each in drills)


def _alert(problem: Problem, sample: Sample, rolled_up: bool, drill: bool) -> Alert:
    return Alert(
        opened_at=moment(sample.at),
        resolved_at=None,
        status=problem.level,
        cause=cast(Cause, problem.cause),
        subject=problem.subject,
        summary=problem.summary,
        sent=not problem.quiet,
        drill=drill,
        approximate=rolled_up,
    )


def _changed(old: Alert, new: Alert) -> Alert:
    """The worst of an incident is kept, and a cause is kept over the slowness that it leaves."""
    if not old.sent:
        return new if new.sent else old
    status = "critical" if new.sent and new.status == "critical" else old.status
    is_deeper = new.sent and old.cause in ("late", "overloaded") and new.cause != "late"
    is_worse = new.cause == old.cause and status != old.status
    kept = new if is_deeper or is_worse else old
    drill = old.drill or new.drill
    return replace(kept, opened_at=old.opened_at, status=status, drill=drill)
