"""Follows a job that a scheduler has sent, in the worker. It rides on the worker's own reports."""

import json
import os
import re
import socket
import time
from functools import cache

from headway.sdk import wire
from headway.sdk.reporter import Reporter
from headway.sdk.runs import JobRun
from headway.sdk.wire import Json

MARK = "headway_run"
"""The header, or the key in a job's `meta`, that names the scheduler, the entry and the run."""
LONGEST_S = 1e9


def new_run_id() -> str:
    return os.urandom(12).hex()


def delay_since(sent_at: float, asked_s: float = 0.0) -> float:
    """Call it once a job is sent. Its wait begins only then, however long the sending took."""
    return min(asked_s + max(0.0, time.time() - sent_at), LONGEST_S)


def mark(scheduler: str, key: str, run_id: str, job_id: object = None) -> str:
    """With `job_id` it holds for that job alone, as a task may hand its headers on to others."""
    return json.dumps([scheduler, key, run_id, None if job_id is None else wire.name(job_id)])


def _read(text: object, job_id: str) -> Json | None:
    """The server would refuse a whole report for one mark that is not ours."""
    try:
        scheduler, key, run_id, only = json.loads(str(text))
        is_sound = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", scheduler) and re.fullmatch(
            r"[A-Za-z0-9-]{1,64}", run_id
        )
    except (TypeError, ValueError):
        return None
    if not is_sound or only not in (None, job_id):
        return None
    return {"scheduler": scheduler, "entry": wire.name(key), "id": run_id, "job_id": job_id}


def follow(run: JobRun, text: object, wait: float | None) -> None:
    """Report the run's steps, if `text` is a mark."""
    if not text or not (news := _read(text, run.id)):
        return
    news |= {"queue": run.queue, "host": _host(), "attempt": run.attempt}
    news |= {"started_at": time.monotonic(), "waited_s": None if wait is None else _bounded(wait)}

    def ended(outcome: str, failure: Json | None) -> None:
        end: Json = {"event": outcome, "reason": run.skipped}
        if failure:
            where = f" at {failure['where']}" if failure.get("where") else ""
            end["reason"] = wire.name(failure["error"] + where)
            if failure.get("expected") and failure["final"]:
                end["event"] = "succeeded"  # The task has declared this error to be ordinary.
            elif not failure["final"]:
                end |= {"event": "retrying", "delay_s": _bounded(run.retry_delay_s)}
        elif run.skipped and outcome == "succeeded":
            end["event"] = "skipped"
        run.reporter.record("schedule", news | end)

    run.on_end = ended
    run.reporter.record("schedule", news | {"event": "started"})


def tell(own: Reporter, text: object, job_id: object, queue: str | None, **fields: object) -> None:
    """For a worker's main process, which hears of jobs that never ran or whose child is gone."""
    if text and (news := _read(text, wire.name(job_id))):
        own.record("schedule", news | {"queue": queue and wire.name(queue), **fields})


def tell_loss(own: Reporter, text: object, queue: str, failure: Json) -> None:
    is_death = failure["error"] in ("WorkerLostError", "WorkHorseKilled")
    event = "retrying" if not failure["final"] else "lost" if is_death else "failed"
    facts = {"attempt": failure["attempt"], "reason": failure["error"], "host": _host()}
    tell(own, text, failure["id"], queue, event=event, **facts)


def _bounded(seconds: float) -> float:
    return min(max(0.0, seconds), LONGEST_S)


@cache
def _host() -> str:
    return wire.name(socket.gethostname())
