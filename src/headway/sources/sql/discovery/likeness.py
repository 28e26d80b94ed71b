"""How much a table looks like one of jobs. Orders and invoices have a status and a date too."""

import re

from headway.sources.sql.discovery import words
from headway.sources.sql.discovery.roles import Roles

SURE = 3
"""A name such as `jobs` is enough, and so are the columns that only a queue needs."""

_SIGNS = {
    ("attempts", "max_attempts"): 2,
    ("owner", "lease", "is_running"): 2,
    ("queue",): 1,
    ("run_at",): 1,
    ("error",): 1,
    ("payload",): 1,
    ("started_at",): 1,
}


def likeness(roles: Roles) -> float:
    table, of = roles.table, roles.of
    if not roles.times:
        return -SURE
    score = _by_name(table.name) + sum(n for signs, n in _SIGNS.items() if of.keys() & set(signs))
    score += 0.5 * bool(of.keys() & {"finished_at", "is_done"})
    score += "queue" in words.plain(of.get("queue", ""))
    statuses = {words.plain(str(v)).replace(" ", "") for v in roles.values(of.get("status", ""))}
    score += min(2, 1.5 * sum(bool(re.fullmatch(words.MACHINE_STATES, s)) for s in statuses))
    names = [words.plain(column) for column in table.columns]
    for pattern, weight in words.NOT_JOBS.items():
        score -= weight * min(2, sum(bool(re.search(pattern, name)) for name in names))
    return score


def _by_name(name: str) -> float:
    parts = words.plain(name).split() or [""]
    if len(parts) > 1 and any(re.fullmatch(words.COPIES, part) for part in parts):
        return -2 * SURE
    if re.fullmatch(words.RECORDS, parts[-1]):
        return -SURE
    head = list(parts)
    while len(head) > 1 and re.fullmatch(words.ITEMS, head[-1]):
        head.pop()  # As in queue_items.
    # Names may be written as one word, as in mailqueue, but a network is no work.
    if re.fullmatch(rf"({words.JOBS})|\w+(jobs?|tasks?|queue|outbox)|queue\w+", head[-1]):
        return SURE
    return any(re.fullmatch(rf"{words.JOBS}|{words.DELIVERIES}|queued", part) for part in parts)
