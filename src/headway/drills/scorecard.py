"""The outcome of `headway drill`, which is also its JSON."""

from msgspec import Struct


class Check(Struct, frozen=True):
    expected: str
    seen: str
    passed: bool
    advice: str | None = None
    """For a miss, what to change."""


class Score(Struct, frozen=True):
    name: str
    passed: bool
    checks: list[Check]
    detect_s: float | None = None
    """From the first job of the fault to its incident. The longest, where a drill has two."""
    recover_s: float | None = None
    """From the end of the fault to a verdict of ok."""


class Scorecard(Struct, frozen=True):
    queue: str
    passed: bool
    drills: list[Score]
