"""Any service that Apprise knows."""

import logging
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from headway.alerts import text
from headway.alerts.channel import Channel, Outgoing, Undelivered, url_secrets

_TYPES = {"ok": "success", "critical": "failure"}

# Its warnings quote the URL, and its URLs are mostly tokens.
logging.getLogger("apprise").propagate = False


class Apprise(Channel, frozen=True, kw_only=True):
    url: str

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if find_spec("apprise") is None:
            yield "", "needs Apprise: install Headway with its [apprise] extra"
            return
        import apprise

        if apprise.Apprise.instantiate(self.url) is None:
            yield "url", "is not a URL that Apprise knows"

    def secrets(self) -> Iterable[str | None]:
        return url_secrets(self.url)

    def transmit(self, outgoing: Outgoing) -> None:
        import apprise

        message = outgoing.message
        sent = apprise.Apprise(self.url).notify(
            title=text.title(message),
            body=f"{text.body(message)}\n\n{outgoing.link}",
            notify_type=apprise.NotifyType(_TYPES.get(message.status, "warning")),
            body_format=apprise.NotifyFormat.TEXT,
        )
        # It does not say whether another try could help, so every failure gets one.
        if not sent:
            raise Undelivered("Apprise could not deliver it; try the URL with `apprise -vv`")
