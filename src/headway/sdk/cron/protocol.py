"""What a run and the server must agree on."""

import re

BEATS_KEY = "headway:cron:beats"
FENCES_KEY = "headway:cron:fences"
BEAT_SCRIPT = (
    "local t = redis.call('TIME') "
    "return redis.call('HSET', KEYS[1], ARGV[1], string.format('%d.%06d', t[1], t[2]))"
)
TAIL = 18_000
"""How many bytes of a run's output are sent."""
LINE = 2_000
"""How many characters of its progress are.

The server keeps less of both. It must see the whole of a secret that lies across its cut.
"""

NAME_RULE = (
    'a cron\'s name is up to 100 letters (a to z), digits, ".", "_" and "-", '
    "and begins with a letter or digit"
)


def is_name(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", text) is not None


def beat_field(name: str, run_id: str) -> str:
    return f"{name}/{run_id}"


def runs_path(name: str) -> str:
    return f"/api/v1/crons/{name}/runs"
