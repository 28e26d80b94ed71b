"""Sidekiq 6 to 8. A job is one JSON string, of which the arguments are skipped.

queues                      set     the names of the queues; `paused`, of those that are paused
queue:<name>                list    pending jobs, pushed on the left and taken on the right
schedule, retry             zsets   by due time, for all queues together
dead                        zset    by time of death, for all queues together
processes                   set     identities, also of those that were killed
<identity>                  hash    its queues; each heartbeat gives it 60 s more to live
<identity>:work             hash    the jobs that it ran at that heartbeat; :workers before 6.4.2
stat:processed, :failed     strings attempts in all queues, added at each heartbeat

A read is three round trips: names and the shared sets; processes; lists.
"""

from collections.abc import Collection, Iterable
from contextlib import closing

from headway.model.readings import Reading
from headway.sources.base import Source, Unreadable
from headway.sources.redis.link import Link, RedisSettings, text
from headway.sources.redis.steps import in_step
from headway.sources.sampling import share
from headway.sources.sidekiq.jobs import parse
from headway.sources.sidekiq.processes import MAX_MEMBERS, Processes
from headway.sources.sidekiq.queue import SidekiqQueue
from headway.sources.sidekiq.shared import Shared


class SidekiqSource(Source):
    settings_type = RedisSettings

    def __init__(self, settings: RedisSettings, timeout: float) -> None:
        self._prefix = settings.prefix and settings.prefix.removesuffix(":") + ":"
        self._link = Link(settings.url, timeout)
        self._shared = Shared(self._link, self._prefix)
        self._processes = Processes(self._link, self._prefix)
        self._queues: dict[str, SidekiqQueue] = {}
        self._last: float | None = None
        self._recognised = False
        self._add(settings.queues)

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[RedisSettings]:
        with closing(Link(url, timeout)) as link:
            spaces = {text(key).removesuffix("queues") for key in link.search("*:queues")[0]}
            found = [prefix for prefix in sorted({"", *spaces})[:50] if _is_sidekiq(link, prefix)]
        return [RedisSettings(kind="sidekiq", url=url, prefix=prefix[:-1]) for prefix in found]

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        last, self._last = self._last, None
        names = self._link.ask("SRANDMEMBER", f"{self._prefix}queues", MAX_MEMBERS, otherwise=None)
        paused = self._link.ask("SRANDMEMBER", f"{self._prefix}paused", MAX_MEMBERS)
        in_step(self._link, [self._shared.fetch(now), self._processes.fetch()])
        if names.value is None:
            raise Unreadable(f'unrecognised layout: "{self._prefix}queues" is not a set')
        self._add([*named, *map(text, names.value), *self._shared.queue_names()])
        self._add(self._processes.by_queue)
        size = share(400, sum(queue.length > 0 for queue in self._queues.values()), 2, 25)
        in_step(self._link, (queue.fetch(size) for queue in self._queues.values()))
        self._recognise()
        self._shared.has_one_queue = len(self._queues) == 1
        queues = tuple(
            queue.read(self._shared, self._processes, now, last, name.encode() in paused.value)
            for name, queue in sorted(self._queues.items())
        )
        self._last = now
        return Reading(queues, tuple(self._shared.notes()))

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

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            if name and name not in self._queues:
                self._queues[name] = SidekiqQueue(self._link, self._prefix, name)


def _is_sidekiq(link: Link, prefix: str) -> bool:
    jobs = [link.ask("ZRANGE", prefix + key, 0, 0) for key in ("schedule", "retry", "dead")]
    identities = link.ask("SRANDMEMBER", f"{prefix}processes", 20)
    has_worked = link.ask("EXISTS", f"{prefix}stat:processed")
    names = link.get("SRANDMEMBER", f"{prefix}queues", 200)
    jobs += [link.ask("LRANGE", f"{prefix}queue:".encode() + name, -3, -1) for name in names]
    beats = [link.ask("HEXISTS", prefix.encode() + each, "beat") for each in identities.value]
    link.send()
    found = [parse(raw) for reply in jobs for raw in reply.value]
    # Resque keeps such counters too, but always under a prefix.
    idle = bool(names and has_worked.value and not prefix and not found)
    return idle or any(found) or any(beat.value for beat in beats)
