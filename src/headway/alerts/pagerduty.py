"""PagerDuty's Events API v2."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from headway.alerts import text
from headway.alerts.channel import Channel, Outgoing, url_problems, url_secrets
from headway.alerts.http import post_json
from headway.model.alerts import Message

MAX_SUMMARY = 1024
MAX_SOURCE = 255
RESOLVED_BACK = 2


class PagerDuty(Channel, frozen=True, kw_only=True):
    routing_key: str
    url: str = "https://events.pagerduty.com/v2/enqueue"

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        yield from url_problems("url", self.url)
        # Another receiver that speaks this format has keys of its own shape.
        is_real = re.match(r"https://[\w.]+\.pagerduty\.com/", self.url)
        if not re.fullmatch(r"\w{32}" if is_real else r"\S+", self.routing_key):
            yield "routing_key", "must be the 32 characters of an Events API v2 integration key"

    def secrets(self) -> Iterable[str | None]:
        return [self.routing_key, *url_secrets(self.url)]

    def transmit(self, outgoing: Outgoing) -> None:
        """An alert that is acknowledged swallows every trigger with its key.

        So an escalation opens a new alert, and only then resolves the one that it replaces.
        """
        message, latest = outgoing.message, outgoing.message.escalations
        if message.event != "resolved":
            self._enqueue(message, latest, "trigger", _details(outgoing))
            latest -= 1
        # More than one, in case a message between them was refused.
        for number in range(latest, max(-1, message.escalations - RESOLVED_BACK - 1), -1):
            self._enqueue(message, number, "resolve", {})

    def _enqueue(
        self, message: Message, escalation: int, action: str, details: dict[str, object]
    ) -> None:
        # With the time, as two monitors that share a service both count from 1.
        key = f"headway-{message.incident_id}-{message.opened_at * 1000:.0f}"
        event = {
            "routing_key": self.routing_key,
            "event_action": action,
            "dedup_key": f"{key}-{escalation}" if escalation else key,
        }
        post_json(self.url, msgspec.json.encode(event | details), self.timeout)


def _details(outgoing: Outgoing) -> dict[str, object]:
    message = outgoing.message
    runbook = [{"href": message.runbook, "text": "Runbook"}] if message.runbook else []
    labels = {"labels": message.labels} if message.labels else {}
    return {
        "client": "Headway",
        "links": [{"href": outgoing.link, "text": message.link_text}, *runbook],
        "payload": {
            "summary": text.cut(text.headline(message), MAX_SUMMARY),
            "source": text.cut(text.one_line(message.target), MAX_SOURCE),
            "severity": "error" if message.status == "unknown" else message.status,
            "timestamp": datetime.fromtimestamp(round(message.at, 3), UTC),
            "class": message.cause,
            "custom_details": {"details": text.body(message), **labels},
        },
    }
