"""Tells another system that Headway is well, so that it notices when Headway is not."""

import logging
from collections.abc import Callable

from headway.alerts.channel import Undelivered, attempt, url_secrets
from headway.alerts.http import request

log = logging.getLogger("headway")

TIMEOUT_S = 10.0


class Heartbeat:
    def __init__(self, url: str, problems: Callable[[], list[str]]) -> None:
        self._url = url
        self._problems = problems
        self._failing = False

    def step(self) -> None:
        if self._problems():
            return
        try:
            attempt(self._ping, 3 * TIMEOUT_S, url_secrets(self._url))
        except Undelivered as error:
            if not self._failing:
                log.warning("server.heartbeat_url cannot be pinged: %s", error)
            self._failing = True
        else:
            self._failing = False

    def _ping(self) -> None:
        request("GET", self._url, TIMEOUT_S)
