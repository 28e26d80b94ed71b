"""RQ, from 1.16 on, by raw commands: some of the library's own getters write.

rq:queues, rq:workers       sets    the keys of all queues and of all workers
rq:worker:<name>            hash    its queues and counters; it listens on rq:pubsub:<name>
rq:queue:<q>                list    ids of pending jobs; <q>:intermediate, those just popped
rq:wip:<q>                  zset    running jobs, by the end of their lease
rq:scheduled:<q>            zset    future jobs and delayed retries, by due time
rq:deferred:<q>             zset    jobs that wait for other jobs
rq:failed:<q>, :finished:   zsets   by the time at which they expire
rq:job:<id>                 hash    status and times; rq:results:<id> has the traceback
rq:suspended                string  present while all workers are paused

A read is four round trips: names; workers and sizes; ids; jobs. New errors take one more.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import closing

from headway.model.readings import MAX_LISTED, Reading
from headway.sources.base import Source
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Link, text
from headway.sources.redis.search import KeySearch
from headway.sources.rq.jobs import Records
from headway.sources.rq.keys import Keys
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
        self._queues: dict[str, RqQueue] = {}
        self._last: float | None = None
        self._horizon = 0
        self._add(settings.queues)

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
        self._add(named)
        paused = self._read_names()
        self._read_sizes(now, last)
        self._read_jobs(now)
        self._last = now
        queues = (q.read(self._workers, now, last, paused) for _, q in sorted(self._queues.items()))
        notes = () if self._workers.can_check else (_UNCHECKED,)
        return Reading(tuple(queues), notes + self._link.notes)

    def close(self) -> None:
        self._link.close()

    def _read_names(self) -> bool:
        """Returns whether the workers are suspended."""
        queues = self._link.ask("SRANDMEMBER", f"{self._prefix}:queues", MAX_MEMBERS)
        workers = self._link.ask("SRANDMEMBER", f"{self._prefix}:workers", MAX_MEMBERS)
        suspended = self._link.get("EXISTS", f"{self._prefix}:suspended")
        self._add(text(key).removeprefix(f"{self._prefix}:queue:") for key in queues.value)
        for queue in self._queues.values():
            queue.keys.canary.ask()
        self._workers.ask(workers.value)
        return bool(suspended)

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
        self._add(self._workers.by_queue)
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
        self._workers.judge(now)
        for queue in queues:
            queue.keys.ask_jobs()
        self._link.send()
        for queue in queues:
            queue.keys.take_jobs()

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            if name and name not in self._queues:
                keys = Keys(self._link, self._records, self._prefix, name)
                self._queues[name] = RqQueue(name, keys)
