"""Tells the queues of Bull and BullMQ from each other, and from keys that only look like them.

A queue's `base` is <prefix>:<queue>, which all of its keys begin with.
"""

from collections.abc import Iterable

from headway.sources.redis.link import Link, text

DEFAULT_PREFIX = "bull"
NAMES = {"bull": "Bull", "bullmq": "BullMQ"}
MAX_CANDIDATES = 2000
_TYPES = {
    "id": b"string",
    "stalled-check": b"string",
    "wait": b"list",
    "paused": b"list",
    "active": b"list",
    "delayed": b"zset",
    "completed": b"zset",
    "failed": b"zset",
    "jobs": b"hash",
}


def likely_queues(link: Link) -> set[str]:
    """Each job is a key, so a few keys at random show the queues that bury their own counters."""
    keys = map(text, link.get("SCAN", 0, "COUNT", 100)[1])
    return {"bull:jobs", *(key.rpartition(":")[0] for key in keys)} - {""}


def layouts(link: Link, bases: Iterable[str]) -> dict[str, str]:
    """The kind of source that reads each of these, for those that are queues."""
    likeliest = sorted(bases, key=lambda base: DEFAULT_PREFIX not in base)[:MAX_CANDIDATES]
    types = {
        base: {suffix: link.ask("TYPE", f"{base}:{suffix}") for suffix in _TYPES}
        for base in likeliest
        if ":" in base
    }
    marks = {base: link.ask("HEXISTS", f"{base}:meta", "opts.maxLenEvents") for base in types}
    link.send()
    kinds = {}
    for base, found in types.items():
        keys = {suffix for suffix, reply in found.items() if reply.value == _TYPES[suffix]}
        if marks[base].value:
            kinds[base] = "bullmq"
        elif _is_bull(base, keys):
            kinds[base] = "bull"
    return kinds


def prefixes(bases: Iterable[str]) -> list[str]:
    """Both a prefix and a name may hold colons. A prefix inside another is read with that one."""
    found = {
        DEFAULT_PREFIX if base.startswith(f"{DEFAULT_PREFIX}:") else base.rpartition(":")[0]
        for base in bases
    }
    return sorted(p for p in found if not any(p.startswith(f"{outer}:") for outer in found))


def _is_bull(base: str, keys: set[str]) -> bool:
    """An idle queue may have only its counter. Bee-Queue has some of the same keys, and `jobs`."""
    is_usual = base.partition(":")[0].strip("{}") == DEFAULT_PREFIX
    return "id" in keys and "jobs" not in keys and (len(keys) > 1 or is_usual)
