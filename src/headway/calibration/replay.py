"""Runs stored samples through the real engine and incident rules. Pure."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from headway.calibration import rollups
from headway.calibration.faults import run_age, wait_age
from headway.calibration.records import Phase
from headway.calibration.report import Alert, Replay
from headway.engine.features import Features
from headway.engine.history import is_rolled_up, stored
from headway.engine.policy import spans_of
from headway.engine.queue import QueueEngine
from headway.engine.verdict import findings_of, verdict_of
from headway.incidents.assessments import of_queue
from headway.incidents.rules import Assessment, TargetState, advance, gravity
from headway.model.causes import row_of
from headway.model.incidents import Problem
from headway.model.limits import Limits
from headway.model.samples import Sample
from headway.store.incidents.silences import moment


def replay(samples: Iterable[Sample], limits: Limits, drills: Sequence[Phase] = ()) -> Replay:
    queue, alerts = QueueEngine("", limits), list[Alert]()
    state = TargetState()
    for sample in stored(queue, samples):
        is_roll_up = is_rolled_up(sample, limits.poll)
        assessment = of_queue(queue.judge(sample), limits)
        if is_roll_up:
            assessment = _with_peaks(assessment, queue, limits)
        before = state
        state, event = advance(state, assessment, sample.at)
        if event == "resolved":
            # The hold before a recovery is believed is shorter than a roll-up.
            ended = before.well_since if is_roll_up and before.well_since else sample.at
            alerts[-1] = replace(alerts[-1], resolved_at=moment(ended))
        elif event and state.problem:
            new = _alert(state.problem, sample, is_roll_up, _drilled(sample, drills, limits))
            alerts.append(new if event == "opened" else _changed(alerts.pop(), new))
    named = {"wait": limits.wait, "run": limits.run, "retry": limits.retry}
    return Replay({name: limit for name, limit in named.items() if limit}, alerts)


def _with_peaks(assessment: Assessment, queue: QueueEngine, limits: Limits) -> Assessment:
    """A roll-up's trends are judged at its step, and its holds at the real `poll`."""
    window, scaled = queue.window, queue.limits
    sample = window[-1]
    if worst := rollups.at_its_worst(window, limits):
        features = Features([*window[:-1], worst], scaled, queue.baseline)
        peak = of_queue(verdict_of("", features, findings_of(features)), limits)
        if _is_news(peak.problem, assessment.problem):
            assessment = peak
    holds, problem = assessment.holds, assessment.problem
    # One roll-up stands for many polls, so only a graze of the limit must be seen twice.
    grazes = problem and problem.cause == "late" and problem.status == "warning"
    if not grazes or rollups.seconds_over(sample, limits) >= holds.worse:
        holds = replace(holds, worse=0.0)
    return replace(assessment, holds=replace(holds, gap=max(holds.gap, 3 * scaled.poll)))


def _is_news(peak: Problem | None, last: Problem | None) -> bool:
    return peak is not None and (last is None or gravity(peak) > gravity(last))


def _drilled(sample: Sample, drills: Sequence[Phase], limits: Limits) -> bool:
    began = sample.at - sample.span - max(wait_age(sample), run_age(sample))
    # The drill's own incident opened a moment after its poll, or later still on looser limits.
    return any(
        began <= each.until and each.since <= sample.at + spans_of(limits).sustained
        for each in drills
    )


def _alert(problem: Problem, sample: Sample, rolled_up: bool, drill: bool) -> Alert:
    return Alert(
        opened_at=moment(sample.at),
        resolved_at=None,
        status=problem.level,
        cause=problem.cause,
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
    is_deeper = new.sent and row_of(old.cause).family == "slowness" and new.cause != "late"
    is_worse = new.cause == old.cause and status != old.status
    kept = new if is_deeper or is_worse else old
    drill = old.drill or new.drill
    return replace(kept, opened_at=old.opened_at, status=status, drill=drill)
