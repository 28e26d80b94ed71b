"""Tells one channel that Headway itself is broken. It needs no store, as that may be the fault."""

import logging
import time
import uuid
from collections.abc import Callable

from msgspec.structs import replace

from headway.alerts.channel import Channel, Outgoing, Undelivered
from headway.alerts.sender import backoff
from headway.model.alerts import Message

log = logging.getLogger("headway")

OWN_TARGET = "headway/self"


class OwnAlarm:
    def __init__(
        self, channel: Channel, problems: Callable[[], list[str]], link: str, hold: float
    ) -> None:
        self._channel, self._problems, self._link, self._hold = channel, problems, link, hold
        self._told: Message | None = None
        self._untrue_since: float | None = None
        """Since when what the channel has been told is seen not to hold."""
        self._delivery_id, self._attempts = str(uuid.uuid4()), 0

    def step(self) -> float | None:
        problems = self._problems()
        if bool(problems) == bool(self._told):
            self._untrue_since = None
            return None
        self._untrue_since = self._untrue_since or time.monotonic()
        if time.monotonic() - self._untrue_since < self._hold:
            return None
        message = _resolved(self._told) if self._told else _opened(problems)
        try:
            self._channel.send(Outgoing(message, self._delivery_id, self._link))
        except Undelivered as error:
            self._attempts += 1
            if self._attempts == 1:
                log.error("the alert about Headway itself was not delivered: %s", error)
            return max(backoff(self._attempts), error.wait)
        self._told, self._untrue_since = None if self._told else message, None
        self._delivery_id, self._attempts = str(uuid.uuid4()), 0
        return None


def _opened(problems: list[str]) -> Message:
    what = ", and ".join(problem.removesuffix("; see the log") for problem in problems[:3])
    return Message(
        event="opened",
        incident_id=0,
        target=OWN_TARGET,
        status="critical",
        cause="monitor_failing",
        summary=f"Headway is not working: {what}. Faults in queues and crons may go unreported.",
        advice="Read its log, and check its store.",
        targets=(OWN_TARGET,),
        opened_at=time.time(),
        at=time.time(),
    )


def _resolved(opened: Message) -> Message:
    summary = "Headway works again."
    return replace(
        opened, event="resolved", status="ok", summary=summary, advice="", at=time.time()
    )
