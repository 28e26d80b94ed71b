"""What the writers on Redis share: scripts, the check for room, and looking for a canary."""

from collections.abc import Iterable
from typing import Any

from headway.model.quarantine import DeadJob
from headway.sources.redis.link import Link, text
from headway.sources.redis.node import Word
from headway.writers.base import NoRoom, Refused

SHORT = 1000
"""A list up to this long is searched whenever there is a reason to."""

SPARE_BYTES = 1_000_000
"""For a job of ours, and for the connections and keys of the worker that runs it."""

PAGE = 200
PAGE_BYTES = 4_000_000
"""Redis holds a whole reply in memory, so large messages are read a few at a time."""

FRONT = """
local function front(key, most)
    local entries, bytes = {}, 0
    while #entries < tonumber(most) and bytes < 8e6 do
        local entry = redis.call('LINDEX', key, -1 - #entries)
        if not entry then break end
        entries[#entries + 1], bytes = entry, bytes + #entry
    end
    return entries
end
"""
"""Lua for the right end of a list, up to 8 MB: Redis holds a copy of all that a script reads."""

_CONTAINS = "return redis.call('LPOS', KEYS[1], ARGV[1]) and 1 or 0"


def run(link: Link, script: str, keys: list[str], *arguments: Word) -> Any:
    """Run a script, which must not return nil. Redis undoes nothing if it fails half way."""
    result = link.get("EVAL", script, len(keys), *keys, *arguments)
    if result == ():
        raise Refused(f"a Redis key that goes with {', '.join(keys)} is of another type")
    return result


def page_size(last_size: int, last_page: Iterable[bytes | None]) -> int:
    largest = max((len(entry) for entry in last_page if entry), default=0)
    return max(1, min(2 * last_size, PAGE, PAGE_BYTES // (1 + largest)))


def first_of_each(jobs: Iterable[DeadJob], limit: int, job_id: str | None) -> list[DeadJob]:
    """Each id once, or only that one. It reads no further than it has to."""
    found: dict[str, DeadJob] = {}
    for job in jobs:
        if job_id in (None, job.id):
            found.setdefault(job.id, job)
        if len(found) == limit:
            break
    return list(found.values())


def check_room(link: Link) -> None:
    """Raises NoRoom if a write could make Redis evict a key. Without INFO that cannot be told."""
    lines = text(link.get("INFO", "memory") or b"").splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    limit, policy = int(info.get("maxmemory", 0)), info.get("maxmemory_policy", "noeviction")
    if not limit or policy == "noeviction":
        return
    used = int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0))
    if used + SPARE_BYTES > limit:
        raise NoRoom(f"held back, as Redis is nearly full and could evict a key for it ({policy})")


class Search:
    """Tells whether one canary is still in its list. Reading a long list gets ever rarer."""

    def __init__(self, link: Link, key: str, entry: bytes | str, sent_at: float) -> None:
        self._link, self._key, self._entry = link, key, entry
        self.sent_at = self._looked_at = self._searched_at = sent_at

    def misses(self, now: float, patience: float) -> bool:
        if now - self._looked_at < patience:
            return False
        self._looked_at = now
        is_long = self._link.get("LLEN", self._key) > SHORT
        if is_long and now - self._searched_at < max(patience, self._searched_at - self.sent_at):
            return False
        self._searched_at = now
        return not run(self._link, _CONTAINS, [self._key], self._entry)
