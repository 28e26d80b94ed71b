"""No canary gets through: `canary_failing`, or `dependency` where one of its checks fails."""

import math
from collections.abc import Iterator

from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.canary import Canary


class CanaryStuck(TypedFinding, frozen=True):
    cause = "canary_failing"
    canary: Canary
    without_s: float

    @property
    def subject(self) -> str:
        return self.canary.stage


class CanaryCheckFails(CanaryStuck, frozen=True):
    cause = "dependency"
    check: str

    @property
    def subject(self) -> str:
        return self.check


def no_canary(f: Features) -> Iterator[CanaryStuck]:
    canary = f.latest.canary
    if canary is None or canary.due_at is None or f.latest.paused:
        return
    overdue_s = f.silent_since(canary.due_at)
    # One that has just been picked up has waited in the same line.
    is_on_its_way = canary.stage not in ("sending", "done") and not canary.error
    if (canary.stage == "waiting" or is_on_its_way) and not canary.failed_checks:
        overdue_s = 0 if f.is_draining else min(overdue_s, _since_backlog_cleared(f))
    status = f.limits.wait.level(overdue_s)
    without_s = f.now - (canary.succeeded_at or canary.due_at)
    for check in canary.failed_checks:
        yield CanaryCheckFails(status, canary, without_s, check, quiet=f.is_quiet_at(status))
    if not canary.failed_checks:
        yield CanaryStuck(status, canary, without_s, quiet=f.is_quiet_at(status))


def _since_backlog_cleared(f: Features) -> float:
    """A canary that queued behind a burst needs a moment more once the burst is gone."""
    if f.wait_s < f.spans.lately:
        for sample in reversed(f.window):
            if (sample.ready_s or 0) >= f.spans.lately:
                return f.now - sample.at
    return math.inf
