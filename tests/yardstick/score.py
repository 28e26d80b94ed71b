"""Runs many trials, and adds up what was sent."""

import random
from collections import Counter
from dataclasses import dataclass, field
from statistics import median

from tests.yardstick.faults import FAULTS
from tests.yardstick.trial import AGE_RULE, Trial
from tests.yardstick.world import DAY, HOUR


@dataclass(frozen=True)
class Run:
    world: str
    view: str
    seed: int
    seconds: float = DAY
    history_s: float = 0.0
    """How long Headway has watched before the graded time begins."""
    faults: int = 3
    """How many of the faults that this view can see are laid, each over a copy of the world."""
    set_limits: bool = False
    only_faults: tuple = ()


@dataclass
class Result:
    run: Run
    calm: list = field(default_factory=list)
    detections: dict = field(default_factory=dict)


def play(run):
    draw, result = random.Random(f"{run.world}/{run.view}/{run.seed}"), Result(run)
    trial = Trial(run.world, run.view, run.seed, set_limits=run.set_limits)
    trial.gather_history(run.history_s)
    first_s = draw.uniform(min(HOUR, run.seconds / 2), min(6 * HOUR, run.seconds))
    result.calm.append(trial.watch(first_s))
    visible = [name for name in run.only_faults or FAULTS if run.view in FAULTS[name].causes]
    for name in draw.sample(visible, min(run.faults, len(visible))):
        if detection := trial.with_fault(name):
            result.detections[name] = detection
    result.calm.append(trial.watch(run.seconds - first_s))
    return result


class Score:
    def __init__(self, results, fault=None):
        """With `fault`, only that fault is counted."""
        calm = [each for result in results for each in result.calm]
        self.days = sum(each.seconds for each in calm) / DAY
        self.false = [message for each in calm for message in each.incidents]
        self.not_ok = sum(each.not_ok_s for each in calm) / DAY / (self.days or 1)
        self.plain_false = sum((Counter(each.plain) for each in calm), Counter())
        named = [pair for r in results for pair in r.detections.items() if fault in (None, pair[0])]
        self.faults = [detection for _, detection in named]
        self.sent = [each for each in self.faults if each.message]
        self.right = [each for each in self.faults if each.right]
        self.promised = [each for name, each in named if FAULTS[name].has_deadline]
        self.in_time = [each for each in self.promised if each.in_time]
        self.behind_age_rule = [each for each in self.faults if is_behind_age_rule(each)]

    @property
    def false_per_day(self):
        return len(self.false) / self.days

    @property
    def median_delay_s(self):
        """From the start of a fault to its first message."""
        return median(each.sent_s for each in self.sent) if self.sent else None

    def caught_by(self, rule):
        return [each for each in self.faults if each.plain[rule] is not None]


def is_behind_age_rule(detection):
    """The plain rule caught it, and Headway did not or was over a minute later."""
    plain_s = detection.plain[AGE_RULE]
    return plain_s is not None and (detection.sent_s is None or detection.sent_s > plain_s + 60)
