"""Delivers one channel's messages from the outbox. Each channel has a sender to itself."""

import logging
import threading
import time

from msgspec.structs import replace

from headway.alerts.channel import Channel, Outgoing, Undelivered
from headway.model.incidents import DeliveryState
from headway.store.database import Store
from headway.store.incidents import outbox
from headway.store.incidents.outbox import Pending

log = logging.getLogger("headway")

IDLE_S = 5.0
LONGEST_BACKOFF_S = 60.0
GIVE_UP_S = 3 * 86400


def backoff(attempts: int) -> float:
    return min(2.0 ** min(attempts - 1, 10), LONGEST_BACKOFF_S)


class Sender:
    def __init__(self, store: Store, name: str, channel: Channel, public_url: str) -> None:
        self._store = store
        self._name = name
        self._channel = channel
        self._public_url = public_url
        self._wake = threading.Event()
        self._left_alone_until = 0.0

    def wake(self) -> None:
        self._wake.set()

    def step(self) -> None:
        self._wake.wait(self.deliver(time.time()))
        self._wake.clear()

    def deliver(self, now: float) -> float:
        """Try the next message if it is due. Returns how long there is nothing to do."""
        with self._store.read() as db:
            pending = outbox.next_pending(db, self._name)
        if pending is None:
            return IDLE_S
        if (wait := max(pending.due_at, self._left_alone_until) - now) > 0:
            return min(wait, IDLE_S)
        if claimed := self._claim(pending, now):
            self._attempt(claimed, now)
        return 0.0

    def _claim(self, pending: Pending, now: float) -> Pending | None:
        message = pending.message
        with self._store.write() as db:
            # If its opening was refused, the channel has heard nothing of the incident.
            if not outbox.has(db, self._name, message.incident_id, ["delivered"]):
                if message.event == "resolved":
                    outbox.finish(db, pending, "dropped", "its opening never arrived", now)
                    return None
                pending = pending._replace(message=replace(message, event="opened", reminder=False))
            until = now + self._channel.longest_attempt + IDLE_S
            return pending if outbox.claim(db, pending, until) else None

    def _attempt(self, pending: Pending, now: float) -> None:
        message, began = pending.message, time.monotonic()
        link = f"{self._public_url}/incidents/{message.incident_id}"
        try:
            self._channel.send(Outgoing(message, pending.id, link))
        except Undelivered as error:
            self._failed(pending, error, now + time.monotonic() - began)
        else:
            self._finish(pending, "delivered", None, now + time.monotonic() - began)

    def _failed(self, pending: Pending, error: Undelivered, now: float) -> None:
        if error.partial:
            self._finish(pending, "delivered", str(error), now)
        elif error.permanent:
            self._finish(pending, "failed", str(error), now)
        elif now - pending.message.at > GIVE_UP_S and pending.attempts >= 10:
            self._finish(pending, "failed", f"given up after 3 days: {error}", now)
        else:
            # A receiver that asks for a pause means all messages, not this one.
            self._left_alone_until = now + error.wait
            due_at = now + max(error.wait, backoff(pending.attempts + 1))
            with self._store.write() as db:
                outbox.postpone(db, pending, str(error), due_at)
            if not pending.attempts:
                log.warning("%s: will be tried again: %s", self._about(pending), error)

    def _finish(
        self, pending: Pending, state: DeliveryState, error: str | None, now: float
    ) -> None:
        with self._store.write() as db:
            outbox.finish(db, pending, state, error, now)
        if error:
            log.error("%s: %s: %s", self._about(pending), state, error)
        else:
            log.info("%s: %s", self._about(pending), state)

    def _about(self, pending: Pending) -> str:
        return f"incident {pending.message.incident_id} {pending.message.event}, to {self._name}"
