"""What can be seen of a queue, so that no rule takes what is unknown for zero."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from headway.model.samples import Sample


class Visibility(NamedTuple):
    reports: bool
    """The SDK speaks for the queue's workers."""
    running: bool
    """Running jobs can be counted. A source that cannot also misses jobs between two polls."""
    successes: Literal["counted", "seen", "unseen"] = "unseen"
    """Some sources can tell when a job last succeeded, but not how many have."""
    traffic: bool = False
    """Any job that passes is noticed, so a lack of them means something."""


def visibility_of(window: Sequence[Sample]) -> Visibility:
    sample = window[-1]
    facts, running = sample.facts, sample.running
    is_counted = sample.flow.completions is not None
    if not sample.span:  # Nothing is counted at the first poll after a break.
        is_counted = facts.instrumented or any(s.flow.completions is not None for s in window)
    if is_counted:
        return Visibility(facts.instrumented, running.count is not None, "counted", True)
    is_seen = facts.succeeded_at is not None or running.count_is == "exact"
    # Beside an unfollowed worker, one that reports its failures would report successes too.
    is_seen |= bool(facts.unfollowed) and any(each.scope == "worker" for each in facts.streaks)
    return Visibility(
        facts.instrumented, running.count is not None, "seen" if is_seen else "unseen"
    )
