"""The workers in CLIENT LIST. Each calls a connection <prefix>:<queue>[:w:<name>].

A worker in Node names one connection, and writes the queue in base64. One in Python writes it as it
is, and names all of its connections, of which one waits for jobs.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Container

from headway.sources.redis.link import text

_OWN = re.compile(rb" db=(\d+) .* cmd=client(?:\|list)? ")
_NAMED = re.compile(rb" addr=(\S+) .*? name=(\S+?:\S+?)(?::w:(\S*))? .* db=(\d+) .* cmd=(\S+)")


def workers_by_queue(clients: bytes, known: Container[str]) -> defaultdict[str, list[str]] | None:
    """By <prefix>:<queue>, as are the `known` queues. None if the server lists no clients."""
    if not clients:
        return None
    # The list covers all databases, and only our own line says which one we are in.
    ours = set(_OWN.findall(clients))
    workers: list[tuple[str, str, str]] = []
    pools: dict[tuple[str, str, str], list[tuple[str, bool]]] = defaultdict(list)
    for *words, db, command in _NAMED.findall(clients):
        address, base, name = map(text, words)
        if (ours and db not in ours) or base.endswith(":qe"):  # A listener for events.
            continue
        if base not in known and (decoded := _decoded(base)):
            workers.append((decoded, name, address))
        else:
            pools[base, name, address.rpartition(":")[0]].append((address, command == b"bzpopmin"))
    for (base, name, _), pool in pools.items():
        waiting = [address for address, waits in pool if waits]
        workers += [(base, name, address) for address in waiting or [pool[0][0]]]
    found: defaultdict[str, list[str]] = defaultdict(list)
    for base, name, address in workers:
        found[base].append(f"{name}@{address}" if name in found[base] else name or address)
    return found


def _decoded(base: str) -> str | None:
    prefix, _, queue = base.rpartition(":")
    try:
        name = base64.b64decode(queue, validate=True).decode()
    except ValueError:
        return None
    return f"{prefix}:{name}" if name.isprintable() else None
