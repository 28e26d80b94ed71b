"""RabbitMQ's alarms. While any node has one, the whole cluster blocks its publishers."""

from typing import Literal

from msgspec import Struct

from headway.model.losses import BrokerTrouble
from headway.sources.rabbitmq.api import Api

_KINDS: dict[Literal["memory", "disk"], str] = {"memory": "memory", "disk": "disk space"}


class _Alarm(Struct):
    resource: str = ""
    node: str = ""


class _Check(Struct):
    status: str
    alarms: list[_Alarm] = []


def list_alarms(api: Api) -> tuple[BrokerTrouble, ...]:
    """Raises Refusal where a service or a proxy keeps the health checks to itself."""
    alarms = api.health("alarms", _Check).alarms
    nodes = {
        kind: sorted(a.node for a in alarms if a.resource == name) for kind, name in _KINDS.items()
    }
    return tuple(
        BrokerTrouble(kind, True, f"a {kind} alarm on {', '.join(names[:3])}")
        for kind, names in nodes.items()
        if names
    )
