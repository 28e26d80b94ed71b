"""A canary that is an HTTP call: the application sends a job, and answers once it has run."""

import time

from msgspec.structs import replace

from headway.alerts.channel import Undelivered, scrub, url_secrets
from headway.alerts.http import request
from headway.engine.policy import spans_of
from headway.model.canary import Canary
from headway.model.limits import Limits
from headway.plumbing.loop import Loop

N8N_EARLY = b"Workflow was started"
"""What n8n answers where a webhook does not wait for its workflow."""


class UrlCanary:
    """One call at a time, so that none pile up behind a stall."""

    def __init__(self, url: str, limits: Limits) -> None:
        self._url, self._limits = url, limits
        self._loop = Loop("canary call", self._step)
        self.canary = Canary("calling")

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def _step(self) -> float:
        assert self._limits.canary
        began, interval = time.monotonic(), self._limits.canary
        if not self._call():
            interval = min(interval, spans_of(self._limits).canary_patience)
        return max(0.0, began + interval - time.monotonic())

    def _call(self) -> bool:
        before, sent_at = self.canary, time.time()
        self.canary = replace(before, stage="calling", due_at=before.due_at or sent_at)
        try:
            if N8N_EARLY in request(
                "GET", self._url, spans_of(self._limits).horizon, read=200, direct=True
            ):
                raise Undelivered('the webhook must respond "When Last Node Finishes"')
        except Undelivered as error:
            self.canary = replace(self.canary, error=scrub(str(error), url_secrets(self._url)))
            return False
        now = time.time()
        took = {"run": round(max(0.0, now - sent_at), 3)}
        self.canary = Canary("done", succeeded_at=now, depth="result", stages_s=took)
        return True
