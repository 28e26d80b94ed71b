"""Delivers one channel's messages from the outbox. Each channel has a sender to itself."""

import logging
import time

import sqlalchemy as sa
from msgspec.structs import replace

from headway.alerts.channel import Channel, Outgoing, Undelivered
from headway.model.incidents import DeliveryState
from headway.plumbing.loop import Loop
from headway.store.database import Store
from headway.store.incidents import outbox, silences
from headway.store.incidents.outbox import Pending

log = logging.getLogger("headway")

IDLE_S = 5.0
LONGEST_BACKOFF_S = 60.0
GIVE_UP_S = 3 * 86400
SILENCED = "it was silenced before it could be sent"
BEHIND = "an earlier message has yet to arrive"


def backoff(attempts: int) -> float:
    return min(2.0 ** min(attempts - 1, 10), LONGEST_BACKOFF_S)


class Sender:
    def __init__(self, store: Store, name: str, channel: Channel, public_url: str) -> None:
        self._store = store
        self._name = name
        self._channel = channel
        self._public_url = public_url
        self._left_alone_until = 0.0
        self.loop = Loop(
            "alerts", lambda: self.deliver(time.time()), patience=channel.longest_attempt + 60
        )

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
            if pending.recipient and pending.recipient not in self._channel.recipients:
                outbox.finish(db, pending, "dropped", "its recipient left the config", now)
                return None
            if message.event != "resolved" and self._keeps_back(db, pending, now):
                return None
            # If its opening was refused, the channel has heard nothing of the incident.
            if not outbox.has(db, self._name, message.incident_id, ["delivered"]):
                if message.event == "resolved":
                    outbox.finish(db, pending, "dropped", "its opening never arrived", now)
                    return None
                pending = pending._replace(message=replace(message, event="opened", reminder=False))
            until = now + self._channel.longest_attempt + IDLE_S
            return pending if outbox.claim(db, pending, until) else None

    def _keeps_back(self, db: sa.Connection, pending: Pending, now: float) -> bool:
        """A silence also covers what was written before it and has not arrived."""
        if not (standing := silences.standing(db, now)):
            return False
        thread = outbox.thread_of(db, self._name, pending.message.incident_id)
        still_open = [thread.members[each] for each in thread.seen] if thread else []
        over = [each.target for each in pending.message.incidents if each.resolved]
        targets = [*still_open, *over] or pending.message.targets or [pending.message.target]
        if not all(silences.covering(standing, target, now) for target in targets):
            return False
        if still_open and thread and not thread.muted:
            # Only a thread that has noticed the silence is told again after it.
            outbox.hold(db, pending, now + 1)
        else:
            outbox.finish(db, pending, "dropped", SILENCED, now)
        return True

    def _attempt(self, pending: Pending, now: float) -> None:
        message, began = pending.message, time.monotonic()
        link = f"{self._public_url}/incidents/{message.incident_id}"
        behind: set[str] = set()
        try:
            only, behind = self._recipients(pending)
            self._channel.send(Outgoing(message, pending.id, link, only))
        except Undelivered as error:
            self._failed(pending, error, behind, now + time.monotonic() - began)
        else:
            self._delivered(pending, None, behind, now + time.monotonic() - began)

    def _recipients(self, pending: Pending) -> tuple[tuple[str, ...], set[str]]:
        """Who is sent it now, and who must first get an earlier message. Raises Undelivered."""
        everybody = self._channel.recipients
        if pending.recipient or not everybody:
            return (pending.recipient,) if pending.recipient else (), set()
        with self._store.read() as db:
            behind = outbox.behind(db, self._name, pending.message.target) & set(everybody)
        if not (ready := tuple(each for each in everybody if each not in behind)):
            raise Undelivered(BEHIND)
        return ready, behind

    def _delivered(
        self, pending: Pending, error: Undelivered | None, behind: set[str], now: float
    ) -> None:
        """Each recipient who is still owed it gets a row to itself."""
        message, reason = pending.message, str(error) if error else None
        # Reminders do not pile up behind a full mailbox.
        owed = {} if message.reminder else {each: f"{each}: {BEHIND}" for each in sorted(behind)}
        owed |= dict.fromkeys(error.deferred or () if error else (), reason or "")
        with self._store.write() as db:
            if outbox.finish(db, pending, "delivered", reason, now):
                for recipient, why in owed.items():
                    outbox.add(db, self._name, message, recipient, why, now + backoff(1))
        self._log(pending, "delivered", reason)

    def _failed(self, pending: Pending, error: Undelivered, behind: set[str], now: float) -> None:
        if error.deferred is not None:
            self._delivered(pending, error, behind, now)
        # Those who were left out have not refused it.
        elif error.permanent and not behind:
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
        self._log(pending, state, error)

    def _log(self, pending: Pending, state: DeliveryState, error: str | None) -> None:
        if error:
            log.error("%s: %s: %s", self._about(pending), state, error)
        else:
            log.info("%s: %s", self._about(pending), state)

    def _about(self, pending: Pending) -> str:
        return f"incident {pending.message.incident_id} {pending.message.event}, to {self._name}"
