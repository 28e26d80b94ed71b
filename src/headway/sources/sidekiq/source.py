"""Sidekiq 6 to 8. A job is one JSON string, of which the arguments are skipped.

queues                      set     the names of the queues; `paused`, of those that are paused
queue:<name>                list    pending jobs, pushed on the left and taken on the right
schedule, retry             zsets   by due time, for all queues together
dead                        zset    by time of death, for all queues together
processes                   set     identities, also of those that were killed
<identity>                  hash    its queues; each heartbeat gives it 60 s more to live
<identity>:work             hash    the jobs that it ran at that heartbeat; :workers before 6.4.2
stat:processed, :failed     strings attempts in all queues, added at each heartbeat

A read goes through: names; lists and the shared sets; processes.
"""

from collections.abc import Collection
from contextlib import closing
from functools import partial

from headway.model.readings import Reading
from headway.sources.base import Source, Unreadable
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.ends import End, RightEnd, ScoreEnd
from headway.sources.redis.link import RedisSettings, in_step, text
from headway.sources.redis.roster import RedisRoster
from headway.sources.redis.search import KeySearch
from headway.sources.sampling import share
from headway.sources.sidekiq.jobs import parse
from headway.sources.sidekiq.processes import MAX_MEMBERS, Processes
from headway.sources.sidekiq.queue import SidekiqQueue
from headway.sources.sidekiq.shared import Shared

_SETS = ("schedule", "retry", "dead")


class SidekiqSource(Source):
    settings_type = RedisSettings

    def __init__(self, settings: RedisSettings, timeout: float) -> None:
        self._prefix = settings.prefix and settings.prefix.removesuffix(":") + ":"
        self._link = BudgetedLink(settings.url, timeout)
        self._shared = Shared(self._link, self._prefix)
        self._processes = Processes(self._link, self._prefix)
        make = partial(SidekiqQueue, self._link, self._prefix)
        self._roster = RedisRoster(self._link, make, settings.queues)
        self._queues = self._roster.queues
        self._last: float | None = None
        self._recognised = False

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RedisSettings]:
        with closing(BudgetedLink(url, timeout)) as link:
            spaces = {
                text(key).removesuffix("queues") for key in KeySearch(link, "*:queues").more()
            }
            found = [prefix for prefix in sorted({"", *spaces})[:50] if _is_sidekiq(link, prefix)]
        return [RedisSettings(kind="sidekiq", url=url, prefix=prefix[:-1]) for prefix in found]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        last, self._last = self._last, None
        self._link.renew()
        names = self._link.ask("SRANDMEMBER", f"{self._prefix}queues", MAX_MEMBERS, otherwise=None)
        paused = self._link.ask("SRANDMEMBER", f"{self._prefix}paused", MAX_MEMBERS)
        self._link.send()
        if names.value is None:
            raise Unreadable(f'unrecognised layout: "{self._prefix}queues" is not a set')
        registered = set(map(text, names.value))
        self._roster.add(named)
        self._roster.admit(
            self._roster.worth_reading(registered, lambda name: [f"{self._prefix}queue:{name}"])
        )
        size = share(400, sum(queue.length > 0 for queue in self._queues.values()), 2, 25)
        known = dict(self._queues)
        lists = (queue.fetch(size) for queue in known.values())
        in_step(self._link, [*lists, self._shared.fetch(now), self._processes.fetch()])
        self._roster.add([*self._shared.queue_names(), *self._processes.by_queue])
        in_step(
            self._link, (q.fetch(size) for name, q in self._queues.items() if name not in known)
        )
        self._recognise()
        self._shared.has_one_queue = len(self._queues) == 1
        deleted = self._queues.keys() - registered if len(registered) < MAX_MEMBERS else set()
        queues = [
            queue.read(
                self._shared,
                self._processes,
                now,
                last,
                name.encode() in paused.value,
                name in deleted,
            )
            for name, queue in sorted(self._queues.items())
        ]
        self._last = now
        return self._roster.reading(self._roster.retire(queues, now, deleted), self._shared.notes())

    def close(self) -> None:
        self._link.close()

    def _recognise(self) -> None:
        """Resque has the same keys, with other things in them."""
        heads = [job for queue in self._queues.values() for job in queue.front]
        self._recognised |= bool(
            any(heads) or self._shared.queue_names() or self._processes.by_queue
        )
        if heads and not self._recognised:
            raise Unreadable(
                f'unrecognised layout: nothing in "{self._prefix}queue:*" is a Sidekiq job'
            )


def _is_sidekiq(link: BudgetedLink, prefix: str) -> bool:
    identities = link.ask("SRANDMEMBER", f"{prefix}processes", 20)
    has_worked = link.ask("EXISTS", f"{prefix}stat:processed")
    names = link.get("SRANDMEMBER", f"{prefix}queues", 200)
    beats = [link.ask("HEXISTS", prefix.encode() + each, "beat") for each in identities.value]
    link.send()
    if any(beat.value for beat in beats):
        return True
    ends: list[End] = [RightEnd(f"{prefix}queue:".encode() + name, 3, 3) for name in names]
    ends += [ScoreEnd(prefix + key, 1, 1).between("-inf", "+inf") for key in _SETS]
    for end in ends:
        link.ask_end(end)
    link.send()
    entries = (entry for end in ends for entry in end.entries)
    found = [parse(entry[0] if isinstance(entry, tuple) else entry) for entry in entries]
    # Resque keeps such counters too, but always under a prefix.
    idle = bool(names and has_worked.value and not prefix and not found)
    return idle or any(found)
