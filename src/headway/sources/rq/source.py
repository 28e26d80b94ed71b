"""RQ, from 1.16 on, by raw commands: some of the library's own getters write.

rq:queues, rq:workers       sets    the keys of all queues and of all workers
rq:worker:<name>            hash    its queues and counters; it listens on rq:pubsub:<name>
rq:queue:<q>                list    ids of pending jobs; <q>:intermediate, those just popped
rq:wip:<q>                  zset    running jobs, by the end of their lease
rq:scheduled:<q>            zset    future jobs and delayed retries, by due time
rq:deferred:<q>             zset    jobs that wait for other jobs
rq:failed:<q>, :finished:   zsets   by the time at which they expire
rq:job:<id>                 hash    status and times; rq:results:<id> has the traceback
rq:canceled:<q>             zset    jobs that were canceled
rq:rl-keys                  set     since 3.1, the names of rate limits
rq:rl:<name>:rate_limited   zset    the jobs that one holds back, of any queue, by when they came
rq:suspended                string  present while all workers are paused

A read is four round trips: names; workers and sizes; ids; jobs. New jobs and errors add two.
"""

from collections import Counter
from collections.abc import Collection
from contextlib import closing
from functools import partial

from headway.model.readings import MAX_LISTED, Reading
from headway.sources.base import Source
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Link, text
from headway.sources.redis.roster import RedisRoster
from headway.sources.redis.search import KeySearch
from headway.sources.rq.jobs import Records
from headway.sources.rq.keys import Keys, unfinished_keys
from headway.sources.rq.limited import Limited
from headway.sources.rq.queue import RqQueue
from headway.sources.rq.settings import RqSettings
from headway.sources.rq.workers import Workers
from headway.sources.sampling import share

MAX_MEMBERS = 5000
_UNCHECKED = "This account may not run PUBSUB NUMSUB, so a killed worker seems alive for minutes."


class RqSource(Source):
    settings_type = RqSettings

    def __init__(self, settings: RqSettings, timeout: float) -> None:
        self._prefix = settings.namespace
        self._link = BudgetedLink(settings.url, timeout)
        self._workers = Workers(self._link, self._prefix)
        self._records = Records()
        self._limited = Limited(self._link, self._prefix)
        self._roster = RedisRoster(self._link, self._new_queue, settings.queues)
        self._queues = self._roster.queues
        self._last: float | None = None
        self._horizon = 0

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RqSettings]:
        with closing(Link(url, timeout)) as link:
            keys = {b"rq:queues", b"rq:workers", *KeySearch(link, "*:queues").more()}
            members = {key: link.ask("SRANDMEMBER", key, otherwise=b"") for key in keys}
            link.send()
        # Other systems have such sets too. Only in RQ's does rq:queues hold rq:queue:<name>.
        prefixes = {
            text(key).rpartition(":")[0]
            for key, member in members.items()
            if member.value.startswith(key[:-1] + b":")
        }
        return [
            RqSettings(kind="rq", url=url, prefix="" if prefix == "rq" else prefix)
            for prefix in sorted(prefixes)
        ]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        last, self._last = self._last, None
        self._link.renew()
        self._roster.add(named)
        # The rate limits take three round trips too, and share them.
        next(limits := self._limited.fetch())
        names, paused = self._read_names()
        next(limits)
        self._read_sizes(now, last)
        next(limits)
        self._read_jobs(now)
        next(limits, None)
        self._last = now
        queues = self._queues.values()
        expire = any(job.ttl for queue in queues for job in queue.keys.jobs("front", "back"))
        evicts = self._link.condition.evicts(expire)
        readings = [
            queue.read(self._workers, self._limited, now, last, paused, evicts)
            for _, queue in sorted(self._queues.items())
        ]
        deleted = self._queues.keys() - names if len(names) < MAX_MEMBERS else ()
        kept = self._roster.retire(readings, now, deleted)
        # A queue whose jobs are all held back is in no set yet, and is read from the next time.
        self._roster.add(self._limited.by_queue)
        notes = () if self._workers.can_check else (_UNCHECKED,)
        return self._roster.reading(kept, notes, expire)

    def close(self) -> None:
        self._link.close()

    def _read_names(self) -> tuple[list[str], bool]:
        """Returns the queues in RQ's set, and whether the workers are suspended."""
        queues = self._link.ask("SRANDMEMBER", f"{self._prefix}:queues", MAX_MEMBERS)
        workers = self._link.ask("SRANDMEMBER", f"{self._prefix}:workers", MAX_MEMBERS)
        suspended = self._link.get("EXISTS", f"{self._prefix}:suspended")
        names = [text(key).removeprefix(f"{self._prefix}:queue:") for key in queues.value]
        self._roster.admit(
            self._roster.worth_reading(names, partial(unfinished_keys, self._prefix))
        )
        for queue in self._queues.values():
            queue.keys.canary.ask()
        self._workers.ask(workers.value)
        return names, bool(suspended)

    def _read_sizes(self, now: float, last: float | None) -> None:
        # Finished jobs that expire after the horizon will still be there at the next read, so
        # the growth of their number is the number of completions.
        last_horizon, self._horizon = (
            self._horizon,
            int(now + (2 * (now - last) if last else 0) + 15),
        )
        for queue in self._queues.values():
            queue.keys.ask_sizes(now, last_horizon, self._horizon)
        self._link.send()
        canaries = [o for queue in self._queues.values() for o in queue.keys.canary.outcomes()]
        self._workers.take(now, last is not None, Counter(canaries))
        self._roster.add(self._workers.by_queue)
        comparable = last is not None and now < last_horizon
        for name, queue in self._queues.items():
            queue.keys.take_sizes()
            queue.count_completions(self._workers.by_queue.get(name, []), comparable)
        for worker in self._workers.sharing():
            if comparable and worker.succeeded:
                shown = sum(self._queues[name].shared_completions for name in worker.queues)
                # One job may end between the two counts.
                worker.keeps_no_results |= not shown or worker.succeeded > shown + 1

    def _read_jobs(self, now: float) -> None:
        queues = self._queues.values()
        busy = sum(bool(queue.keys.sizes.unfinished or queue.completions) for queue in queues)
        size = share(400, busy, least=2, most=MAX_LISTED)
        for queue in queues:
            queue.keys.ask_ids(now, size, finished=queue.completions != 0)
        self._link.send()
        self._workers.judge(self._link.info, now)
        for queue in queues:
            queue.keys.ask_jobs()
        self._link.send()
        for queue in queues:
            queue.keys.take_jobs()

    def _new_queue(self, name: str) -> RqQueue:
        return RqQueue(name, Keys(self._link, self._records, self._prefix, name))
