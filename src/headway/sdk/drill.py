"""`headway.drill`, and what a worker does with a drill job."""

import json
import socket
import time
from contextlib import closing, suppress

from headway.sdk.blocks import dependency, done
from headway.sdk.client import Client, Refused, Unreachable
from headway.sdk.host import takes_drills
from headway.sdk.wire import Json

KEY = "headway_drill"
ASK_S = 0.5


class DrillFailure(Exception):
    """The failure of the job that a poison drill sends."""


def drill(payload: object) -> bool:
    """Whether the payload, as text or decoded, is a drill job's. If so, the job has been done.

    Call it inside `headway.job`, and let its exceptions fail the job like any others.
    """
    if isinstance(payload, str | bytes) and KEY in str(payload[:30]):
        with suppress(ValueError):
            payload = json.loads(payload)
    if not isinstance(payload, dict) or KEY not in payload:
        return False
    perform(payload[KEY])
    return True


def perform(order: Json) -> None:
    """Succeeds at once in a worker that takes no part, and once its round is over."""
    if takes_drills():
        with closing(Client()) as client:
            _ACTS[order["act"]](_Round(order, client))
    done()


class _Round:
    def __init__(self, order: Json, client: Client) -> None:
        self.order, self._client = order, client
        # The sender's clock may be ahead of ours, so its deadline is not the only one.
        self._until = min(order["until"], time.time() + order["longest"])

    def is_on(self) -> bool:
        if time.time() >= self._until:
            return False
        try:
            reply = self._client.request("GET", f"/api/v1/drills/{self.order['drill']}", None, 2)
        except (Refused, Unreachable):
            return True
        return bool(reply["round"] == self.order["round"])


def _work(this: _Round) -> None:
    if this.is_on():
        time.sleep(this.order["seconds"])


def _hold(this: _Round) -> None:
    while this.is_on():
        time.sleep(ASK_S)


def _fail(this: _Round) -> None:
    if this.is_on():
        time.sleep(this.order["seconds"])
        raise DrillFailure


def _call_refusing(this: _Round) -> None:
    is_on = this.is_on()
    time.sleep(this.order["seconds"] if is_on else 0)
    with socket.socket() as closed, dependency(this.order["dependency"]):
        closed.bind(("127.0.0.1", 0))  # Ours, so that nothing else can be listening there.
        if is_on:
            socket.create_connection(closed.getsockname(), 2).close()


def _call_hanging(this: _Round) -> None:
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        socket.create_connection(mute.getsockname(), ASK_S) as line,
        dependency(this.order["dependency"]),
    ):
        while this.is_on():
            with suppress(TimeoutError):
                line.recv(1)


_ACTS = {
    "work": _work,
    "hold": _hold,
    "fail": _fail,
    "refuse": _call_refusing,
    "hang": _call_hanging,
}
