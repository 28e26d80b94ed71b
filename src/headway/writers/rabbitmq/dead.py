"""One queue's dead messages, taken without being acknowledged.

They go back to their places when the connection ends, however it ends. A release publishes a
message and acknowledges the dead one in one transaction.
"""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import amqp

from headway.model.quarantine import DeadJob
from headway.writers.base import Refused
from headway.writers.rabbitmq.amqp_link import AmqpLink
from headway.writers.rabbitmq.caps import SizedRow
from headway.writers.rabbitmq.dead_forms import DeadForm

LOCK = "headway.lock."
"""With a queue's name after it: an exclusive queue, held by whoever has its dead messages."""
MAX_JOBS = 50_000
MAX_BYTES = 100_000_000
FILL_SHARE = 0.5
"""How much of a length cap a release may fill. At the cap, RabbitMQ would drop a job."""


class _Held(NamedTuple):
    job: DeadJob
    messages: list[Any]
    """A task that was delivered twice may have died twice."""


class DeadQueue:
    def __init__(
        self, link: AmqpLink, form: DeadForm, queue: str, row: Callable[[], SizedRow]
    ) -> None:
        self._link, self._form, self.queue, self._row = link, form, queue, row
        self._name = form.name_for(queue)
        self._channel: Any = None
        self._returned = False
        self._largest = 0
        self.is_cut = False
        """It has newer messages than those that were taken."""

    def jobs(self) -> list[DeadJob]:
        return [each.job for each in self._held.values()]

    def arguments(self, job_id: str) -> str | None:
        held = self._held.get(job_id)
        return self._form.arguments(*_parts(held.messages[-1])) if held else None

    def release(self, job_id: str, now: float) -> bool:
        if not (held := self._held.get(job_id)):
            return False
        old, channel = held.messages[-1], self._channel
        body, headers = self._form.afresh(*_parts(old), self.queue, now)
        spent = ("expiration", "user_id", "timestamp")
        properties = {key: value for key, value in old.properties.items() if key not in spent}
        new = amqp.Message(body, **properties | {"application_headers": headers})
        with self._link.talking():
            self._check_room(len(body))
            channel.basic_publish(new, routing_key=self.queue, mandatory=True)
            for message in held.messages:
                channel.basic_ack(message.delivery_tag)
            del self._held[job_id]
            try:
                channel.tx_commit()
            except amqp.PreconditionFailed:
                self._returned = True
            if self._returned:
                self._put_back(old)
                raise Refused(f'the queue "{self.queue}" has just filled up or been deleted')
        return True

    def close(self) -> None:
        self._link.close()

    @cached_property
    def _held(self) -> dict[str, _Held]:
        held: dict[str, _Held] = {}
        with self._link.talking():
            self._lock()
            channel = self._channel = self._link.channel()
            channel.events["basic_return"].add(self._note_return)
            channel.tx_select()
            count = size = 0
            while message := channel.basic_get(self._name):
                if job := self._form.job(*_parts(message)):
                    earlier = held[job.id].messages if job.id in held else []
                    held[job.id] = _Held(job, [*earlier, message])
                count, size = count + 1, size + len(message.body)
                if count >= MAX_JOBS or size >= MAX_BYTES:
                    self.is_cut = bool(message.delivery_info["message_count"])
                    break
        return held

    def _lock(self) -> None:
        """Two who took messages at once would each see only some, and think that they saw all."""
        deadline = time.monotonic() + self._link.timeout
        while True:
            try:
                self._link.channel().queue_declare(LOCK + self.queue, exclusive=True)
            except amqp.ResourceLocked:
                if time.monotonic() > deadline:
                    raise Refused(
                        f'the dead jobs of "{self.queue}" are being listed or released by '
                        "somebody else; try again when that has ended"
                    ) from None
                time.sleep(0.5)
            else:
                return

    def _check_room(self, size: int) -> None:
        """RabbitMQ commits the acknowledgement even where it turns the new message away."""
        most, most_bytes, usual_size = self._caps
        self._largest = max(self._largest, size, usual_size)
        count = self._channel.queue_declare(self.queue, passive=True).message_count + 1
        for limit, each in ((most, 1), (most_bytes, self._largest)):
            # However small the cap, an empty queue may take one message.
            if limit is not None and count * each > (FILL_SHARE * limit if count > 1 else limit):
                raise Refused(
                    f'"{self.queue}" is half way to its length cap, at which it would lose jobs. '
                    "Release the rest when it has drained"
                )

    @cached_property
    def _caps(self) -> tuple[int | None, int | None, int]:
        """In messages and in bytes, and the mean size of the messages that wait."""
        row = self._row()
        if row.messages_ready is None:
            raise Refused(f'RabbitMQ has yet to say whether "{self.queue}" has a length cap')
        mean = row.message_bytes_ready // max(1, row.messages_ready)
        return row.limit("max-length"), row.limit("max-length-bytes"), mean

    def _note_return(self, *_: object) -> None:
        self._returned = True

    def _put_back(self, message: Any) -> None:
        properties = {key: value for key, value in message.properties.items() if key != "user_id"}
        copy = amqp.Message(message.body, **properties)
        self._link.channel().basic_publish_confirm(copy, routing_key=self._name)


def _parts(message: Any) -> tuple[bytes, dict[str, Any]]:
    return bytes(message.body or b""), message.properties.get("application_headers") or {}
