"""GET /api/v1/tasks: what each task has done, in one queue or in all."""

import time
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headway.model.baselines import Baseline
from headway.model.failures import Text
from headway.model.status import QueueStatus
from headway.model.targets import Target
from headway.model.tasks import TaskList
from headway.monitor.document import current
from headway.monitor.service import Service
from headway.store.database import Store
from headway.store.queues import baselines
from headway.store.queues.verdicts import published
from headway.store.work import present, task_history
from headway.store.work.present import Present
from headway.web.api.history import range_seconds
from headway.web.api.reuse import Reuse
from headway.web.api.task_summaries import summaries, with_shares
from headway.web.replies import Refusal, json_reply, read_query


class TaskQuery(Struct, frozen=True, forbid_unknown_fields=True):
    queue: Annotated[Text, Meta(description="Such as shop/mail. The default is all.")] = ""
    range: Annotated[str, Meta(description="A duration of up to 31d.")] = "1h"


_of_all: Reuse[TaskList] = Reuse()


def routes(service: Service) -> list[Route]:
    def tasks(request: Request) -> Response:
        query = read_query(request, TaskQuery)
        return json_reply(task_list(service.store, query, time.time()))

    return [Route("/api/v1/tasks", tasks)]


def task_list(store: Store, query: TaskQuery, now: float) -> TaskList:
    """Raises Refusal."""
    seconds = range_seconds(query.range)
    if query.queue:
        return _task_list(store, query.queue, seconds, now)
    return _of_all.of((store, seconds), lambda: _task_list(store, None, seconds, now))


def range_start(seconds: float, now: float) -> float:
    """The start of the stored period in which the last so many seconds begin."""
    step = task_history.finest_step(now - seconds, now)
    return (now - seconds) // step * step


def statuses(store: Store, queue_id: str | None, now: float) -> dict[str, QueueStatus]:
    """Those of the queue's source, or of all."""
    verdicts = published(store, Target.parse(queue_id).source if queue_id else None)
    return {queue.id: queue for each in verdicts for queue in current(each, now).queues}


def _task_list(store: Store, queue_id: str | None, seconds: float, now: float) -> TaskList:
    since, earlier = range_start(seconds, now), range_start(2 * seconds, now)
    queues = statuses(store, queue_id, now)
    figures = task_history.summed(store, queue_id, since, None)
    is_listed = queue_id is None or queues.keys() & {queue_id, f"{queue_id.partition('/')[0]}/*"}
    if queue_id and not (is_listed or figures or baselines.load(store, queue_id)):
        raise Refusal(404, f'there is no queue "{queue_id[:300]}"')
    step = task_history.finest_step(earlier, now)
    began = task_history.began_at(store)
    before = None
    if began is not None and began <= earlier + step and earlier < since:
        before = task_history.summed(store, queue_id, earlier, since)
    waiting = present.load(store, {Target.parse(each).source for each in queues})
    tasks = [
        task
        for each in ([queue_id] if queue_id else sorted({*figures, *waiting}))
        for task in summaries(
            each,
            queues.get(each),
            figures.get(each, {}),
            None if before is None else before.get(each, {}),
            waiting.get(each, Present()),
            baselines.load(store, each) or Baseline(),
        )
    ]
    return TaskList(_moment(since), _moment(now), with_shares(tasks))


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(round(at, 3), UTC)
