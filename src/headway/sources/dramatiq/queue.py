"""Turns the sample of a Dramatiq queue's keys into a reading."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec import structs

from headway.model.figures import EMPTY, Figure, Quality, combine
from headway.model.losses import Drop
from headway.model.readings import Job, QueueReading
from headway.sources.dramatiq.keys import Counts, Keys
from headway.sources.dramatiq.messages import Message
from headway.sources.redis.vanished import Vanished
from headway.sources.sampling import Latest, aged, ahead, estimate, front_of, listed
from headway.sources.tasks import pending_tasks, waiting_since

DEAD_AFTER_S = 60.0
"""How long a worker may be silent before Dramatiq itself gives its messages to others."""
BLIND_SPOT = (
    "Redis does not show a message that middleware skips, one that is flushed, or one that runs "
    "twice."
)

State = Literal["pending", "retrying", "scheduled"]


class Entry(NamedTuple):
    """When a message became eligible."""

    at: float
    exact: bool


class DramatiqQueue:
    def __init__(self, name: str, keys: Keys) -> None:
        self._name, self.keys = name, keys
        self._before = Counts()
        self._read_at = 0.0
        self._entries: dict[bytes, Entry] = {}
        self._entered_after = 0.0
        """No message that has yet to be seen in the list entered it before this instant."""
        self._taken_at: dict[bytes, float] = {}
        self._attempts: dict[str, int] = {}
        self._active: set[str] = set()
        self._started, self._acked = Latest(), Latest()
        self._vanished = Vanished()

    def read(
        self, beats: Mapping[str, float], now: float, continues: bool, evicts: bool
    ) -> QueueReading:
        """`continues` says that the previous read worked, so that changes can be counted."""
        keys, counts = self.keys, self.keys.counts
        retries = self._note_entries(now)
        self._note_taken(beats, now)
        flow = self._flow(retries, now, continues and bool(self._read_at))
        self._before, self._read_at = counts, now
        waiting, running = list(self._waiting()), list(self._running(beats, now))
        delayed = self._delayed(now)
        dead = [
            _job(m, "dead", at / 1000) for key, at in keys.dead if (m := keys.messages.get(key))
        ]
        tried = [_job(m, "pending", entry.at) for m, entry in waiting if m.retries]
        tried += [_job(m, "pending", m.eta) for m in delayed["pending"] if m.retries]
        tried += [_job(m, "retrying", _since(m, "retrying")) for m in delayed["retrying"]]
        figures = self._delayed_figures(delayed, now)
        exact = all(entry.exact for _, entry in waiting[:1])
        oldest_is: Quality = "at_least" if self._is_front_unread() else "exact"
        since = (entry.at for _, entry in waiting)
        in_list = aged(counts.listed, since, now, oldest_is=oldest_is if exact else "estimate")
        taken = aged(counts.taken, (job.since for job in running), now, "estimate", "estimate")
        pending = combine(in_list, figures["pending"]) if figures["pending"].count else in_list
        due = [(m, entry.at) for m, entry in waiting] + [(m, m.eta) for m in delayed["pending"]]
        oldest: object = next(iter(keys.listed), None)
        if (figures["pending"].oldest_s or 0) > (in_list.oldest_s or 0):
            oldest = min((message.eta, message.id) for message in delayed["pending"])
        gone = len(self._vanished.among(keys.missing))
        return structs.replace(
            flow,
            pending=pending,
            drops=(Drop("evicted" if evicts else "deleted", gone),) if gone else (),
            notes=(BLIND_SPOT,),
            pending_tasks=pending_tasks(message.actor for message, _ in due),
            waiting_since=waiting_since((message.actor, at) for message, at in due),
            front=front_of(pending, oldest),
            running=taken if counts.taken else EMPTY,
            retrying=figures["retrying"],
            scheduled=figures["scheduled"],
            dead=aged(counts.dead, [keys.first_died_at], now),
            overdue=EMPTY,  # The workers promote what is due: there is no scheduler to blame.
            jobs=listed([*running, *tried, *dead]),
            started_at=self._started.at,
            succeeded_at=self._acked.at,
            malformed=sum(message.malformed for message in keys.messages.values()),
            ahead_s=ahead((message.created_at for message in keys.messages.values()), now),
        )

    def _note_entries(self, now: float) -> int:
        """Date each message that is new in the list. Returns how many of them are retries.

        Without the SDK's stamp there is only the time of creation, which survives a delay. But a
        message entered the list after those ahead of it, and after a read that did not find it.
        """
        keys, known, self._entries = self.keys, self._entries, {}
        retries, in_turn = 0, True
        for key in [*keys.taken, *keys.listed]:
            in_turn &= key not in keys.unread or key in keys.taken
            if key in known and key in keys.messages:
                self._entries[key] = known[key]
            elif message := keys.messages.get(key):
                # One that was read out of turn says nothing of those ahead of it.
                self._entries[key] = self._entry(message, now, in_turn)
                retries += bool(message.retries) and key not in keys.taken
        if in_turn and len(keys.listed) >= keys.counts.listed:
            self._entered_after = now
        return retries

    def _entry(self, message: Message, now: float, in_turn: bool) -> Entry:
        if message.ready_at:
            return Entry(min(message.ready_at, now), exact=True)
        made_at = min(message.failed_at or message.created_at or now, now)
        if in_turn and not message.malformed:
            self._entered_after = max(self._entered_after, made_at)
        return Entry(max(made_at, self._entered_after), exact=False)

    def _note_taken(self, beats: Mapping[str, float], now: float) -> None:
        # Taking a message is a heartbeat too, so it was taken no later than the last one.
        self._taken_at = {
            key: self._taken_at.get(key) or min(now, max(beats.get(worker, now), self._read_at))
            for key, worker in self.keys.taken.items()
        }
        self._started.note(self._taken_at.values(), now)

    def _flow(self, retries: int, now: float, continues: bool) -> QueueReading:
        """What has moved. Messages pass unseen through a list that has no backlog."""
        keys, before, counts = self.keys, self._before, self.keys.counts
        attempts, self._attempts = self._attempts, {m.id: m.retries for m in keys.messages.values()}
        active, self._active = self._active, {keys.messages[key].id for key in self._entries}
        reading = QueueReading(self._name, acks_only=True)
        if not continues:
            return reading
        # A failed job is acknowledged too, and is told apart only by turning up as a retry.
        sees_retries = not keys.is_sampled and keys.unread.isdisjoint(keys.delayed)
        sees_all = sees_retries and len(keys.listed) + len(keys.taken) >= sum(counts[:2])
        if sees_all and not keys.unread and active - self._attempts.keys():
            self._acked.note([now], now)
        if keys.stayed is None:
            self._started.note([now if before.listed and self._front_has_left(active) else 0], now)
            return reading
        starts = max(0, before.listed - keys.stayed)
        failed = sum(n > attempts.get(job_id, 0) for job_id, n in self._attempts.items())
        ended = starts + before.taken - counts.taken
        acks = max(0, ended - max(failed, counts.dead - before.dead)) if sees_retries else None
        self._started.note([now if starts else None], now)
        self._acked.note([now if acks else None], now)
        arrivals = max(0, counts.listed - keys.stayed - retries)
        return structs.replace(reading, arrivals=arrivals, starts=starts, completions=acks)

    def _front_has_left(self, active: set[str]) -> bool:
        if self._is_front_unread():
            return False
        front = self.keys.messages.get(self.keys.listed[0]) if self.keys.listed else None
        return front is None or front.id not in active

    def _is_front_unread(self) -> bool:
        return not self.keys.unread.isdisjoint(self.keys.listed[:1])

    def _waiting(self) -> Iterator[tuple[Message, Entry]]:
        keys = self.keys
        return ((keys.messages[k], self._entries[k]) for k in keys.listed if k in self._entries)

    def _running(self, beats: Mapping[str, float], now: float) -> Iterator[Job]:
        """What workers have taken. Redis does not say which of these are only prefetched."""
        for key, worker in self.keys.taken.items():
            if message := self.keys.messages.get(key):
                orphaned = now - beats.get(worker, now) > DEAD_AFTER_S
                yield structs.replace(
                    _job(message, "running", self._taken_at[key]),
                    attempts=message.retries + 1,
                    held_at=self._taken_at[key],
                    orphaned=orphaned,
                    at_least=True,
                    eligible_at=None if orphaned else self._entries[key].at,
                )

    def _delayed(self, now: float) -> dict[State, list[Message]]:
        states: dict[State, list[Message]] = {"pending": [], "retrying": [], "scheduled": []}
        for message in filter(None, map(self.keys.messages.get, self.keys.delayed)):
            due = message.eta is not None and message.eta <= now
            later: State = "retrying" if message.retries else "scheduled"
            states["pending" if due else later].append(message)
        return states

    def _delayed_figures(
        self, states: dict[State, list[Message]], now: float
    ) -> dict[State, Figure]:
        """The hash of delayed messages has no order, so a large one is split like its sample."""
        keys = self.keys
        unread = max(0, keys.counts.delayed - len(keys.delayed)) * keys.is_sampled
        unread += len(keys.unread.intersection(keys.delayed))
        sample: list[State] = [state for state, messages in states.items() for _ in messages]
        rest = estimate(unread, sample * 2 or ["scheduled"])
        count_is: Quality = "estimate" if unread else "exact"
        figures = {}
        for state, messages in states.items():
            guessed = state == "retrying" and not all(message.first_at for message in messages)
            oldest_is: Quality = "estimate" if guessed else "at_least" if unread else "exact"
            since = (_since(message, state) for message in messages)
            figures[state] = aged(len(messages) + rest[state], since, now, count_is, oldest_is)
        return figures


def _since(message: Message, state: State) -> float | None:
    if state == "pending":
        return message.eta
    return (message.first_at if state == "retrying" else None) or message.created_at


def _job(
    message: Message, state: Literal["pending", "running", "retrying", "dead"], since: float | None
) -> Job:
    # The copy among the dead is the one from before its last attempt.
    died = state == "dead"
    return Job(
        message.id,
        state,
        since,
        attempts=message.retries + died,
        task=message.actor,
        error=message.error,
        failed_at=since if died else message.failed_at,
    )
