"""Slack's incoming webhooks."""

import html
import re
from collections.abc import Iterable, Iterator

import msgspec

from headway.alerts import text
from headway.alerts.channel import Channel, Outgoing, url_problems, url_secrets
from headway.alerts.http import post_json

MAX_HEADER = 150
MAX_SECTION = 3000


class Slack(Channel, frozen=True, kw_only=True):
    url: str

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        yield from url_problems("url", self.url)

    def secrets(self) -> Iterable[str | None]:
        return url_secrets(self.url)

    def transmit(self, outgoing: Outgoing) -> None:
        message = outgoing.message
        links = [_link(outgoing.link, message.link_text)]
        links += [_link(message.runbook, "Runbook")] if message.runbook else []
        summary, details = text.cut(text.one_line(message.summary), 1000), text.details(message)
        # An equal share each, as escaping can make a line five times as long.
        share = MAX_SECTION // len(details) - 1
        payload = {
            # What a notification shows.
            "text": _escaped(text.headline(message), MAX_SECTION),
            "mrkdwn": False,
            "blocks": [
                {"type": "header", "text": _plain([text.title(message)], MAX_HEADER)},
                {"type": "section", "text": _plain([summary], MAX_SECTION)},
                {"type": "section", "text": _plain(details, share)},
                {"type": "context", "elements": links},
            ],
        }
        post_json(self.url, msgspec.json.encode(payload), self.timeout)


def _link(url: str, words: str) -> dict[str, str]:
    return {"type": "mrkdwn", "text": f"<{_escaped(url.replace('|', '%7C'), 2000)}|{words}>"}


def _plain(lines: Iterable[str], limit: int) -> dict[str, object]:
    words = "\n".join(_escaped(line, limit) for line in lines)
    return {"type": "plain_text", "text": words, "emoji": False}


def _escaped(words: str, limit: int) -> str:
    """Slack reads "<!channel>" as a call to everybody. A cut must not leave half an entity."""
    return re.sub("&[a-z]*…$", "…", text.cut(html.escape(words, quote=False), limit))
