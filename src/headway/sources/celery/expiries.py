"""Counts the tasks that were seen waiting past their `expires`, as they leave the queue.

A worker discards such a task. One that expires and leaves between two polls is not seen.
"""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from headway.model.losses import Drop
from headway.sources.celery.lists import MessageList
from headway.sources.celery.messages import Message
from headway.sources.celery.unacked import Held
from headway.sources.sampling import CLOCK_SLACK_S


class Expiries:
    def __init__(self) -> None:
        self._fronts: dict[str, tuple[list[Message], float]] = {}
        """For each list that had an expired task in it: its front, and when that was read."""
        self._doomed: list[Held] = []
        """Held tasks that expire before they are due."""

    def take(
        self,
        lists: list[MessageList],
        held: list[Held],
        would_show: Callable[[Held], bool],
        now: float,
    ) -> tuple[Drop, ...]:
        gone = [
            message for each in lists if not each.is_unread for message in self._left(each, now)
        ]
        if self._doomed:
            tags = {message.tag for message, _ in held}
            tags.update(message.tag for each in lists for message in each.front)
            left = (h.message for h in self._doomed if h.message.tag not in tags and would_show(h))
            gone += [message for message in left if message.eta <= now]
        self._doomed = [each for each in held if _has_expired(each.message, each.message.eta)]
        counts, last = Counter(each.task for each in gone), {each.task: each.id for each in gone}
        return tuple(Drop("expired", count, task, last[task]) for task, count in counts.items())

    def _left(self, queue: MessageList, now: float) -> list[Message]:
        before, at = self._fronts.pop(queue.key, ([], now))
        if any(_has_expired(message, now - CLOCK_SLACK_S) for message in queue.front):
            self._fronts[queue.key] = queue.front, now
        if not before:
            return []
        # Those behind the first that is still there have only dropped out of the sample.
        tags = {message.tag for message in queue.front}
        left = takewhile(lambda message: message.tag not in tags, before)
        return [message for message in left if _has_expired(message, at - CLOCK_SLACK_S)]


def _has_expired(message: Message, at: float) -> bool:
    is_business = message.task != "headway.drill"
    return is_business and message.expires is not None and message.expires < at
