"""A queue's canary, which RQ counts like any job and a reading must not."""

from hashlib import sha256

from headway.model.canary import ID_PREFIX
from headway.sources.redis_link import Link, Reply, text


def canary_id(queue: str) -> str:
    """Always the same, so that a queue cannot have two, and any reader can look it up."""
    return ID_PREFIX + sha256(queue.encode()).hexdigest()[:16]


class CanaryJob:
    def __init__(self, link: Link, prefix: str, queue: str) -> None:
        self._link, self._key = link, f"{prefix}:job:{canary_id(queue)}"
        self._replies = [Reply((None, None))] * 2

    def ask(self) -> None:
        """Call it before and after the workers' counters are asked for: it may end in between."""
        reply = self._link.ask("HMGET", self._key, "status", "worker_name", otherwise=(None, None))
        self._replies = [self._replies[1], reply]

    @property
    def status(self) -> bytes | None:
        status: bytes | None = self._replies[1].value[0]
        return status

    def outcomes(self) -> set[tuple[str, bytes]]:
        """The worker whose counters may include it, and its status."""
        return {(text(name), status) for status, name in (r.value for r in self._replies) if name}
