"""The name of the cron for a scheduler's entry. Pure."""

import hashlib
import re
import unicodedata

LONGEST = 100


def candidates(scheduler: str, key: str, name: str = "", task: str = "") -> list[str]:
    """The entry's own name if it is free, and then ones that tell it from its namesakes."""
    digest = hashlib.sha256(f"{scheduler}/{key}".encode()).hexdigest()[:8]
    # Of a key in another script, a name keeps nothing to know the entry by.
    own = _plain(key) if _is_mostly_latin(key) else _plain(task)
    names = [_plain(name), own, own and f"{scheduler}.{own}"]
    last = f"{(own or scheduler)[: LONGEST - 9]}-{digest}"
    return [*(name for name in names if 0 < len(name) <= LONGEST), last]


def _plain(text: str) -> str:
    dashed = re.sub(r"-*(?:[^A-Za-z0-9_.-]-*)+", "-", _unaccented(text))
    return dashed.lstrip("-_.").rstrip("-")


def _is_mostly_latin(text: str) -> bool:
    letters = [each for each in _unaccented(text) if each.isalpha()]
    return 2 * sum(each.isascii() for each in letters) >= len(letters)


def _unaccented(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text)
    return "".join(each for each in parts if not unicodedata.combining(each))
