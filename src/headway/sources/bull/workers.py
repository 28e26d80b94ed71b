"""The workers in CLIENT LIST. Each calls a connection <prefix>:<base64 of queue>[:w:<name>]."""

import base64
import re
from collections import defaultdict
from contextlib import suppress

from headway.sources.redis.link import text

_OWN = re.compile(rb" db=(\d+) .* cmd=client(?:\|list)? ")
_WORKER = re.compile(rb" addr=(\S+) .*\bname=(\S+?):([A-Za-z0-9+/]+=*)(?::w:(\S*))? .* db=(\d+) ")


def workers_by_queue(clients: bytes) -> defaultdict[str, list[str]] | None:
    """By <prefix>:<queue>. None if the server would not list its clients."""
    if not clients:
        return None
    # The list covers all databases, and only our own line says which one we are in.
    ours = set(_OWN.findall(clients))
    found: defaultdict[str, list[str]] = defaultdict(list)
    for address, prefix, queue, name, db in _WORKER.findall(clients):
        if db in ours or not ours:
            with suppress(ValueError):
                names = found[f"{text(prefix)}:{base64.b64decode(queue).decode()}"]
                shared = name and text(name) in names
                names.append(text(b"%b@%b" % (name, address) if shared else name or address))
    return found
