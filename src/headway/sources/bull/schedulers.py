"""One queue's job schedulers, in BullMQ. No process runs them: a worker that takes one's job adds
the next, so there is always one job in hand.

repeat                  zset    the schedulers, by when the job in hand is due
repeat:<id>             hash    one's pattern or interval, zone and limits
repeat:<id>:<due>       hash    a job of it, like any other
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from headway.model.durations import say_duration
from headway.model.error_text import error_kind
from headway.model.scheduler_news import Event, Listing, RunNews
from headway.sources.bull.events import Outcome
from headway.sources.bull.jobs import instant, named, number
from headway.sources.redis.budget import BudgetedLink
from headway.sources.redis.link import Reply, Steps, scored, text

MAX_SCHEDULERS = 1000
MAX_FOLLOWED = 2000
REREAD_S = 60.0
_SEQUENCE = 4096
_DEFINITION = ("name", "pattern", "every", "tz", "endDate", "limit", "ic")
_JOB = ("timestamp", "processedOn", "finishedOn", "atm")


class _Slot(NamedTuple):
    scheduler: bytes
    due_ms: int

    @property
    def job(self) -> bytes:
        return b"repeat:%b:%d" % self


class _Definition(NamedTuple):
    due_ms: int
    read_at: float
    listing: Listing | None
    """None for the repeatable jobs of old releases, which keep no hash."""
    may_end: bool


class _Asked(NamedTuple):
    fields: Reply
    failed: Reply
    delayed: Reply
    lock: Reply


class JobSchedulers:
    def __init__(self, link: BudgetedLink, base: str, queue: str) -> None:
        self._link, self._base, self._queue = link, base.encode() + b":", queue
        self._definitions: dict[bytes, _Definition] = {}
        self._followed: dict[_Slot, tuple[Event, int]] = {}
        """The jobs that are due and not yet over, with the last thing that was told of each."""
        self._unlocked: set[_Slot] = set()
        self.entries: list[Listing] = []
        self.runs: list[RunNews] = []

    def fetch(self, now: float, outcomes: dict[str, Outcome]) -> Steps:
        """`outcomes` are from the queue's events, for the jobs that are removed as they end."""
        found = self._ask("ZRANGE", b"repeat", 0, MAX_SCHEDULERS - 1, "WITHSCORES")
        yield
        in_hand = {key: int(score) for key, score in scored(found.value or [])}
        before = [_Slot(key, each.due_ms) for key, each in self._definitions.items()]
        replies = {
            key: self._ask("HMGET", b"repeat:" + key, *_DEFINITION)
            for key, due_ms in in_hand.items()
            if not (known := self._definitions.get(key))
            or known.due_ms != due_ms
            or now - known.read_at > REREAD_S
        }
        slots = [*self._followed, *before, *map(_Slot._make, in_hand.items()), *_slots(outcomes)]
        due = {slot for slot in slots if slot.scheduler in in_hand and slot.due_ms <= 1000 * now}
        latest = sorted(due, key=lambda slot: slot.due_ms)[-MAX_FOLLOWED:]
        asked = {slot: self._ask_job(slot.job) for slot in latest}
        yield
        self._definitions = {
            key: self._define(key, due_ms, replies[key].value, now)
            if key in replies
            else self._definitions[key]
            for key, due_ms in in_hand.items()
        }
        self._conclude(asked, outcomes, now)

    def _ask(self, command: str, key: bytes, *words: bytes | str | int) -> Reply:
        return self._link.ask(command, self._base + key, *words, otherwise=None)

    def _ask_job(self, job: bytes) -> _Asked:
        places = (self._ask("ZSCORE", place, job) for place in (b"failed", b"delayed"))
        failed, delayed = places
        lock = self._ask("EXISTS", job + b":lock")
        return _Asked(self._ask("HMGET", job, *_JOB), failed, delayed, lock)

    def _define(
        self, key: bytes, due_ms: int, fields: list[bytes | None] | None, now: float
    ) -> _Definition:
        name, pattern, every, zone, end, limit, count = fields or [None] * len(_DEFINITION)
        if not (pattern or every):
            return _Definition(due_ms, now, None, False)
        every_s = number(every) / 1000 if every else None
        words = f"Every {say_duration(every_s)}" if every_s else text(pattern or b"")
        words += f" ({text(zone)})" if zone and not every_s else ""
        task = named(name) or ""
        # A repeatable job's key is a digest of its options.
        own = task if re.fullmatch(rb"[0-9a-f]{32}", key) else text(key)
        texts = (_short(each) for each in (f"{self._queue}/{text(key)}", own, task, words))
        key_text, own, task, words = texts
        listing = Listing(key_text, own, task, words, due_ms / 1000, every_s)
        return _Definition(
            due_ms, now, listing, bool(end or (limit and number(count) >= number(limit)))
        )

    def _conclude(
        self, asked: dict[_Slot, _Asked], outcomes: dict[str, Outcome], now: float
    ) -> None:
        followed, self._followed, self.runs = self._followed, {}, []
        unlocked, self._unlocked = self._unlocked, set()
        due_at: dict[bytes, float | None] = {}
        for slot, replies in asked.items():
            definition = self._definitions[slot.scheduler]
            if not definition.listing:
                continue
            news = self._news(slot, definition.listing, replies, outcomes.get(text(slot.job)), now)
            if news and news.event == "interrupted":
                # Between two of our questions, a job may have been taken or have ended.
                self._unlocked.add(slot)
                news = news if slot in unlocked else self._step(slot, news.entry, "sent", now)
            if slot.due_ms == definition.due_ms:
                # The next is due only once this one is taken. If this one is gone, none ever is.
                is_waiting = news is not None and news.event == "sent"
                taken_at = news and (news.started_at or news.at)
                is_over = is_waiting or definition.may_end
                due_at[slot.scheduler] = None if is_over else taken_at or slot.due_ms / 1000
            if news:
                self._tell(slot, news, followed)
        self.entries = [
            replace(each.listing, due_at=due_at[key]) if key in due_at else each.listing
            for key, each in self._definitions.items()
            if each.listing
        ]

    def _tell(self, slot: _Slot, news: RunNews, followed: dict[_Slot, tuple[Event, int]]) -> None:
        if slot not in followed:
            self.runs.append(self._step(slot, news.entry, "sent", slot.due_ms / 1000))
        if (last := followed.get(slot)) and news.event in ("succeeded", "failed"):
            # A job that is removed as it ends takes its count of attempts with it.
            news = replace(news, attempt=max(news.attempt, last[1] + (last[0] == "retrying")))
        is_new = last != (news.event, news.attempt)
        if news.event == "started" or (is_new and news.event != "sent"):
            self.runs.append(news)
        if news.event not in ("succeeded", "failed"):
            self._followed[slot] = news.event, news.attempt

    def _news(
        self, slot: _Slot, listing: Listing, replies: _Asked, outcome: Outcome | None, now: float
    ) -> RunNews | None:
        added, started, finished, tries = replies.fields.value or [None] * len(_JOB)
        started_at, finished_at, attempts = instant(started), instant(finished), number(tries)
        event: Event
        if outcome or finished_at:
            has_failed = outcome.has_failed if outcome else replies.failed.value is not None
            event, at = "failed" if has_failed else "succeeded", finished_at or 0.0
            if outcome:
                at, started_at = at or outcome.at, started_at or outcome.started_at
            reason = error_kind(outcome.error) if outcome and outcome.error else None
            told = self._step(slot, listing.key, event, at, started_at, max(1, attempts))
            return replace(told, reason=reason)
        if not added:
            return None
        if replies.lock.value:
            return self._step(slot, listing.key, "started", now, started_at or now, attempts + 1)
        if attempts:
            ready_at = float(replies.delayed.value or 0) // _SEQUENCE / 1000
            told = self._step(slot, listing.key, "retrying", now, started_at, attempts)
            return replace(told, delay_s=max(0.0, ready_at - now))
        event = "interrupted" if started_at else "sent"
        return self._step(slot, listing.key, event, now, started_at)

    def _step(
        self,
        slot: _Slot,
        key: str,
        event: Event,
        at: float,
        started_at: float | None = None,
        attempt: int = 1,
    ) -> RunNews:
        run_id = hashlib.sha256(self._base + slot.job).hexdigest()[:24]
        job_id, due_at = _short(text(slot.job)), slot.due_ms / 1000
        return RunNews(
            "",
            key,
            run_id,
            event,
            at,
            due_at,
            started_at,
            attempt=attempt,
            job_id=job_id,
            queue=self._queue,
        )


def _slots(job_ids: Iterable[str]) -> Iterator[_Slot]:
    for job_id in job_ids:
        if found := re.fullmatch(r"repeat:(.+):([0-9]{1,15})", job_id, re.DOTALL):
            yield _Slot(found[1].encode(), int(found[2]))


def _short(words: str) -> str:
    return words.replace("\0", "")[:255]
