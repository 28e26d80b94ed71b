"""What the writers on Redis share: scripts, and looking for a canary in a list of any length."""

from typing import Any

from headway.sources.redis.link import Link
from headway.sources.redis.node import Word
from headway.writers.base import Refused

SHORT = 1000
"""A list up to this long is searched whenever there is a reason to."""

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
