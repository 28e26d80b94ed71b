"""What INFO says of Redis's own condition, as far as that threatens jobs."""

import math
import re
from collections.abc import Iterator

from headway.model.losses import BrokerTrouble

NEARLY_FULL = 0.9
HAS_ROOM = 0.85
"""Lower than NEARLY_FULL, so that a use which hovers about that is one trouble."""
LATELY_S = 60.0
"""A refusal or an eviction counts for this long, since not every poll meets one."""
_COUNTERS = ("evicted_keys", "errorstat_OOM", "errorstat_READONLY", "errorstat_NOREPLICAS")
_NUMBER = re.compile(r"\d{1,19}")


class Info:
    def __init__(self, reply: bytes) -> None:
        lines = (line.partition(":") for line in reply.decode(errors="replace").splitlines())
        self._fields = {name: value for name, _, value in lines}

    def text(self, name: str) -> str:
        return self._fields.get(name, "")

    def number(self, name: str) -> int:
        """0 where a server leaves the field out, as Redis does for an error that it never gave."""
        found = _NUMBER.search(self.text(name))
        return int(found[0]) if found else 0

    @property
    def has_expiring_keys(self) -> bool:
        databases = (value for name, value in self._fields.items() if name.startswith("db"))
        return any(re.search(r"\bexpires=[1-9]", each) for each in databases)


class _Server:
    def __init__(self, info: Info) -> None:
        self.info = info
        self._rose_at = dict.fromkeys(_COUNTERS, -math.inf)
        self._lately: set[str] = set()
        self._is_tight = False

    def take(self, info: Info, now: float) -> None:
        self._rose_at |= {c: now for c in _COUNTERS if info.number(c) > self.info.number(c)}
        self._lately = {counter for counter, at in self._rose_at.items() if now - at < LATELY_S}
        self.info, self._limit = info, info.number("maxmemory")
        self._used = info.number("used_memory") - info.number("mem_not_counted_for_evict")
        share = HAS_ROOM if self._is_tight else NEARLY_FULL
        self._is_tight = bool(self._limit) and self._used >= share * self._limit
        # One large write is refused, or evicts, while the rest is far from the limit.
        self._lately -= {
            counter
            for counter in ("evicted_keys", "errorstat_OOM")
            if not self._is_tight and self._rose_at[counter] < now
        }

    def troubles(self, jobs_expire: bool) -> Iterator[BrokerTrouble]:
        if self.info.text("role") == "slave":
            yield from self._as_replica()
            return
        yield from self._memory(jobs_expire)
        yield from self._saves()
        if self.info.text("min_slaves_good_slaves") == "0" or self._rose("errorstat_NOREPLICAS"):
            yield BrokerTrouble("read_only", True, "fewer replicas than min-replicas-to-write")

    def _rose(self, counter: str) -> bool:
        return counter in self._lately

    def _as_replica(self) -> Iterator[BrokerTrouble]:
        """To read a replica is fine. It is trouble only if the application writes there too."""
        if self._rose("errorstat_READONLY"):
            yield BrokerTrouble("read_only", True, "it is a replica, and clients try to write")

    def _memory(self, jobs_expire: bool) -> Iterator[BrokerTrouble]:
        policy = self.info.text("maxmemory_policy")
        detail = f"{_size(self._used)} of {_size(self._limit)}, maxmemory-policy {policy}"
        is_volatile = policy.startswith("volatile")
        can_evict = policy.startswith("allkeys") or (is_volatile and self.info.has_expiring_keys)
        takes_jobs = policy.startswith("allkeys") or (is_volatile and jobs_expire)
        if self._rose("errorstat_OOM"):
            yield BrokerTrouble("memory", True, detail)
        elif self._is_tight and not can_evict:
            yield BrokerTrouble("memory", self._used >= self._limit, detail)
        if takes_jobs and (self._rose("evicted_keys") or (self._is_tight and can_evict)):
            yield BrokerTrouble("eviction", self._rose("evicted_keys"), detail)

    def _saves(self) -> Iterator[BrokerTrouble]:
        info = self.info
        if info.text("aof_last_write_status") == "err":
            yield BrokerTrouble("saves", True, "the append-only file cannot be written")
        elif info.text("rdb_last_bgsave_status") == "err":
            # Only a refusal shows that stop-writes-on-bgsave-error is on: CONFIG is not for us.
            has_refused = info.number("errorstat_MISCONF") > 0
            yield BrokerTrouble("saves", has_refused, "the last snapshot failed")


class Condition:
    """Follows one server, or all masters of a cluster."""

    def __init__(self) -> None:
        self._servers: dict[str, _Server] = {}
        self._at: float | None = None
        self.came_back_empty = False
        """It has restarted and loaded nothing from its disk. Whoever tells of that clears it."""

    def take(self, replies: list[bytes], now: float) -> None:
        known, self._servers = self._servers, {}
        for number, info in enumerate(map(Info, replies)):
            name = info.text("run_id") or str(number)
            self._servers[name] = known.get(name) or _Server(info)
            self._servers[name].take(info, now)
        new = [server.info for name, server in self._servers.items() if name not in known]
        self.came_back_empty |= (
            len(known) == len(replies) == len(new) == 1
            and new[0].number("uptime_in_seconds") <= now - (self._at or now) + 1
            and new[0].text("rdb_last_load_keys_loaded") == new[0].text("aof_enabled") == "0"
            and new[0].text("role") == "master"
        )
        self._at = now

    def troubles(self, jobs_expire: bool = False) -> tuple[BrokerTrouble, ...]:
        """The worst of each kind. `jobs_expire` says that the keys of some jobs have a TTL."""
        found = (each for server in self._servers.values() for each in server.troubles(jobs_expire))
        worst = {each.kind: each for each in sorted(found, key=lambda each: each.is_acute)}
        return tuple(sorted(worst.values(), key=lambda each: not each.is_acute))

    def evicts(self, jobs_expire: bool = False) -> bool:
        return any(t.kind == "eviction" and t.is_acute for t in self.troubles(jobs_expire))


def _size(count: int) -> str:
    """In Redis's own units, so that a limit reads as it was set."""
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.1f} MB"
