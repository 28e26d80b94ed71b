"""Celery and Dramatiq on RabbitMQ, through the management API.

Answers go to the queue headway.canary.<queue>, which exists while a canary is out, and whose
arguments say which canary that is. No message is ever fetched from a queue of work.
"""

import base64
import uuid
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import msgspec

from headway.model.canary import ID_PREFIX
from headway.model.drills import DrillJob
from headway.model.quarantine import DeadJob, latest_first
from headway.sources.base import Unreadable
from headway.sources.celery.dead import FAILED
from headway.sources.rabbitmq.api import Api, Missing
from headway.sources.rabbitmq.layout import CANARY, is_celerys
from headway.sources.rabbitmq.listing import Row, list_queues
from headway.sources.rabbitmq.settings import RabbitSettings
from headway.writers.base import (
    LIFETIME_S,
    LOST,
    CanaryPosition,
    Keeping,
    NoRoom,
    OutOfReach,
    Refused,
    WriterWithoutQuarantine,
)
from headway.writers.dramatiq.messages import NEEDS_SDK
from headway.writers.rabbitmq.amqp_link import AmqpLink
from headway.writers.rabbitmq.caps import SizedRow, check_room, is_capped
from headway.writers.rabbitmq.dead import DeadQueue
from headway.writers.rabbitmq.dead_forms import FORMS
from headway.writers.rabbitmq.systems import REPLY_EXCHANGE, SYSTEMS, AmqpMessage

HOLD_OFF_S = 600.0
"""A Dramatiq worker with no SDK buries a canary, and RabbitMQ cannot take it out again."""
_SERIALIZERS = ("json", "pickle", "json", "msgpack", "json", "yaml")
"""Tried in turn on Celery workers that discard a canary. JSON recurs, as a purge looks the same."""


class _Out(NamedTuple):
    id: str
    sent_at: float
    system: str


class RabbitWriter(WriterWithoutQuarantine):
    no_quarantine = (
        "RabbitMQ cannot give up one message without delivering those ahead of it: limit the "
        "job's retries, and give the queue a dead-letter exchange"
    )

    def __init__(self, settings: RabbitSettings, timeout: float) -> None:
        self._api, self._settings = Api(settings, timeout), settings
        self._out: dict[str, _Out] = {}
        self._due_by: dict[str, int] = {}
        """The count of acknowledgements by which the canary must have had its turn."""
        self._answering: set[str] = set()
        self._refusals = Counter[str]()
        self._held_off_until: dict[str, float] = {}
        self._has_room_since: dict[str, float] = {}
        self._timeout = timeout
        self._held: DeadQueue | None = None

    def send_canary(self, queue: str, now: float) -> None:
        if now < self._held_off_until.get(queue, 0):
            raise Refused(NEEDS_SDK)
        out = _Out(ID_PREFIX + uuid.uuid4().hex, now, self._system(queue))
        serializer = _SERIALIZERS[self._refusals[queue] % len(_SERIALIZERS)]
        message = SYSTEMS[out.system].canary(out.id, queue, now, serializer)
        self._check_room(queue, message.body, now)
        api, vhost, replies = self._api, self._vhost, CANARY + queue
        arguments = {"x-queue-type": "classic", "x-expires": LIFETIME_S * 1000, "headway": out}
        api.call("PUT", ["queues", vhost, replies], {"durable": True, "arguments": arguments})
        try:
            route = ["bindings", vhost, "e", REPLY_EXCHANGE, "q", replies]
            api.call("POST", route, {"routing_key": replies})
            self._publish(queue, message)
        except Unreadable:
            self.remove_canary(queue, ended=True)
            raise
        self._out[queue] = out

    def find_canary(self, queue: str, now: float, patience: float) -> CanaryPosition | None:
        try:
            out = self._out[queue] = self._out.get(queue) or self._left_out(queue)
            # Asked first, so that the answer of a canary that has just left cannot be missed.
            is_gone = now - out.sent_at > patience + self._settings.lag and self._is_gone(queue)
            answers = self._answers(queue)
        except Missing:
            return None
        if seen := SYSTEMS[out.system].answered(out.id, out.sent_at, answers):
            self._answering.add(queue)
            return seen
        if not is_gone:
            return CanaryPosition(out.id, out.sent_at, "waiting")
        lacks_sdk = out.system == "dramatiq" and queue not in self._answering
        self._refusals[queue] += queue not in self._answering
        self._answering.discard(queue)
        if lacks_sdk:
            self._held_off_until[queue] = now + HOLD_OFF_S
        error = NEEDS_SDK if lacks_sdk else LOST
        return CanaryPosition(out.id, out.sent_at, "running", failed=True, error=error)

    def remove_canary(self, queue: str, *, ended: bool) -> None:
        """One that waits cannot be taken back, so the next monitor must know of it."""
        with suppress(Missing):
            if ended or self._answers(queue):
                self._out.pop(queue, None)
                self._due_by.pop(queue, None)
                self._api.call("DELETE", ["queues", self._vhost, CANARY + queue])

    def keeps(self, queue: str) -> Keeping:
        if f"{queue}.XQ" in self._listed:
            return "all"
        is_celery = self._settings.kind == "celery" or is_celerys(self._listed)
        return "with keep_failed" if is_celery or FAILED + queue in self._listed else "none"

    def dead(self, queue: str, limit: int, job_id: str | None = None) -> list[DeadJob]:
        jobs = held.jobs() if (held := self._hold(queue)) else []
        return latest_first((job for job in jobs if job_id in (None, job.id)), limit)

    def is_cut(self, queue: str) -> bool:
        return bool(self._held and self._held.is_cut)

    def arguments(self, queue: str, job_id: str) -> str | None:
        return held.arguments(job_id) if (held := self._hold(queue)) else None

    def release(self, queue: str, job_id: str, now: float) -> bool:
        return held.release(job_id, now) if (held := self._hold(queue)) else False

    def send_drill(self, queue: str, job: DrillJob, now: float) -> str:
        system = SYSTEMS[self._system(queue)]
        if is_capped(self._target(queue)):
            raise Refused(
                f'"{queue}" has a length cap, at which a drill\'s backlog would cost it jobs'
            )
        self._publish(queue, system.drill(job, queue, now))
        return job.id

    def remove_drills(self, queue: str, job_ids: Collection[str]) -> None:
        """They cannot be taken back, and pass at once when a worker gets to them."""

    def close(self) -> None:
        self._let_go()
        self._api.close()

    def _hold(self, queue: str) -> DeadQueue | None:
        """One queue's dead messages at a time. Nobody else can have them meanwhile."""
        if self._held and self._held.queue == queue:
            return self._held
        self._let_go()
        for form in FORMS:
            if row := self._listed.get(form.name_for(queue)):
                if row.type != "classic":
                    raise OutOfReach(
                        f'"{row.name}" is a {row.type} queue, where a look at a message counts '
                        "towards its delivery limit, so Headway leaves it alone"
                    )
                link = AmqpLink(self._settings, self._vhost, self._timeout)
                self._held = DeadQueue(link, form, queue, partial(self._target, queue))
                break
        return self._held

    def _let_go(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()

    @cached_property
    def _listed(self) -> dict[str, Row]:
        return list_queues(self._api, self._vhost)

    @cached_property
    def _vhost(self) -> str:
        return self._api.choose_vhost()

    def _system(self, queue: str) -> str:
        if self._settings.kind in SYSTEMS:
            return self._settings.kind
        names = list_queues(self._api, self._vhost)
        if f"{queue}.DQ" in names:
            return "dramatiq"
        if is_celerys(names):
            return "celery"
        raise Refused(
            "only Celery and Dramatiq workers can run Headway's jobs from RabbitMQ. If it is "
            'one of them, say so with kind = "celery" or kind = "dramatiq"'
        )

    def _check_room(self, queue: str, body: bytes, now: float) -> None:
        since, row = self._has_room_since.pop(queue, now), self._target(queue)
        if is_capped(row):
            check_room(row, body)
            self._has_room_since[queue] = since
            # A first look may show the queue as it was before it filled.
            if now - since < self._settings.lag:
                raise NoRoom("held back until RabbitMQ confirms that the capped queue has room")

    def _target(self, queue: str) -> SizedRow:
        try:
            return self._row(queue)
        except Missing:
            raise Refused(f'{self._api.place}: there is no queue "{queue}"') from None

    def _publish(self, queue: str, message: AmqpMessage) -> None:
        body = {
            "routing_key": queue,
            "properties": {**message.properties, "delivery_mode": 2},
            "payload": base64.b64encode(message.body).decode(),
            "payload_encoding": "base64",
        }
        path = ["exchanges", self._vhost, "amq.default", "publish"]
        if not self._api.call("POST", path, body)["routed"]:
            raise Refused(f'{self._api.place}: there is no queue "{queue}", or it is full')

    def _row(self, queue: str) -> SizedRow:
        return msgspec.convert(self._api.call("GET", ["queues", self._vhost, queue]), SizedRow)

    def _left_out(self, queue: str) -> _Out:
        """What is not ours passes for a canary that expired long ago, and so is cleared away."""
        with suppress(msgspec.ValidationError):
            return msgspec.convert(self._row(CANARY + queue).arguments.get("headway"), _Out)
        return _Out(ID_PREFIX, 0.0, "celery")

    def _answers(self, queue: str) -> list[AmqpMessage]:
        ask = {"count": 10, "ackmode": "ack_requeue_true", "encoding": "base64"}
        found = self._api.call("POST", ["queues", self._vhost, CANARY + queue, "get"], ask)
        return [AmqpMessage(base64.b64decode(m["payload"]), m["properties"] or {}) for m in found]

    def _is_gone(self, queue: str) -> bool:
        """The queue is empty, or more messages have passed than it held beside the canary."""
        row = self._row(queue)
        if row.messages_ready is None:
            return False
        held, settled = row.messages_ready + row.messages_unacknowledged, row.message_stats.settled
        due_by = self._due_by.setdefault(queue, settled + 2 * held)
        overtaken = settled > due_by and not (row.messages_ready and row.option("max-priority"))
        return not held or overtaken
