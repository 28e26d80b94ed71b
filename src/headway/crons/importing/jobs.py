"""What an import yields, whatever kind of file it reads."""

import math
import re
from dataclasses import dataclass, field

from headway.model.durations import LONGEST, write_duration


@dataclass
class Job:
    place: str
    """Where it stands, such as "line 4"."""
    name: str
    settings: dict[str, object]
    wrapped: str | None
    """What to use instead; None if it can stay."""
    remark: str = "needs no wrapping."
    """What to say of it where there is nothing to use instead."""


@dataclass
class Imported:
    kind: str
    """What the file was read as, such as "a user crontab"."""
    jobs: list[Job] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)
    """A place, and a note on it or the reason why it was left out."""
    left_alone: int = 0
    """How many jobs are sound, and cannot be wrapped without a change in their meaning."""
    whole: str = ""
    """All that is to be installed."""

    def note(self, place: str, message: str) -> None:
        self.messages.append((place, message))

    def leave_out(self, place: str, why: object) -> None:
        self.note(place, f"left out: {why}")


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def take(self, name: str) -> str:
        candidate = name
        while candidate in self._taken:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            candidate = f"{name}-{self._repeats[name]}"
        self._taken.add(candidate)
        return candidate


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:60].strip("-_")


def wrapped_name(command: str) -> str | None:
    """The cron's name, if the command calls `headway run` already."""
    options = r"(?:--(?:per-host|failure-file|[\w-]+[ =]\S+) +)*"
    found = re.search(rf"\bheadway'? +run +{options}([A-Za-z0-9][\w.-]{{0,99}})", command, re.ASCII)
    return found[1] if found else None


def as_setting(seconds: float) -> str:
    """Rounded up to a whole second."""
    return write_duration(math.ceil(min(seconds, LONGEST)))
