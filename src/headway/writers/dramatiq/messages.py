"""Messages for Dramatiq's workers, and their answers, on either broker."""

import json
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from headway.model.drills import DrillJob
from headway.model.reports import Progress
from headway.writers.base import CanaryPosition

NEEDS_SDK = "a Dramatiq canary needs headway.instrument(broker) in the workers"


class _Answer(Struct):
    id: str
    progress: Progress


def message(
    message_id: str, queue: str, actor: str, arguments: list[object], now: float, **options: int
) -> str:
    return json.dumps(
        {
            "queue_name": queue,
            "actor_name": actor,
            "args": arguments,
            "kwargs": {},
            "options": {"redis_message_id": message_id, "headway_ready_at": now, **options},
            "message_id": message_id,
            "message_timestamp": int(now * 1000),
        }
    )


def canary(canary_id: str, queue: str, now: float) -> str:
    """For the actor that the SDK declares."""
    return message(canary_id, queue, "headway_canary", [canary_id, queue], now)


def drill(job: DrillJob, queue: str, now: float) -> str:
    wait = round(job.back_off * 1000)
    retries = {"max_retries": 100_000, "min_backoff": wait, "max_backoff": wait}
    return message(job.id, queue, "headway_drill", [job.order], now, **retries)


def answered(canary_id: str, sent_at: float, answers: Iterable[bytes]) -> CanaryPosition | None:
    """Where the last answer says that the canary is. To have written the second is its result."""
    seen = None
    for raw in answers:
        with suppress(msgspec.DecodeError):
            answer = msgspec.json.decode(raw, type=_Answer)
            if answer.id == canary_id:
                progress = answer.progress
                is_done = progress.stage == "writing"
                ended_at = progress.picked_up_at + (progress.run_s or 0) if is_done else None
                seen = CanaryPosition(
                    canary_id,
                    sent_at,
                    "done" if is_done else "checking",
                    ended_at=ended_at,
                    progress=progress,
                )
    return seen
