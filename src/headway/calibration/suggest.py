"""From a usual range to a limit. Pure."""

import math
from collections.abc import Iterator, Mapping

from headway.calibration.faults import FLOOR_POLLS
from headway.calibration.report import Ranges, Suggestion
from headway.config.queues import QueueSettings, entries_for, limits_for
from headway.model.durations import DAY_S, say_duration
from headway.model.limits import Limit

MARGIN = 1.2
"""How far above the highest usual age `warn` lies, before rounding."""
GUESS = 5
"""The ratio of critical to warn in the default limits."""

_ROUND = (
    *(0.2, 0.3, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 45, 60, 75, 90),
    *(60 * minutes for minutes in (2, 2.5, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 45, 60, 90)),
    *(3600 * hours for hours in (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 24, 30, 36)),
)


def round_up(seconds: float) -> float:
    """The next duration that a person would write."""
    fitting = (step for step in _ROUND if step >= seconds - 1e-9)
    return float(next(fitting, math.ceil(seconds / DAY_S) * DAY_S))


def highest_ages(usual: Ranges) -> dict[str, float]:
    """For each limit, the most that it has been measured against in usual times."""
    ages = {"wait": usual.oldest_pending, "run": usual.oldest_running}
    return {name: age.max_s for name, age in ages.items() if age}


def suggest(
    queue_id: str, usual: Ranges, entries: Mapping[str, QueueSettings], poll: float
) -> dict[str, Suggestion]:
    found = {}
    for name, highest in highest_ages(usual).items():
        warn = round_up(max(MARGIN * highest, FLOOR_POLLS * poll))
        if critical := _own_critical(queue_id, name, entries, poll):
            found[name] = Suggestion(min(warn, critical), critical, "yours")
        else:
            found[name] = Suggestion(warn, round_up(GUESS * warn), "guess")
    return found


def _own_critical(
    queue_id: str, name: str, entries: Mapping[str, QueueSettings], poll: float
) -> float | None:
    """The critical limit in force, if somebody wrote it or the queue's name promises it."""
    present: Limit = getattr(limits_for(queue_id, entries, poll), name)
    promised: Limit = getattr(limits_for(queue_id, {}, poll), name)
    layers = (getattr(entry, name) for entry in entries_for(queue_id, entries))
    chosen = [layer.critical for layer in layers if layer]
    chosen += [] if promised.default else [promised.critical]
    return present.critical if present.critical in chosen else None


def cautions(usual: Ranges, suggested: Mapping[str, Suggestion]) -> Iterator[str]:
    highest = highest_ages(usual)
    for name, each in suggested.items():
        if highest[name] >= each.critical_s:
            remedy = "Add workers" if name == "wait" else "Make the jobs shorter"
            yield (
                f"The usual {name} reaches {say_duration(highest[name])}, past your critical limit "
                f"of {say_duration(each.critical_s)}, so ordinary peaks will alert. {remedy}, or "
                "raise that limit."
            )
        elif each.warn_s == each.critical_s:
            yield f"Your critical {name} limit leaves no room for a warning before it."
    if suggested and "run" not in suggested:
        yield "Running jobs cannot be seen, so there is no run limit. The SDK shows them."
