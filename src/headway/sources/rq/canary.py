"""A queue's canary, which RQ counts like any job and a reading must not."""

from hashlib import sha256

from headway.model.canary import ID_PREFIX
from headway.sources.redis.link import Link, Reply, text


def canary_id(queue: str) -> str:
    """Always the same, so that a queue cannot have two, and any reader can look it up."""
    return ID_PREFIX + sha256(queue.encode()).hexdigest()[:16]


class CanaryJob:
    def __init__(self, link: Link, prefix: str, queue: str) -> None:
        self._link, self._key = link, f"{prefix}:job:{canary_id(queue)}"
        self._executions = f"{prefix}:executions:{canary_id(queue)}"
        self._before = self._after = Reply((None, None))
        self._executing = Reply(0)

    def ask(self) -> None:
        """Before the workers' counters are asked for."""
        self._before = self._ask_hash()

    def ask_again(self) -> None:
        """After them, since it may end in between, and along with the queue's sizes."""
        self._after = self._ask_hash()
        self._executing = self._link.ask("EXISTS", self._executions)

    @property
    def status(self) -> bytes | None:
        status: bytes | None = self._after.value[0]
        return status

    @property
    def is_executing(self) -> bool:
        """Since RQ 2 a job is among the running, yet "queued", until its work horse has begun."""
        return bool(self._executing.value)

    def outcomes(self) -> set[tuple[str, bytes]]:
        """The worker whose counters may include it, and its status."""
        hashes = self._before.value, self._after.value
        return {(text(name), status) for status, name in hashes if name}

    def _ask_hash(self) -> Reply:
        return self._link.ask("HMGET", self._key, "status", "worker_name", otherwise=(None, None))
