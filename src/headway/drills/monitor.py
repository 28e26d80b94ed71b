"""What a drill asks of the monitor. It says that a drill is on, and never which."""

import threading
import uuid
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from headway.config.tables import nearest
from headway.model.drills import LEASE_S, DrillRequest, DrillTerms
from headway.model.incidents import Incident, IncidentDetail, IncidentPage
from headway.model.settings import UnusableInput
from headway.model.status import QueueStatus, StatusDocument
from headway.plumbing.loop import Loop
from headway.plumbing.remote import call

T = TypeVar("T")


class Monitor:
    """Its methods raise UnusableInput."""

    def __init__(self, url: str, token: str | None, queue_id: str, notify: bool) -> None:
        self._url, self._token = url, token
        self.queue_id, self.notify = queue_id, notify
        self.drill_id = uuid.uuid4().hex
        self.round = 0
        self._lock, self._is_over = threading.RLock(), False
        self._renewals = Loop("drill renewal", self._renew_unless_over, pause=LEASE_S / 6)

    def queue(self) -> QueueStatus:
        queues = {each.id: each for each in self._ask("GET", "status", StatusDocument).queues}
        unread = f"{self.queue_id.partition('/')[0]}/*"
        if found := queues.get(self.queue_id) or queues.get(unread):
            return found
        hint = nearest(self.queue_id, list(queues)[:50]) if queues else "it has none yet"
        raise UnusableInput(f'the monitor has no queue "{self.queue_id}"; {hint}')

    def incident(self) -> Incident | None:
        query = urlencode({"target": self.queue_id, "state": "open"})
        return next(iter(self._ask("GET", f"incidents?{query}", IncidentPage).incidents), None)

    def detail(self, incident: Incident) -> IncidentDetail:
        return self._ask("GET", f"incidents/{incident.id}", IncidentDetail)

    def acknowledge(self, incident: Incident) -> None:
        with suppress(UnusableInput):  # It may have resolved meanwhile.
            self._ask("POST", f"incidents/{incident.id}/ack", object, {"by": "headway drill"})

    def begin(self) -> DrillTerms:
        terms = self.renew()
        self._renewals.start()
        return terms

    def renew(self, new_round: int | None = None) -> DrillTerms:
        with self._lock:
            self.round = self.round if new_round is None else new_round
            body = msgspec.json.encode(DrillRequest(self.queue_id, self.notify, self.round))
            return self._ask("PUT", f"drills/{self.drill_id}", DrillTerms, body)

    def end(self, *, is_calm: bool) -> None:
        """Unless all is calm, the mark is left to lapse, so that the aftermath wakes nobody."""
        with self._lock, suppress(UnusableInput):
            self._is_over = True
            self._renewals.stop()
            if is_calm:
                self._ask("DELETE", f"drills/{self.drill_id}", object)

    def _renew_unless_over(self) -> None:
        with self._lock, suppress(UnusableInput):
            if not self._is_over:
                self.renew()

    def _ask(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        return call(self._url, method, path, kind, body, self._token)
