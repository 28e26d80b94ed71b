"""PagerDuty's Events API v2."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from headway.alerts import text
from headway.alerts.channel import Channel, Outgoing, url_problems, url_secrets
from headway.alerts.http import post_json

MAX_SUMMARY = 1024
MAX_SOURCE = 255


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
        message = outgoing.message
        event: dict[str, object] = {
            "routing_key": self.routing_key,
            "event_action": "resolve" if message.event == "resolved" else "trigger",
            # With the time, as two monitors that share a service both count from 1.
            "dedup_key": f"headway-{message.incident_id}-{message.opened_at * 1000:.0f}",
        }
        if message.event != "resolved":
            event["client"] = "Headway"
            event["links"] = [{"href": outgoing.link, "text": message.link_text}]
            event["payload"] = {
                "summary": text.cut(text.headline(message), MAX_SUMMARY),
                "source": text.cut(text.one_line(message.target), MAX_SOURCE),
                "severity": "error" if message.status == "unknown" else message.status,
                "timestamp": datetime.fromtimestamp(round(message.at, 3), UTC),
                "class": message.cause,
                "custom_details": {"details": text.body(message)},
            }
        post_json(self.url, msgspec.json.encode(event), self.timeout)
