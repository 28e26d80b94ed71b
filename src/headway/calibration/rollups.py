"""Gets from a roll-up what its polls would have shown. Pure."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from headway.calibration.faults import run_age, wait_age
from headway.engine.trend import rate
from headway.model.figures import Figure
from headway.model.limits import Limits
from headway.model.samples import Sample


def at_its_worst(window: Sequence[Sample], limits: Limits) -> Sample | None:
    """The latest roll-up with its peaks for its ages. None if they are within the limits.

    What stood behind a peak is gone, so the rules can make no more of it than `late`.
    """
    worst = sample = window[-1]
    wait_s = wait_age(sample)
    if limits.wait.default:
        # It may have been draining by the time that it was critical, and would not have been sent.
        wait_s = min(wait_s, limits.wait.critical - limits.poll)
    level = limits.wait.level(wait_s)
    if level == "critical" or (level == "warning" and not _is_burst(window, wait_s)):
        facts = replace(sample.facts, started_at=sample.at)
        pending = _aged(sample.pending, wait_s)
        # With no backlog to go by, a stall that has just ended is not taken to be draining.
        worst = replace(sample, pending=pending, ready_s=wait_s, backlog=None, facts=facts)
    if limits.run.level(run_s := run_age(sample)) != "ok" and not sample.facts.orphans:
        facts = replace(worst.facts, running=())
        worst = replace(worst, running=_aged(sample.running, run_s), facts=facts)
    return None if worst is sample else worst


def seconds_over(sample: Sample, limits: Limits) -> float:
    """The least time spent over a warning limit, as an age grows by a second a second."""
    return max(wait_age(sample) - limits.wait.warn, run_age(sample) - limits.run.warn)


def _aged(figure: Figure, seconds: float) -> Figure:
    return Figure(1, "at_least", seconds, figure.oldest_is)


def _is_burst(window: Sequence[Sample], wait_s: float) -> bool:
    """A leap in arrivals explains the wait. Its backlog drained, which is no cause to warn."""
    began = window[-1].at - window[-1].span - wait_s
    before = rate([sample for sample in window if sample.at <= began][-1:], "arrivals")
    during = [sample for sample in window if sample.at > began]
    if before is None:
        return False
    expected = before * sum(sample.span for sample in during)
    extra = sum(sample.flow.arrivals or 0 for sample in during) - expected
    return extra > max(before * wait_s, 3 * math.sqrt(expected + 1))
