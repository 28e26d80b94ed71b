"""Heartbeats straight to Redis, which go on while the server restarts."""

from headway.sdk.cron.protocol import BEAT_SCRIPT, BEATS_KEY, FENCES_KEY, beat_field


class DirectBeats:
    def __init__(self, url: str, name: str, run_id: str, timeout: float) -> None:
        """Raises ImportError without redis-py, and ValueError for a bad URL."""
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._name, self._run_id = name, run_id
        self._fault = redis.RedisError
        self._redis = redis.Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0)
        )

    def beat(self) -> int | None:
        """Return the cron's newest fencing token (0 if Redis has none), or None on a fault."""
        batch = self._redis.pipeline(transaction=False)
        batch.eval(BEAT_SCRIPT, 1, BEATS_KEY, beat_field(self._name, self._run_id))
        batch.hget(FENCES_KEY, self._name)
        try:
            return int(batch.execute()[1] or 0)
        except (self._fault, ValueError):
            return None

    def close(self) -> None:
        self._redis.close()
