"""The causes that a queue's verdict can have, and what follows from each."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class CauseRow(NamedTuple):
    label: str
    """How the pages say it."""
    family: Literal["failures", "standstill", "slowness", "other"] = "other"
    restart_helps: bool = False
    is_outage: bool = False
    """So many jobs fail that none of them may be quarantined for it."""
    needs_review: bool = False
    """It tells of past events, which an acknowledgement settles."""


CAUSES = {
    "broker_full": CauseRow("broker full", "standstill"),
    "dependency": CauseRow("dependency failing", "standstill", is_outage=True),
    "bad_worker": CauseRow("bad worker", "standstill", restart_helps=True),
    "failing": CauseRow("jobs failing", "failures", is_outage=True),
    "no_result": CauseRow("no result", "failures"),
    "poison": CauseRow("poison job"),
    "orphaned": CauseRow("orphaned job"),
    "paused": CauseRow("paused", "standstill"),
    "no_consumer": CauseRow("no worker", "standstill"),
    "hung": CauseRow("jobs hung", "standstill", restart_helps=True),
    "stalled": CauseRow("stalled", "standstill", restart_helps=True),
    "scheduler_stalled": CauseRow("scheduler stalled", "standstill"),
    "dropped": CauseRow("jobs dropped"),
    "duplicated": CauseRow("jobs run twice"),
    "throttled": CauseRow("rate limited", "slowness"),
    "overloaded": CauseRow("overloaded", "slowness"),
    "dead_jobs": CauseRow("dead jobs", needs_review=True),
    "canary_failing": CauseRow("canary failing"),
    "silent": CauseRow("no work arrives"),
    "late": CauseRow("late", "slowness"),
    "unreadable": CauseRow("cannot be read"),
    "draining": CauseRow("draining"),
    "flowing": CauseRow("flowing"),
    "idle": CauseRow("idle"),
}
"""From the deepest to the shallowest: at equal status the earlier one leads."""

DEPTH = {cause: depth for depth, cause in enumerate(CAUSES)}

if TYPE_CHECKING:
    Cause = str
else:
    Cause = Literal[tuple(CAUSES)]


def row_of(cause: str) -> CauseRow:
    """A cron's causes have no row, as nothing follows from them."""
    return CAUSES.get(cause) or CauseRow(cause.replace("_", " "))
