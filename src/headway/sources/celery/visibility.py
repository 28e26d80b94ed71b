"""Tells which held tasks will be delivered again. Redis does not record the visibility timeout.

Past that timeout, workers put a held message back and take it anew under the same tag. A restart
does that too, but to messages of any age and at no fixed interval.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from headway.model.durations import say_duration
from headway.model.losses import Hazard
from headway.sources.celery.messages import Message

DEFAULT_S = 3600.0
CHECKS_S = 110.0
"""Workers look for messages past the timeout every 100 seconds."""


@dataclass
class _Rhythm:
    """Messages that were all taken anew after about the same time."""

    since: float
    shortest_s: float
    longest_s: float
    has_first: bool
    """One was on its first delivery, so its time cannot be the interval between two restarts."""
    until: float = 0.0

    @property
    def slack_s(self) -> float:
        return min(CHECKS_S, self.longest_s / 3)

    @property
    def is_even(self) -> bool:
        return self.longest_s - self.shortest_s <= self.slack_s

    @property
    def is_proof(self) -> bool:
        # Nobody restarts workers as often as they check, so that rhythm needs no first delivery.
        rounds = 1 if self.has_first else 2 if self.longest_s <= 2 * CHECKS_S else None
        return bool(rounds and self.is_even and self.until - self.since >= rounds * self.shortest_s)


class Visibility:
    def __init__(self, stated_s: float | None) -> None:
        self._stated_s = stated_s
        self._taken: dict[str, tuple[float, bool]] = {}
        """By tag: when it was taken, and whether that was its first delivery."""
        self._rhythm: _Rhythm | None = None
        self._measured_s: float | None = None
        self._is_raised = False

    def take(self, held: Collection[tuple[Message, float]], now: float) -> None:
        """From each message that workers hold, and when it was taken."""
        before, self._taken, again = self._taken, {}, []
        for message, at in held:
            earlier, is_first = before.get(message.tag, (at, not message.returned))
            if at > earlier:
                again.append((at - earlier, is_first, at))
            self._taken[message.tag] = at, is_first and at <= earlier
        if again:
            self._follow(again)
        longest_s = now - min((at for _, at in held), default=now)
        self._is_raised |= longest_s > DEFAULT_S + 2 * CHECKS_S
        if self._measured_s and longest_s > self._measured_s + 2 * CHECKS_S:
            self._measured_s = self._rhythm = None

    def hazards(self, held: Iterable[tuple[Message, float]], now: float) -> tuple[Hazard, ...]:
        """Only countdowns: a message that is merely old may be that of a worker that was killed."""
        timeout_s, (message, held_s) = self._stated_s or self._measured_s, _furthest(held, now)
        if not (message and timeout_s and held_s > timeout_s):
            return ()
        return (Hazard("visibility", timeout_s, held_s, task=message.task, job_id=message.id),)

    def notes(self, held: Iterable[tuple[Message, float]], now: float) -> tuple[str, ...]:
        if self._stated_s or self._measured_s or self._is_raised:
            return ()
        if (held_s := _furthest(held, now)[1]) <= DEFAULT_S:
            return ()
        return (
            f"A worker will hold a task for {say_duration(held_s)}. If the application's "
            "visibility_timeout is the default of an hour, that task will run more than once. "
            "Set `visibility_timeout` on the source to have this checked.",
        )

    def _follow(self, again: list[tuple[float, bool, float]]) -> None:
        gaps, firsts, instants = zip(*again, strict=True)
        rhythm = _Rhythm(min(instants), min(gaps), max(gaps), any(firsts), max(instants))
        if last := self._rhythm:
            gaps += (last.shortest_s, last.longest_s)
            has_first = last.has_first or rhythm.has_first
            joined = _Rhythm(last.since, min(gaps), max(gaps), has_first, rhythm.until)
            rhythm = joined if joined.is_even else rhythm
        self._rhythm = rhythm
        if rhythm.is_proof:
            self._measured_s = rhythm.shortest_s


def _furthest(held: Iterable[tuple[Message, float]], now: float) -> tuple[Message | None, float]:
    waits = ((message, message.eta - at) for message, at in held if message.eta > now)
    return max(waits, key=lambda pair: pair[1], default=(None, 0.0))
