"""The kinds of channel. A new one is one module and one line here."""

from pkgutil import resolve_name

from headway.alerts.channel import Channel

KINDS = {
    "webhook": "headway.alerts.webhook:Webhook",
    "slack": "headway.alerts.slack:Slack",
    "pagerduty": "headway.alerts.pagerduty:PagerDuty",
    "email": "headway.alerts.mail:Email",
    "apprise": "headway.alerts.apprise:Apprise",
}


def channel_type(kind: str) -> type[Channel]:
    found: type[Channel] = resolve_name(KINDS[kind])
    return found
