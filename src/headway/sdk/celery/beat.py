"""Celery beat, whichever scheduler it runs: its loop, and each task that it sends."""

import functools
import time
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from headway.sdk import wire
from headway.sdk.celery import beat_entries, routing
from headway.sdk.guard import harmless
from headway.sdk.schedulers import marks
from headway.sdk.schedulers.reporter import SchedulerReporter, entry_key, scheduler_name


@dataclass
class _Send:
    scheduler: str
    key: str
    task: str
    run_id: str
    at: float
    job_id: str | None = None
    queue: str | None = None
    delay_s: float = 0.0


_sending: ContextVar[_Send | None] = ContextVar("headway_send", default=None)


@harmless
def starting(sender: Any, **_: Any) -> None:
    """Nothing is reported before the first tick: RedBeat's standby waits here for its lock."""
    scheduler, app = sender.scheduler, sender.app
    if "_headway" not in vars(scheduler):
        default = f"{'celery' if app.main in (None, '__main__') else app.main}-beat"
        scheduler._headway = _Beat(scheduler, scheduler_name(default))


class _Beat:
    def __init__(self, scheduler: Any, name: str) -> None:
        self._reporter = reporter = SchedulerReporter(name, "Celery beat", "celery")
        self._entries = beat_entries.of(scheduler, reporter)
        tick, apply_async, close = scheduler.tick, scheduler.apply_async, scheduler.close

        @functools.wraps(tick)
        def watched_tick(*args: Any, **kwargs: Any) -> Any:
            self._awake()
            interval = tick(*args, **kwargs)
            self._asleep(interval)
            return interval

        @functools.wraps(apply_async)
        def watched_apply_async(entry: Any, *args: Any, **kwargs: Any) -> Any:
            token = _sending.set(send := self._about_to_send(entry))
            error = None
            try:
                return apply_async(entry, *args, **kwargs)
            except Exception as raised:
                error = type(raised.__context__ or raised).__name__
                raise
            finally:
                _sending.reset(token)
                self._has_sent(entry, send, error)

        @functools.wraps(close)
        def watched_close(*args: Any, **kwargs: Any) -> Any:
            try:
                return close(*args, **kwargs)
            finally:
                harmless(reporter.stopped)()

        scheduler.tick, scheduler.apply_async = watched_tick, watched_apply_async
        scheduler.close = watched_close

    @harmless
    def _awake(self) -> None:
        self._reporter.awake()

    @harmless
    def _asleep(self, interval: float | None) -> None:
        interval = max(0.0, interval or 0.0)
        try:
            self._entries.refresh(interval)
        except Exception as error:  # Its database or Redis, which beat is about to meet too.
            beat_entries.log_unread(type(error).__name__)
        self._reporter.asleep(interval)

    @harmless
    def _about_to_send(self, entry: Any) -> _Send:
        self._reporter.awake()
        key, run_id = entry_key(entry.name), marks.new_run_id()
        return _Send(self._reporter.name, key, entry.task, run_id, time.time())

    @harmless
    def _has_sent(self, entry: Any, send: _Send | None, error: str | None) -> None:
        if send is None:
            return
        reporter = self._reporter
        due_at = min(reporter.entries.get(send.key, {}).get("due_at") or send.at, send.at)
        self._entries.sent(entry)
        if error:
            reason = f"Celery beat could not send it ({error})"
            reporter.tell(send.key, send.run_id, "unsent", due_at=due_at, reason=reason)
        elif send.job_id:  # A task may decline to be sent, as one that is unique does.
            delay_s = marks.delay_since(send.at, send.delay_s)
            facts = {"job_id": send.job_id, "queue": send.queue, "delay_s": delay_s}
            reporter.tell(send.key, send.run_id, "sent", at=send.at, due_at=due_at, **facts)
        self._entries.drop_if_over(entry)


@harmless
def mark(
    sender: str, headers: dict[str, Any], body: Any, exchange: Any, routing_key: str, **_: Any
) -> None:
    send = _sending.get()
    if send is None or send.job_id or sender != send.task:
        return
    fields = body if isinstance(body, dict) else headers  # Protocol 1 has them in the body.
    queues = routing.destinations(exchange, routing_key)
    if queues:  # A broadcast is run by every worker, and is not followed.
        send.job_id, send.queue = wire.name(fields["id"]), wire.name(queues[0])
        send.delay_s = until(fields.get("eta"))
        headers[marks.MARK] = marks.mark(send.scheduler, send.key, send.run_id, send.job_id)


def until(eta: str | None) -> float:
    if not eta:
        return 0.0
    return min(max(0.0, datetime.fromisoformat(eta).timestamp() - time.time()), marks.LONGEST_S)
