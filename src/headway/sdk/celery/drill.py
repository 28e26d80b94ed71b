"""The task that runs drill jobs. Only a process with HEADWAY_DRILLS=1 has it."""

from typing import Any

from headway.sdk.drill import perform
from headway.sdk.wire import Json


def register(app: Any) -> None:
    app.task(name="headway.drill", bind=True, ignore_result=True, max_retries=None)(_run)


def _run(task: Any, order: Json, queue: str, back_off: float) -> None:
    try:
        perform(order)
    except Exception as error:
        raise task.retry(exc=error, countdown=back_off, queue=queue) from error
