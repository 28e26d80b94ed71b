"""The jobs that RQ's rate limits hold back. They wait by limit, and only a job names its queue."""

from collections import Counter, defaultdict
from typing import NamedTuple

from headway.model.readings import MAX_LISTED
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Steps, scored, text
from headway.sources.rq.jobs import DESCRIPTION, task_in
from headway.sources.sampling import estimate, share

MAX_LIMITS = 1000


class Held(NamedTuple):
    since: float
    id: str
    task: str | None


class Limited:
    def __init__(self, link: BudgetedLink, prefix: str) -> None:
        self._link, self._prefix = link, prefix.encode()
        self.by_queue: dict[str, list[Held]] = {}
        self.unread: Counter[str] = Counter()
        self.is_whole = True
        """Every limit was read, and so was the oldest job of each."""
        self.is_shared = False
        """A limit with unread jobs holds back those of several queues."""

    def fetch(self) -> Steps:
        link, prefix = self._link, self._prefix
        names = link.ask("SRANDMEMBER", prefix + b":rl-keys", MAX_LIMITS)
        yield
        size = share(400, len(names.value), least=1, most=MAX_LISTED)
        keys = [b"%b:rl:%b:rate_limited" % (prefix, name) for name in names.value]
        counts = [link.ask("ZCARD", key, otherwise=0) for key in keys]
        fronts = [link.ask("ZRANGE", key, 0, size - 1, "WITHSCORES") for key in keys]
        yield
        entries = [scored(front.value) for front in fronts]
        hashes = {i: b"%b:job:%b" % (prefix, i) for each in entries for i, _ in each}
        origins = {i: link.ask("HGET", key, "origin", otherwise=b"") for i, key in hashes.items()}
        calls = {i: link.ask_field(key, DESCRIPTION) for i, key in hashes.items()}
        yield
        self.by_queue, self.unread = defaultdict(list), Counter()
        self.is_whole, self.is_shared = len(keys) < MAX_LIMITS, False
        for count, members in zip(counts, entries, strict=True):
            found = [(text(origins[i].value), i, at) for i, at in members if origins[i].value]
            for queue, job_id, at in found:
                self.by_queue[queue].append(Held(at, text(job_id), task_in(calls[job_id].value)))
            if (unread := count.value - len(members)) > 0:
                self.unread += estimate(unread, [queue for queue, _, _ in found] * 2)
                self.is_shared |= len({queue for queue, _, _ in found}) > 1
