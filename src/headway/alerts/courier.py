"""Delivers one channel's messages from the outbox. Each channel has a courier to itself."""

import logging
import threading
import time

from msgspec.structs import replace

from headway.alerts.channel import Channel, Parcel, Undelivered
from headway.model.incidents import DeliveryState
from headway.store.database import Store
from headway.store.incidents import outbox
from headway.store.incidents.outbox import Letter

log = logging.getLogger("headway")

IDLE_S = 5.0
LONGEST_BACKOFF_S = 60.0
GIVE_UP_S = 3 * 86400


def backoff(attempts: int) -> float:
    return min(2.0 ** min(attempts - 1, 10), LONGEST_BACKOFF_S)


class Courier:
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
            letter = outbox.next_letter(db, self._name)
        if letter is None:
            return IDLE_S
        if (wait := max(letter.due_at, self._left_alone_until) - now) > 0:
            return min(wait, IDLE_S)
        if claimed := self._claim(letter, now):
            self._attempt(claimed, now)
        return 0.0

    def _claim(self, letter: Letter, now: float) -> Letter | None:
        message = letter.message
        with self._store.write() as db:
            # If its opening was refused, the channel has heard nothing of the incident.
            if not outbox.has(db, self._name, message.incident_id, ["delivered"]):
                if message.event == "resolved":
                    outbox.finish(db, letter, "dropped", "its opening never arrived", now)
                    return None
                letter = letter._replace(message=replace(message, event="opened", reminder=False))
            until = now + self._channel.longest_attempt + IDLE_S
            return letter if outbox.claim(db, letter, until) else None

    def _attempt(self, letter: Letter, now: float) -> None:
        message, began = letter.message, time.monotonic()
        link = f"{self._public_url}/incidents/{message.incident_id}"
        try:
            self._channel.send(Parcel(message, letter.id, link))
        except Undelivered as error:
            self._failed(letter, error, now + time.monotonic() - began)
        else:
            self._finish(letter, "delivered", None, now + time.monotonic() - began)

    def _failed(self, letter: Letter, error: Undelivered, now: float) -> None:
        if error.partial:
            self._finish(letter, "delivered", str(error), now)
        elif error.permanent:
            self._finish(letter, "failed", str(error), now)
        elif now - letter.message.at > GIVE_UP_S and letter.attempts >= 10:
            self._finish(letter, "failed", f"given up after 3 days: {error}", now)
        else:
            # A receiver that asks for a pause means all messages, not this one.
            self._left_alone_until = now + error.wait
            due_at = now + max(error.wait, backoff(letter.attempts + 1))
            with self._store.write() as db:
                outbox.postpone(db, letter, str(error), due_at)
            if not letter.attempts:
                log.warning("%s: will be tried again: %s", self._about(letter), error)

    def _finish(self, letter: Letter, state: DeliveryState, error: str | None, now: float) -> None:
        with self._store.write() as db:
            outbox.finish(db, letter, state, error, now)
        if error:
            log.error("%s: %s: %s", self._about(letter), state, error)
        else:
            log.info("%s: %s", self._about(letter), state)

    def _about(self, letter: Letter) -> str:
        return f"incident {letter.message.incident_id} {letter.message.event}, to {self._name}"
