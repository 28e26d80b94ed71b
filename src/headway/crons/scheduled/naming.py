"""The name of the cron for a scheduler's entry. Pure."""

import hashlib
import re
import unicodedata

LONGEST = 100


def candidates(scheduler: str, key: str, name: str = "") -> list[str]:
    """The entry's own name if it is free, and then ones that tell it from its namesakes."""
    digest = hashlib.sha256(f"{scheduler}/{key}".encode()).hexdigest()[:8]
    own = _plain(key)
    names = [_plain(name), own, own and f"{scheduler}.{own}"]
    last = f"{(own or scheduler)[: LONGEST - 9]}-{digest}"
    return [*(name for name in names if 0 < len(name) <= LONGEST), last]


def _plain(text: str) -> str:
    letters = (
        each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)
    )
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", "".join(letters)).lstrip("-_.").rstrip("-")
