"""One queue's canary. Every key starts with the prefix.

<queue>                                  list   the canary waits here, then in `unacked`
headway.canary.<queue>                   list   replies, and at its right end a copy of the canary
_kombu.binding.headway.canary.<queue>    set    routes the replies; with it gone they are dropped
"""

import uuid
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from headway.model.canary import ID_PREFIX
from headway.sources.celery.bindings import BINDING
from headway.sources.celery.settings import CANARY, CelerySettings
from headway.sources.redis.link import Link
from headway.writers.base import LIFETIME_S, LOST, CanaryPosition
from headway.writers.celery import envelopes
from headway.writers.celery.envelopes import REPLY_KEY, SERIALIZERS, Reply
from headway.writers.redis import FRONT, SHORT, Search, run

ANSWER_S = 1.0
"""How long workers have to answer a roll call."""
TRUST = 3

# The copy comes first, so that no canary can be out without one. It outlives the binding, or a
# late reply would make a new list that never expires.
_SEND = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('LLEN', KEYS[1])
redis.call('SADD', KEYS[3], ARGV[2])
redis.call('EXPIRE', KEYS[3], ARGV[3] + 60)
redis.call('LPUSH', KEYS[2], ARGV[1])
redis.call('EXPIRE', KEYS[2], ARGV[3] + 120)
local pushed = redis.pcall('LPUSH', KEYS[1], ARGV[1])
if type(pushed) == 'table' then redis.call('DEL', KEYS[2], KEYS[3]) end
return pushed
"""
# A worker that shuts down writes the message anew, at the front of the list.
_RETURNED = (
    FRONT
    + """
for _, entry in ipairs(front(KEYS[1], ARGV[2])) do
    if string.find(entry, ARGV[1], 1, true) then return entry end
end
return ''
"""
)


class CeleryCanary:
    def __init__(self, link: Link, settings: CelerySettings, queue: str) -> None:
        self._link, self._settings, self._queue = link, settings, queue
        prefix, self._exchange = settings.prefix, CANARY + queue
        self._list, self._replies = prefix + queue, prefix + self._exchange
        self._binding = prefix + BINDING + self._exchange
        self._unacked = prefix + settings.unacked_key
        self._search: Search | None = None
        self._called_at: float | None = None
        self._holder: str | None = None
        self._serializer = "json"
        self._trust = 0
        """How many more canaries may be lost in silence before the serializer is doubted."""
        self._has_tried_others = False

    def send(self, now: float) -> None:
        canary_id = ID_PREFIX + uuid.uuid4().hex
        message = envelopes.canary(
            canary_id, self._queue, self._exchange, now, serializer=self._serializer
        )
        route = self._settings.sep.join((REPLY_KEY, "", self._exchange))
        keys = [self._list, self._replies, self._binding]
        run(self._link, _SEND, keys, message, route, LIFETIME_S)

    def find(self, now: float, patience: float) -> CanaryPosition | None:
        if not (entries := self._link.get("LRANGE", self._replies, 0, -1)):
            return None
        *newer, copy = entries
        canary_id, sent_at = _identity(copy)
        if not (self._search and self._search.sent_at == sent_at):
            self._search = Search(self._link, self._list, copy, sent_at)
            self._called_at = self._holder = None
            self._has_tried_others = False
        replies = {raw: reply for raw in newer if (reply := _decode(raw))}
        own = [r.headers for r in replies.values() if r.properties.correlation_id == canary_id]
        if own:
            self._trust = TRUST
        progress = next((h.headway_progress for h in own if h.headway_progress), None)
        if callback := next((h for h in own if not h.headway_progress), None):
            ended_at = callback.headway_enqueued_at
            return CanaryPosition(canary_id, sent_at, "done", ended_at=ended_at, progress=progress)
        if progress:
            return CanaryPosition(canary_id, sent_at, progress.stage, progress=progress)
        if self._called_at is None:
            if self._search.misses(now, patience) and not self._returned(canary_id):
                self._call_roll(canary_id, now, [self._serializer])
        elif now - self._called_at >= ANSWER_S and self._is_lost(canary_id, replies):
            return self._after_loss(canary_id, sent_at, replies.values(), now)
        error = self._holder and f"{self._holder} has reserved it, and its pool has not run it"
        return CanaryPosition(canary_id, sent_at, "waiting", error=error)

    def remove(self, ended: bool) -> None:
        link, entries = self._link, self._link.get("LRANGE", self._replies, 0, -1)
        if not entries:
            return
        canary_id, _ = _identity(entries[-1])
        was_run = any(_identity(raw)[0] == canary_id for raw in entries[:-1])
        if not was_run:
            # It cannot be taken out of a worker's memory, so the next monitor must know of it.
            if not ended and link.get("HEXISTS", self._unacked, canary_id):
                return
            link.ask("LREM", self._list, 1, self._returned(canary_id) or entries[-1])
        link.ask("HDEL", self._unacked, canary_id)
        link.ask("ZREM", self._settings.prefix + self._settings.unacked_index_key, canary_id)
        link.get("DEL", self._binding, self._replies)

    def _returned(self, canary_id: str) -> bytes:
        found: bytes = run(self._link, _RETURNED, [self._list], canary_id, SHORT)
        return found

    def _after_loss(
        self, canary_id: str, sent_at: float, replies: Iterable[Reply], now: float
    ) -> CanaryPosition:
        """Workers that do not accept its serializer discard a canary, and its roll call too."""
        tickets = (reply.headers.ticket or "" for reply in replies)
        answered = {ticket.rpartition(" ")[2] for ticket in tickets} & SERIALIZERS.keys()
        if answered and self._has_tried_others and self._serializer not in answered:
            self._serializer = next(name for name in SERIALIZERS if name in answered)
            self.remove(ended=True)
            self.send(now)
            return CanaryPosition(canary_id, now, "waiting")
        # A worker logs each call that it refuses, so a serializer that has worked is kept a while.
        if not (answered or self._trust or self._has_tried_others):
            self._has_tried_others = True
            self._call_roll(canary_id, now, SERIALIZERS.keys() - {self._serializer})
            return CanaryPosition(canary_id, sent_at, "waiting")
        self._trust = max(0, self._trust - 1)
        return CanaryPosition(canary_id, sent_at, "running", failed=True, error=LOST)

    def _call_roll(self, canary_id: str, now: float, serializers: Iterable[str]) -> None:
        """A frozen pool and a killed worker leave the same in Redis. Only one needs a new one."""
        channel = f"{self._settings.prefix}/{self._link.database}.celery.pidbox"
        for serializer in serializers:
            call = envelopes.roll_call(canary_id, self._exchange, now, serializer)
            self._link.get("PUBLISH", channel, call)
        self._called_at = now

    def _is_lost(self, canary_id: str, replies: dict[bytes, Reply]) -> bool:
        answers = {raw: reply for raw, reply in replies.items() if reply.headers.ticket}
        for raw in answers:
            self._link.ask("LREM", self._replies, 1, raw)
        is_held = self._link.get("HEXISTS", self._unacked, canary_id)
        holders = (name for reply in answers.values() for name in _holders(reply, canary_id))
        self._called_at, self._holder = None, next(holders, None)
        # Where nobody answers, a worker may have it and take no commands.
        return not self._holder and bool(answers or not is_held)


def _decode(raw: bytes) -> Reply | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(raw, type=Reply)
    return None


def _identity(raw: bytes) -> tuple[str, float]:
    """What is not a canary passes for one that expired long ago, and so is cleared away."""
    reply = _decode(raw)
    canary_id, sent_at = (
        (reply.properties.correlation_id, reply.headers.headway_enqueued_at) if reply else (None, 0)
    )
    return canary_id or ID_PREFIX, sent_at or 0.0


def _holders(answer: Reply, canary_id: str) -> list[str]:
    with suppress(msgspec.DecodeError):
        tasks = msgspec.json.decode(answer.body, type=dict[str, dict[str, object]])
        return [worker[:100] for worker, held in tasks.items() if canary_id in held]
    # It is in the serializer of the workers' tasks, and a pickle must not be loaded.
    return ["a worker"] if canary_id.encode() in answer.body else []
