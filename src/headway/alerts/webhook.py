"""A POST of the message as JSON, signed if there is a secret."""

import hmac
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from headway.alerts.channel import Channel, Outgoing, url_problems, url_secrets
from headway.alerts.http import post_json

_WHERE_THEY_APPLY = ("runbook", "labels", "grouped_by", "shared", "incidents")


class Webhook(Channel, frozen=True, kw_only=True):
    url: str
    secret: str | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        yield from url_problems("url", self.url)
        if self.secret == "":
            yield "secret", "is empty; leave the key out to send unsigned"

    def secrets(self) -> Iterable[str | None]:
        return [self.secret, *url_secrets(self.url)]

    def transmit(self, outgoing: Outgoing) -> None:
        fields = msgspec.structs.asdict(outgoing.message)
        for key in ("escalations", *(key for key in _WHERE_THEY_APPLY if not fields[key])):
            del fields[key]
        times = {key: datetime.fromtimestamp(fields[key], UTC) for key in ("opened_at", "at")}
        body = msgspec.json.encode(
            fields | times | {"delivery_id": outgoing.id, "link": outgoing.link}
        )
        headers = {"X-Headway-Delivery": outgoing.id}
        if self.secret:
            # The time of this attempt, so that a receiver can refuse replays but not retries.
            stamp = str(int(time.time()))
            digest = hmac.digest(self.secret.encode(), f"{stamp}.".encode() + body, "sha256")
            headers["X-Headway-Timestamp"] = stamp
            headers["X-Headway-Signature"] = f"sha256={digest.hex()}"
        post_json(self.url, body, self.timeout, headers)
