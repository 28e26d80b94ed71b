"""Heartbeats in Redis. Every time in it comes from Redis's own clock.

headway:cron:beats    hash  NAME/RUN_ID -> the time of the run's last beat
                            since, at   -> Redis has been heard without a break between these
headway:cron:fences   hash  NAME -> the cron's newest fencing token

`since` shares a key with the beats, so whatever loses them (a flush, an eviction, a restart)
also shows as a break.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import redis
from msgspec.structs import replace
from redis.backoff import NoBackoff
from redis.retry import Retry

from headway.model.cron_runs import Run
from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.sdk.cron.protocol import BEAT_SCRIPT, BEATS_KEY, FENCES_KEY, beat_field

log = logging.getLogger(__name__)

TIMEOUT = 0.5
"""Short, as a start may wait for it and must be answered within 1.5 s."""
LEFTOVER_AGE = 86400

_PULSE = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local at = tonumber(redis.call('HGET', KEYS[1], 'at'))
local text = string.format('%.6f', now)
if not at or math.abs(now - at) > tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'since', text)
end
redis.call('HSET', KEYS[1], 'at', text)
"""


class RedisBeats:
    """After a fault, calls fail at once until a pulse gets through again."""

    def __init__(self, url: str, longest_gap: float) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                retry=Retry(NoBackoff(), 0),
            )
            self._redis.connection_pool.make_connection()  # Only this checks the URL's options.
        except (ValueError, TypeError):
            raise UnusableInput("server.redis must be a URL such as redis://cache:6379/1") from None
        self._longest_gap = longest_gap
        self._fault: str | None = None

    def close(self) -> None:
        self._redis.close()

    def pulse(self) -> None:
        gap = -1 if self._fault else self._longest_gap
        try:
            self._redis.eval(_PULSE, 1, BEATS_KEY, str(gap))
        except redis.RedisError as error:
            self._note(error)
        else:
            if self._fault:
                log.warning("Redis is back: cron heartbeats are read again")
            self._fault = None

    def beat(self, name: str, run_id: str) -> bool:
        """Whether Redis took it."""
        field = beat_field(name, run_id)
        return self._try(self._redis.eval, BEAT_SCRIPT, 1, BEATS_KEY, field) is not None

    def publish_fences(self, fences: Mapping[str, int]) -> None:
        if fences:
            self._try(self._redis.hset, FENCES_KEY, mapping=fences)

    def read(self, runs: Sequence[Run], now: float) -> tuple[list[Run], float]:
        """Return the runs with their latest beats, and since when Redis has been heard."""
        fields = ["since", "at", *(beat_field(run.cron, run.id) for run in runs)]
        batch = self._redis.pipeline(transaction=False)
        batch.hmget(BEATS_KEY, fields)
        batch.time()
        if (reply := self._try(batch.execute)) is None:
            return list(runs), now
        since, at, *ages = (_age(value, reply[1]) for value in reply[0])
        heard = [
            replace(run, last_beat_at=max(run.last_beat_at or 0, now - age))
            if age is not None
            else run
            for run, age in zip(runs, ages, strict=True)
        ]
        unbroken = since is not None and at is not None and at <= self._longest_gap
        return heard, now - since if unbroken and since else now

    def forget(self, runs: Sequence[Run]) -> None:
        if fields := [beat_field(run.cron, run.id) for run in runs]:
            self._try(self._redis.hdel, BEATS_KEY, *fields)

    def drop_leftovers(self, running: Sequence[Run]) -> None:
        """Remove the beats that runs sent straight to Redis after their end."""
        batch = self._redis.pipeline(transaction=False)
        batch.hgetall(BEATS_KEY)
        batch.time()
        if reply := self._try(batch.execute):
            kept = {b"since", b"at", *(beat_field(run.cron, run.id).encode() for run in running)}
            ages = {field: _age(value, reply[1]) for field, value in reply[0].items()}
            old = {field for field, age in ages.items() if age is None or age > LEFTOVER_AGE}
            if old - kept:
                self._try(self._redis.hdel, BEATS_KEY, *(old - kept))

    def _try(self, call: Callable[..., Any], *args: object, **options: object) -> Any:
        try:
            return None if self._fault else call(*args, **options)
        except redis.RedisError as error:
            self._note(error)
            return None

    def _note(self, error: redis.RedisError) -> None:
        if not self._fault:
            log.warning(
                "cannot use Redis, so no cron run is killed for now: %s", redact(str(error))
            )
        self._fault = type(error).__name__


def _age(value: bytes | None, redis_time: tuple[int, int]) -> float | None:
    """None also for a value that is no time in the past, which could keep a dead run alive."""
    with suppress(ValueError):
        if value and 0 <= (age := redis_time[0] + redis_time[1] / 1e6 - float(value) + 1e-3) < 1e9:
            return age
    return None
