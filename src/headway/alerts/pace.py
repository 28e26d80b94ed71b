"""How often a channel may be written to: its cap, and the waits of a group that grows. Pure."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from msgspec import Meta

from headway.model.alerts import Message, Thread
from headway.model.durations import Duration
from headway.model.settings import Settings

CROWD = 3
"""So many alike are no coincidence."""
TOGETHER_S = 600.0
"""Faults that begin further apart need more than a likeness to be taken for one."""
LONGEST_UNTOLD_S = 3600.0


class Rate(Settings, frozen=True, kw_only=True):
    messages: Annotated[int, Meta(ge=1, le=1000)] = 10
    per: Duration | None = None


class Pace(NamedTuple):
    poll: float = 5.0

    @property
    def gather(self) -> float:
        """Over a minute by default, since the crons of a dead host go missing minute by minute."""
        return max(min(15 * self.poll, 75.0), 2 * self.poll)

    def span_of(self, rate: Rate) -> float:
        return rate.per or min(60 * self.poll, 300.0)

    def is_update_due(self, thread: Thread, now: float) -> bool:
        """A storm is told once it has stopped growing, and ever more rarely if it goes on."""
        if thread.last.is_summary:
            return now - thread.last.at >= self.gather
        updates = min(thread.updates, 3)
        longest = min(TOGETHER_S * 3**updates, LONGEST_UNTOLD_S)
        is_calm = now - thread.grew_at >= self.gather * 5**updates
        return is_calm or now - thread.untold_since >= longest


class Room:
    """What is left of a channel's rate. Reminders never take the room of news."""

    def __init__(self, rate: Rate, span: float, sent: Iterable[Message], now: float) -> None:
        counted = [
            each
            for each in sent
            if 0 <= now - each.at < span and each.event != "resolved" and not each.is_summary
        ]
        self._for_reminders = rate.messages - len(counted)
        self._for_news = rate.messages - sum(not each.reminder for each in counted)

    def take(self, *, reminder: bool = False) -> bool:
        if (self._for_reminders if reminder else self._for_news) <= 0:
            return False
        self._for_reminders -= 1
        self._for_news -= not reminder
        return True
