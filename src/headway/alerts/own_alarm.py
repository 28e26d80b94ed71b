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
        self._owed: Outgoing | None = None
        """The last message, to those of the recipients who have yet to take it."""

    def step(self) -> float | None:
        problems = self._problems()
        if bool(problems) == bool(self._told):
            self._untrue_since = None
            return self._send(self._owed) if self._owed else None
        self._untrue_since = self._untrue_since or time.monotonic()
        if time.monotonic() - self._untrue_since < self._hold:
            return None
        message = _resolved(self._told) if self._told else _opened(problems)
        return self._send(Outgoing(message, self._delivery_id, self._link))

    def _send(self, outgoing: Outgoing) -> float | None:
        deferred: tuple[str, ...] = ()
        try:
            self._channel.send(outgoing)
        except Undelivered as error:
            self._attempts += 1
            if self._attempts == 1:
                log.error("the alert about Headway itself was not delivered: %s", error)
            if error.deferred is None and not (outgoing.only and error.permanent):
                return max(backoff(self._attempts), error.wait)
            deferred = error.deferred or ()
        self._owed = outgoing._replace(only=deferred) if deferred else None
        self._told = outgoing.message if outgoing.message.event == "opened" else None
        self._untrue_since, self._delivery_id, self._attempts = None, str(uuid.uuid4()), 0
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
