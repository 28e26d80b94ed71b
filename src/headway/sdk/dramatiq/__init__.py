"""Dramatiq's hooks, turned into events."""

from typing import Any

from headway.sdk.dramatiq.middleware import Headway


def instrument(broker: Any) -> None:
    if not any(isinstance(each, Headway) for each in broker.middleware):
        # The hooks that follow a job run in reverse, so the first sees what Retries decided.
        broker.middleware.insert(0, Headway())
