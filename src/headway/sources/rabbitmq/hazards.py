"""Follows how near the oldest unacknowledged message is to the acknowledgement timeout."""

from headway.model.losses import Hazard

DEFAULT_TIMEOUT_S = 1800.0
NEAR = 0.8
CHECKED_EVERY_S = 60.0
"""RabbitMQ looks for overdue messages this often."""


class Overholding:
    def __init__(self, lag_s: float) -> None:
        self._slack_s = CHECKED_EVERY_S + 2 * lag_s
        self._held_s = self._longest_s = 0.0

    def take(self, held_s: float, timeout_s: float | None, redelivered: bool) -> tuple[Hazard, ...]:
        """`timeout_s` is None where RabbitMQ does not tell it. The default is then assumed."""
        before, self._held_s = self._held_s, held_s
        self._longest_s = max(self._longest_s, held_s)
        limit_s = timeout_s or DEFAULT_TIMEOUT_S
        if self._longest_s > limit_s + self._slack_s and not timeout_s:
            return ()  # It must have been raised.
        if (
            redelivered
            and held_s < before
            and before >= max(NEAR * limit_s, limit_s - self._slack_s)
        ):
            return (Hazard("acknowledgement", limit_s, max(before, limit_s), is_running=True),)
        # Past a timeout that is only assumed, nothing is known until the message comes back.
        if held_s >= NEAR * limit_s and (timeout_s or held_s < limit_s):
            return (Hazard("acknowledgement", limit_s, held_s, is_running=True),)
        return ()
