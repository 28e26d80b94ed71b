"""Where `keep_failed` puts a message, on each broker. All of it is capped, and expires.

On Redis, for each queue:
headway.failed.<queue>          zset   task id -> when it failed
headway.failed-messages.<queue> hash   m:<id> -> the message; f:<id> -> its facts; bytes -> size

On RabbitMQ it is the queue headway.failed.<queue>, and the facts are in a header.
"""

import json
import re
from typing import Any, NamedTuple

from amqp import Message
from kombu.utils.json import dumps

from headway.sdk.wire import Json

FAILED = "headway.failed."
MESSAGES = "headway.failed-messages."
FACTS = "headway_failed"

MAX_JOBS = 10_000
MAX_BYTES = 32_000_000
MAX_MESSAGE = 4_000_000
KEPT_S = 7 * 86400
FULL_SHARE = 0.9
"""Of Redis's `maxmemory`. The rest is left to the jobs that have yet to run."""
TIMEOUT_S = 10.0

# The first write is the one that a full Redis refuses. Either key may have been evicted alone.
_STORE = """
local index, hash = KEYS[1], KEYS[2]
local id, at, message, facts, most, most_bytes, kept = unpack(ARGV)
local function drop(old)
    local size = redis.call('HSTRLEN', hash, 'm:' .. old)
    redis.call('HINCRBY', hash, 'bytes', 0 - size)
    redis.call('HDEL', hash, 'm:' .. old, 'f:' .. old)
    redis.call('ZREM', index, old)
end
if redis.call('ZCARD', index) == 0 or redis.call('HLEN', hash) == 0 then
    redis.call('DEL', index, hash)
end
drop(id)
redis.call('HSET', hash, 'm:' .. id, message, 'f:' .. id, facts)
redis.call('HINCRBY', hash, 'bytes', #message)
redis.call('ZADD', index, at, id)
while true do
    local oldest = redis.call('ZRANGE', index, 0, 0, 'WITHSCORES')
    local is_over = redis.call('ZCARD', index) > tonumber(most)
        or tonumber(redis.call('HGET', hash, 'bytes')) > tonumber(most_bytes)
    if not oldest[1] or not (is_over or tonumber(oldest[2]) < at - kept) then break end
    drop(oldest[1])
end
redis.call('EXPIRE', index, kept)
return redis.call('EXPIRE', hash, kept)
"""

_ARGUMENTS = {
    # A quorum queue would count each listing against a message's delivery limit.
    "x-queue-type": "classic",
    "x-max-length": MAX_JOBS,
    "x-max-length-bytes": MAX_BYTES,
    "x-overflow": "drop-head",
    "x-message-ttl": KEPT_S * 1000,
    "x-expires": KEPT_S * 1000,
    # To nowhere. Or a policy for all queues could send expired messages back to work.
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "headway.discarded",
}
# RabbitMQ would route a copy by the first two, and the body has been decompressed.
_SPENT_HEADERS = re.compile(r"B?CC|compression|x-(first-|last-)?death.*|x-delivery-count")
_PROPERTIES = ("content_type", "content_encoding", "correlation_id", "reply_to", "priority")


class CannotKeep(Exception):
    """Trying again would not help."""


class Failed(NamedTuple):
    app: Any
    queue: str
    message: Any
    facts: Json

    @property
    def size(self) -> int:
        return len(self.message.body or "")


def connect(app: Any) -> Any:
    """To the broker that the messages came from."""
    timeouts = ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout")
    options = {**dict.fromkeys(timeouts, TIMEOUT_S), "confirm_publish": True, "max_retries": 0}
    return app.connection_for_read(heartbeat=0, transport_options=options)


def store(connection: Any, failed: Failed) -> None:
    broker = connection.transport.driver_type
    if broker not in ("redis", "amqp"):
        raise CannotKeep("keep_failed works only on Redis and RabbitMQ")
    (_on_redis if broker == "redis" else _on_rabbitmq)(connection.default_channel, failed)


def _on_redis(channel: Any, failed: Failed) -> None:
    facts = failed.facts
    message = dumps(failed.message._raw)  # type: ignore[no-untyped-call]
    # kombu puts its prefix only on the keys of the commands that it uses itself.
    keys = [channel.global_keyprefix + name + failed.queue for name in (FAILED, MESSAGES)]
    with channel.conn_or_acquire() as client:
        if _is_nearly_full(client, len(message)):
            raise CannotKeep("Redis is nearly full")
        values = (facts["id"], facts["at"], message, json.dumps(facts))
        client.eval(_STORE, len(keys), *keys, *values, MAX_JOBS, MAX_BYTES, KEPT_S)


def _is_nearly_full(client: Any, size: int) -> bool:
    from redis import ResponseError

    try:
        memory = client.info("memory")
    except ResponseError:  # Not every account may ask.
        return False
    limit = memory.get("maxmemory")
    return bool(limit and memory["used_memory"] + size > FULL_SHARE * limit)


def _on_rabbitmq(channel: Any, failed: Failed) -> None:
    message, name = failed.message, FAILED + failed.queue
    channel.queue_declare(name, durable=True, auto_delete=False, arguments=_ARGUMENTS)
    headers = {k: v for k, v in message.headers.items() if not _SPENT_HEADERS.fullmatch(k)}
    properties = {key: message.properties[key] for key in _PROPERTIES if key in message.properties}
    headers[FACTS] = json.dumps(failed.facts)
    copy = Message(message.body, application_headers=headers, delivery_mode=2, **properties)
    channel.basic_publish(copy, routing_key=name, timeout=TIMEOUT_S)
