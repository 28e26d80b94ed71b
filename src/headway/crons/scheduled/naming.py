"""The name of the cron for a scheduler's entry. Pure."""

import hashlib
import re
import unicodedata

LONGEST = 100


def candidates(scheduler: str, key: str) -> list[str]:
    """The entry's own name if it is free, and then ones that tell it from its namesakes."""
    digest = hashlib.sha256(f"{scheduler}/{key}".encode()).hexdigest()[:8]
    plain = unicodedata.normalize("NFKD", key)
    plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
    own = re.sub(r"[^A-Za-z0-9_.-]+", "-", plain).lstrip("-_.").rstrip("-")
    names = [own, f"{scheduler}.{own}"] if own else []
    last = f"{(own or scheduler)[: LONGEST - 9]}-{digest}"
    return [*(name for name in names if len(name) <= LONGEST), last]
