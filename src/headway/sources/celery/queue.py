"""Turns what a Celery queue's lists and workers hold into a reading."""

from collections import Counter
from typing import Literal, NamedTuple

from msgspec import structs

from headway.model.figures import EMPTY, UNKNOWN, Figure, Quality
from headway.model.losses import Drop
from headway.model.readings import Job, QueueReading
from headway.sources.celery.dead import DeadList
from headway.sources.celery.expiries import Expiries
from headway.sources.celery.lists import MessageList
from headway.sources.celery.messages import Message, State
from headway.sources.celery.settings import CANARY, CelerySettings
from headway.sources.celery.unacked import Held, Unacked
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Reply
from headway.sources.sampling import CLOCK_SLACK_S, Latest, aged, ahead, fingerprint, listed
from headway.sources.tasks import pending_tasks, waiting_since

MAX_HELD = 200
FLUSHED = "the Redis database was flushed"
BLIND_SPOT = (
    "Celery leaves no trace of a task that is purged. Tasks that a worker discards or runs twice "
    "are seen only where that worker has the SDK."
)


class Sighting(NamedTuple):
    message: Message
    published: float
    """When it was published, if `exact`; otherwise a time by which it had been."""
    exact: bool
    held_at: float | None

    def since(self, state: State) -> float:
        if state == "retrying":
            return min(self.message.first_at or self.published, self.published)
        return max(self.published, self.message.eta) if state == "pending" else self.published

    def job(self, state: Literal["pending", "retrying"]) -> Job:
        message = self.message
        return Job(
            message.id,
            state,
            since=self.since(state),
            at_least=not self.exact,
            attempts=message.retries,
            task=message.task,
            failed_at=self.published if message.retries else None,
            held_at=self.held_at,
        )

    def running_job(self) -> Job:
        message, since = self.message, max(self.held_at or 0.0, self.message.eta)
        return Job(message.id, "running", since, attempts=message.retries + 1, task=message.task)


class CeleryQueue:
    def __init__(self, link: BudgetedLink, settings: CelerySettings, name: str) -> None:
        self._name, self._acks_late = name, settings.acks_late
        self._keys, keys = settings.possible_keys(name), settings.list_keys(name)
        self.lists = [MessageList(link, key) for key in keys]
        self._other_keys = [key for key in self._keys if key not in keys]
        """Of the priorities that are not in the settings. One command a poll looks for all."""
        self._others = Reply(0)
        self._expiries = Expiries()
        self._link, self._canary_key = link, settings.prefix + CANARY + name
        self._canary = Reply(0)
        self._dead = DeadList(link, settings.prefix, name)
        self._started = Latest()
        self._seen: dict[str, Sighting] = {}
        self._unread_heads: dict[str, Sighting] = {}
        """Kept until their lists get a turn again."""
        self._held: list[Held] = []

    def ask_sizes(self) -> None:
        self._dead.ask_size()
        for each in self.lists:
            each.ask_size()
        if self._other_keys:
            self._others = self._link.ask("EXISTS", *self._other_keys, otherwise=0)

    def ask_samples(self, size: int) -> None:
        if self._other_keys and self._others.value:
            self._add_other_lists()
        self._dead.ask_sample()
        self._canary = Reply(0)
        if self.lists[0].holds_messages:
            self._canary = self._link.ask("LLEN", self._canary_key, otherwise=0)
        for each in self.lists:
            if each.holds_messages:
                each.ask_sample(size)

    def _add_other_lists(self) -> None:
        others = [MessageList(self._link, key) for key in self._other_keys]
        for each in others:
            each.ask_size()
        self._link.send()
        self.lists = sorted([*self.lists, *others], key=lambda each: self._keys.index(each.key))
        self._other_keys = []

    def read(self, unacked: Unacked, now: float, continues: bool, is_flushed: bool) -> QueueReading:
        """`continues` says that the previous read worked, so that changes can be counted.

        `is_flushed` says that the database has been emptied since then.
        """
        heads_before = {each: each.head for each in self.lists if each.head}
        # A canary's list holds one entry until a worker replies.
        canary_waits = self._canary.value == 1 and self._name not in unacked.canaries
        for each in self.lists:
            each.take(now, canary_waits and each is self.lists[0])
        held_before, self._held = self._held, unacked.by_queue.get(self._name, [])
        before = self._unread_heads | self._seen
        self._seen = self._sightings(before, now)
        heads = [head for each, head in heads_before.items() if not each.is_unread]
        tags = (head.tag for each, head in heads_before.items() if each.is_unread)
        self._unread_heads = {tag: before[tag] for tag in tags if tag in before}
        flushed = self._gone() if continues and is_flushed else 0
        if continues and not flushed and not self._some_came_back(before):
            self._note_departures(heads, [h for h in held_before if unacked.would_show(h)], now)
        # A frozen pool's main process still takes future tasks: that is a worker, but no progress.
        first = self._started.at is None
        self._started.note((h.at for h in self._held if first or h.message.eta <= h.at), now)
        arrivals, departures = self._flow(now) if continues else (None, None)
        starts = None
        if departures is not None and not unacked.unread:
            starts = max(0, departures + len(held_before) - len(self._held))
        drops = self._expiries.take(self.lists, self._held, unacked.would_show, now)
        return structs.replace(
            self._reading(unacked, now, arrivals, starts),
            drops=(Drop("deleted", flushed, detail=FLUSHED),) if flushed else drops,
            hazards=unacked.visibility.hazards(self._held, now),
            notes=(*unacked.visibility.notes(self._held, now), BLIND_SPOT),
        )

    def _gone(self) -> int:
        """The fewest messages that can have left the lists whose backlog has not lasted."""
        return sum(max(0, each.was - each.length) for each in self.lists if each.pushed is None)

    def _sightings(self, before: dict[str, Sighting], now: float) -> dict[str, Sighting]:
        found: dict[str, Sighting] = {}
        places: list[tuple[Message, float, float | None]] = [
            (message, by, None)
            for each in self.lists
            if each.length
            for message, by in each.messages()
        ]
        places += [(message, min(at, now), min(at, now)) for message, at in self._held]
        for message, by, held_at in places:
            if earlier := before.get(message.tag):
                by = min(by, earlier.published)
            # A stamp later than our own sighting comes from a clock that is ahead.
            stamp = message.enqueued_at
            exact = stamp is not None and stamp <= by + CLOCK_SLACK_S
            key = f"{message.tag}-{len(found)}" if message.tag in found else message.tag
            found[key] = Sighting(message, min(stamp or by, by), exact, held_at)
        return found

    def _some_came_back(self, before: dict[str, Sighting]) -> bool:
        """A worker that shuts down puts what it holds back at the front of the lists."""
        return any(
            head.returned and (head.tag not in before or before[head.tag].held_at is not None)
            for head in (each.front[0] for each in self.lists if each.front)
        )

    def _note_departures(self, heads: list[Message], held: list[Held], now: float) -> None:
        listed_now = {tag for tag, sighting in self._seen.items() if sighting.held_at is None}
        left = [message for message in heads if message.tag not in listed_now]
        left += [message for message, _ in held if message.tag not in self._seen]
        if any(message.eta <= now for message in left):
            self._started.note([now], now)

    def _flow(self, now: float) -> tuple[int, int] | tuple[None, None]:
        """Arrivals and departures. Messages pass unseen through a list that has no backlog."""
        arrivals = departures = 0
        backlog = False
        for each in self.lists:
            pushed = each.pushed
            if pushed is not None:
                backlog = True
            elif not each.was and (backlog or not each.ever_used):
                # Workers leave a list alone while one of higher priority has a backlog.
                pushed = each.length
            else:
                return None, None
            if each.length:
                arrivals += each.arrivals(pushed, now)
                departures += each.was + pushed - each.length
        return (arrivals, departures) if backlog else (None, None)

    def _reading(
        self, unacked: Unacked, now: float, arrivals: int | None, starts: int | None
    ) -> QueueReading:
        states: dict[State, list[Sighting]] = {"pending": [], "retrying": [], "scheduled": []}
        due_held: list[Sighting] = []
        for sighting in self._seen.values():
            state = sighting.message.state(now)
            taken = state == "pending" and sighting.held_at is not None
            (due_held if taken else states[state]).append(sighting)
        due_held.sort(key=lambda sighting: sighting.since("pending"))
        unread = Counter({state: unacked.unread_states[self._name, state] for state in states})
        jobs, running = [], UNKNOWN
        dead, quarantined = self._dead.take(now)
        if self._acks_late:
            jobs, due_held = [sighting.running_job() for sighting in due_held], []
            count = len(jobs) + unread.pop("pending")
            running = aged(count, (job.since for job in jobs), now, "estimate", "estimate")
        states["pending"] += due_held[MAX_HELD:]
        jobs += [s.job("pending") for s in states["pending"] if s.message.retries]
        jobs += [s.job("retrying") for s in states["retrying"]]
        figures = self._figures(states, unread, unacked.unread > 0, now)
        waiting = [*due_held[:MAX_HELD], *states["pending"]]
        is_exact = figures["pending"].oldest_is == "exact" and all(s.exact for s in waiting)
        stamps = [sighting.message.enqueued_at for sighting in self._seen.values()]
        return QueueReading(
            self._name,
            pending=figures["pending"],
            running=running,
            retrying=figures["retrying"],
            scheduled=figures["scheduled"],
            dead=dead,
            keeps_only_quarantined=True,
            overdue=EMPTY,
            held=tuple(sighting.job("pending") for sighting in due_held[:MAX_HELD]),
            jobs=listed(jobs + quarantined),
            arrivals=arrivals,
            starts=starts,
            pending_tasks=pending_tasks(s.message.task for s in states["pending"]),
            waiting_since=waiting_since((s.message.task, s.since("pending")) for s in waiting),
            front=None if is_exact else self._front(due_held, now),
            started_at=self._started.at,
            malformed=sum(sighting.message.malformed for sighting in self._seen.values()),
            ahead_s=ahead([*stamps, *(held.at for held in self._held)], now),
        )

    def _front(self, due_held: list[Sighting], now: float) -> str | None:
        """Of messages that were first seen together, it is the one that will stay the longest."""
        firsts = sorted(due_held, key=lambda s: (s.held_at, s.message.tag))[:1]
        for each in reversed(self.lists):
            messages = [each.head] if each.is_unread and each.head else each.front
            tag = next((m.tag for m in messages if m.state(now) == "pending"), "")
            if sighting := self._seen.get(tag) or self._unread_heads.get(tag):
                firsts.append(sighting)
        oldest = min(firsts, key=lambda sighting: sighting.since("pending"), default=None)
        return fingerprint(oldest.message.tag) if oldest else None

    def _figures(
        self, states: dict[State, list[Sighting]], unread: Counter[State], partly: bool, now: float
    ) -> dict[State, Figure]:
        long = [each for each in self.lists if each.unread]
        for each in long:
            unread.update(each.unread_states(now))
        # A long list with no future task at either end is taken to be all pending, oldest first.
        plain = all(message.eta <= now for each in long for message in each.front + each.back)
        plain &= all(each.front for each in long)
        figures: dict[State, Figure] = {}
        for state, sightings in states.items():
            whole = not partly and (plain if state == "pending" else not long)
            stamped = all(
                s.exact and (state != "retrying" or s.message.first_at) for s in sightings
            )
            count_is: Quality = "exact" if whole else "estimate"
            oldest_is: Quality = "exact" if whole and stamped else "at_least"
            since = (sighting.since(state) for sighting in sightings)
            figures[state] = aged(len(sightings) + unread[state], since, now, count_is, oldest_is)
        return figures
