"""A thread for each source and each bare URL, so that one that hangs delays no other."""

import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct, structs

from headway import sources
from headway.config.write import changed_settings, toml_value
from headway.model.canary import CanaryRows
from headway.model.databases import scheme_of
from headway.model.durations import say_duration
from headway.model.readings import Reading
from headway.model.redaction import redact
from headway.plumbing.loop import Loop
from headway.sources.base import SourceSettings, Unreadable, Unsure
from headway.sources.load import Pace, metered
from headway.sources.registry import kinds_at

log = logging.getLogger("headway")

MAX_QUEUES = 10_000
RECHECK_POLLS = (12, 192)
"""A bare URL that has given sources is searched for other kinds ever more rarely, between these."""


class Poll(Struct, frozen=True):
    poller: "Poller"
    at: float
    result: Reading | dict[str, SourceSettings] | Unreadable
    interval_s: float = 0.0
    """As in a Reading, and for a poll that failed too."""


def timeout_for(poll: float) -> float:
    """How long to wait for a server's answer."""
    return min(max(2 * poll, 2.0), 10.0)


class Poller(ABC):
    kind: str

    def __init__(self, name: str, poll: float, deliver: Callable[[Poll], None]) -> None:
        self.name, self.poll = name, poll
        self.timeout = timeout_for(poll)
        self._deliver = deliver
        self._pace = Pace(poll)
        self._loop = Loop(f"{name} poll", self._step, at_end=self._close)
        self._began: float | None = None
        self._bug: str | None = None

    @abstractmethod
    def fetch(self, now: float) -> Reading | dict[str, SourceSettings] | None:
        """One read; None if there is nothing to tell."""

    @property
    def cost_advice(self) -> str:
        return ""

    def hung(self) -> Unreadable | None:
        """Some clients wait for ever on a frozen server, whatever timeout they are given."""
        began = self._began
        if began is None or time.monotonic() - began < 1.5 * self.timeout:
            return None
        return Unreadable(f"the server has not answered for {time.monotonic() - began:.0f} s")

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def _close(self) -> None:  # noqa: B027
        """Called once it has stopped."""

    def _step(self) -> float:
        self._began, now = time.monotonic(), time.time()
        with metered() as meter:
            result = self._try(now)
        interval = self._pace.interval_after(meter)
        # What a read that hung brings back is stale by now.
        if result is not None and (isinstance(result, Unreadable) or not self.hung()):
            poll = Poll(self, now, result)
            self._deliver(self._put_off(poll, interval) if interval > self.poll else poll)
        spent, self._began = time.monotonic() - self._began, None
        return max(interval - spent, self.poll / 4)

    def _put_off(self, poll: Poll, interval: float) -> Poll:
        result = poll.result
        if isinstance(result, Reading):
            note = (
                "To keep under 5% of one of the server's cores, Headway reads this source about "
                f"every {say_duration(interval)}."
            )
            notes = dict.fromkeys(filter(None, (*result.notes, note, self.cost_advice)))
            result = structs.replace(result, notes=tuple(notes), interval_s=interval)
        elif isinstance(result, Unreadable):
            # With no figure, so that the same fault keeps the same words.
            note = "Headway tries less often, to keep under 5% of one of the server's cores"
            result = Unreadable(f"{result} ({note})", result.hop)
        return Poll(self, poll.at, result, interval)

    def _try(self, now: float) -> Reading | dict[str, SourceSettings] | Unreadable | None:
        try:
            return self.fetch(now)
        except Unreadable as error:
            return error
        except Exception as error:
            message = redact(f"{type(error).__name__}: {error}")
            if message != self._bug:
                log.exception("reading %s failed", self.name)
            self._bug = message
            return Unreadable(f"Headway could not make sense of it ({message})")


class SourcePoller(Poller):
    def __init__(
        self, name: str, settings: SourceSettings, poll: float, deliver: Callable[[Poll], None]
    ) -> None:
        super().__init__(name, poll, deliver)
        self.kind = settings.kind
        self.named: Collection[str] = ()
        self._source = sources.open_source(settings, self.timeout)

    @property
    def cost_advice(self) -> str:
        return self._source.cost_advice

    def leave_out(self, rows: CanaryRows) -> None:
        self._source.canary_rows = rows

    def fetch(self, now: float) -> Reading:
        reading = self._source.read(now, self.named)
        if len(reading.queues) > MAX_QUEUES:
            raise Unreadable(f"it has more than {MAX_QUEUES:,} queues, which is the limit")
        return reading

    def _close(self) -> None:
        self._source.close()


class UrlPoller(Poller):
    """Looks for sources at a bare URL, which may be down or empty at first."""

    kind = "url"

    def __init__(self, url: str, suffix: str, poll: float, deliver: Callable[[Poll], None]) -> None:
        super().__init__(scheme_of(url) + suffix, poll, deliver)
        self.url = url
        self.suffix = suffix
        self.found: set[str] = set()
        """The kinds of source that it has given."""
        self.hurry = False
        self._skipped, self._skip = 0, RECHECK_POLLS[0]

    def fetch(self, now: float) -> dict[str, SourceSettings] | None:
        self._skipped += 1
        if self.found and not self.hurry:
            if self._skipped < self._skip:
                return None
            self._skip = min(2 * self._skip, RECHECK_POLLS[1])
        self._skipped = 0
        return discover(self.url, self.timeout)


def discover(url: str, timeout: float) -> dict[str, SourceSettings]:
    """The sources at a bare URL. Raises Unreadable if there are none, as it may be mistyped."""
    nothing = f"no queues were found at {redact(url)}"
    try:
        if found := sources.discover(url, timeout, explain=True):
            return found
    except Unsure as unsure:
        raise Unreadable(f"{nothing}: {unsure}{_how_to_watch(unsure.guess)}") from None
    hint = "A large Redis is searched only in part: if it has a key prefix, set `kind` and `prefix`"
    is_redis = "rq" in kinds_at(url)
    raise Unreadable(f"{nothing}; is it the right database?" + f" {hint}" * is_redis)


def _how_to_watch(guess: SourceSettings | None) -> str:
    if not guess:
        return ""
    settings = toml_value(changed_settings(guess) | {"url": redact(guess.url)})
    # Anywhere else, the line would belong to the table above it.
    line = f"sources.app = {settings}"
    return f". To watch it, check this line and put it at the top of the config: `{line}`"


def suffixes(urls: Sequence[str]) -> dict[str, str]:
    """What the names of each URL's sources end in: "-2" at the second of one scheme."""
    seen = Counter[str]()
    found = {}
    for url in urls:
        # redis:// and rediss:// give the same names, so they count as one.
        seen[kind := sources.kinds_at(url)[0]] += 1
        found[url] = f"-{seen[kind]}" if seen[kind] > 1 else ""
    return found
