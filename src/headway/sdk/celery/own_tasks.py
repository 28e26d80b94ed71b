"""The tasks that Headway itself sends: canaries, and drill jobs."""

import time
from typing import Any

from headway.sdk import canary, drill, wire
from headway.sdk.wire import Json

_NO_STORE = ("DisabledBackend", "RPCBackend")


def deepen_canary(task: Any) -> None:
    """Run the checks before a canary, which is Celery's `accumulate` so that any worker has it.

    Progress goes the way that its callback will.
    """
    request = task.request
    reply = request.callbacks[0]["options"]

    def tell(progress: Json) -> None:
        with task.app.producer_or_acquire() as producer:
            producer.publish(
                "",
                exchange=reply["exchange"],
                routing_key=reply["routing_key"],
                headers={"headway_progress": progress},
                correlation_id=request.id,
                retry=True,
                retry_policy=task.app.conf.task_publish_retry_policy,
            )

    progress = canary.perform(tell, time.time())
    if error := _write_result(task.app, request.id):
        tell({**progress, "error": error})


def _write_result(app: Any, canary_id: str) -> str | None:
    """Store a result as a task would, and take it back. Returns the type of any error."""
    try:
        if not app.conf.task_ignore_result and type(app.backend).__name__ not in _NO_STORE:
            app.backend.store_result(canary_id, None, "SUCCESS")
            app.backend.forget(canary_id)
    except Exception as error:
        return wire.name(f"the result backend fails with {type(error).__name__}")
    return None


def register_drill(app: Any) -> None:
    app.task(name="headway.drill", bind=True, ignore_result=True, max_retries=None)(_run_drill)


def _run_drill(task: Any, order: Json, queue: str, back_off: float) -> None:
    try:
        drill.perform(order)
    except Exception as error:
        raise task.retry(exc=error, countdown=back_off, queue=queue) from error
