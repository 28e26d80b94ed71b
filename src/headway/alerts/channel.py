"""What every kind of channel has in common."""

import difflib
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple, get_args
from urllib.parse import unquote, urlsplit

from headway.alerts.pace import Rate
from headway.model.alerts import Message
from headway.model.causes import CAUSES
from headway.model.cron_status import CronCause
from headway.model.durations import Duration, say_duration
from headway.model.incidents import Level, Misfit, OpenIncident, Problem
from headway.model.labels import label_problems
from headway.model.redaction import redact
from headway.model.settings import Settings
from headway.plumbing.deadline import within

_WELL = {"draining", "flowing", "idle"}
_CAUSES = sorted({*CAUSES, *get_args(CronCause)} - _WELL)


class Undelivered(Exception):
    """The message did not arrive. Unless it is `permanent`, a later try may work."""

    def __init__(
        self,
        reason: str,
        *,
        permanent: bool = False,
        deferred: tuple[str, ...] | None = None,
        wait: float = 0.0,
    ) -> None:
        super().__init__(reason)
        self.permanent = permanent
        self.deferred = deferred
        """Set if some recipients have the message: those of the rest who may take it later."""
        self.wait = wait
        """How long the receiver asks to be left alone."""


class Outgoing(NamedTuple):
    message: Message
    id: str
    """The same on every attempt, so that a receiver can drop repeats."""
    link: str
    only: tuple[str, ...] = ()
    """If set, it is for these of the channel's recipients alone."""


class Channel(Settings, frozen=True, kw_only=True):
    """An [alerts.NAME] table. Each kind adds its own keys, and knows how to send."""

    kind: str
    level: Level = "warning"
    queues: tuple[str, ...] = ("*",)
    labels: dict[str, str] | None = None
    causes: tuple[str, ...] | None = None
    rate: Rate = Rate()
    remind: Duration | None = None
    timeout: Duration = 10.0

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.queues:
            yield "queues", "is empty, so nothing would be sent; leave it out to be told of all"
        yield from label_problems(self.labels or {})
        if self.causes == ():
            yield "causes", "is empty, so nothing would be sent; leave it out to be told of all"
        for cause in (each for each in self.causes or () if each not in _CAUSES):
            close = difflib.get_close_matches(cause.lower(), _CAUSES, 1)
            hint = f'did you mean "{close[0]}"?' if close else f"choose from {', '.join(_CAUSES)}"
            yield "causes", f'"{cause[:40]}" is not a cause of an incident; {hint}'
        if self.timeout > 300:
            yield "timeout", "must be at most 5m"

    @abstractmethod
    def transmit(self, outgoing: Outgoing) -> None:
        """Raises Undelivered."""

    @abstractmethod
    def secrets(self) -> Iterable[str | None]:
        """All that must never be shown."""

    @property
    def recipients(self) -> tuple[str, ...]:
        """Where a message goes to several, of whom each may refuse it."""
        return ()

    @property
    def longest_attempt(self) -> float:
        return 3 * self.timeout

    def wants(self, incident: OpenIncident) -> bool:
        return not incident.withheld and self.misfit(incident.target, incident.problem) is None

    def misfit(self, target: str, problem: Problem) -> Misfit | None:
        """The first of its keys that keeps this problem from the channel."""
        if not any(map(self._covers, (target, *problem.targets_under))):
            return "queues"
        all_labels = (problem.labels, *problem.labels_under)
        if self.labels and not any(self.labels.items() <= each.items() for each in all_labels):
            return "labels"
        if self.causes is not None and problem.cause not in self.causes:
            return "causes"
        return "level" if (self.level, problem.level) == ("critical", "warning") else None

    def _covers(self, target: str) -> bool:
        if any(glob == target or fnmatchcase(target, glob) for glob in self.queues):
            return True
        # Whoever cares for one queue must know that its source cannot be read.
        source, _, queue = target.partition("/")
        sources = (glob.partition("/")[0] for glob in self.queues)
        return queue == "*" and any(fnmatchcase(source, glob) for glob in sources)

    def send(self, outgoing: Outgoing) -> None:
        """Raises Undelivered, in bounded time and with no secret in its text."""
        attempt(lambda: self.transmit(outgoing), self.longest_attempt, self.secrets())


def attempt(send: Callable[[], object], seconds: float, secrets: Iterable[str | None]) -> None:
    """Whatever goes wrong, it raises Undelivered within that time, without the secrets."""
    try:
        within(seconds, send)
    except TimeoutError:
        raise Undelivered(f"no answer within {say_duration(seconds)}") from None
    except Undelivered as error:
        error.args = (scrub(str(error), secrets),)
        raise error from None
    except Exception as error:
        raise Undelivered(scrub(f"{type(error).__name__}: {error}", secrets)) from None


def url_problems(key: str, url: str) -> Iterator[tuple[str, str]]:
    """The messages never quote the URL."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            yield key, "must start with https:// or http://, followed by a host"
        elif not url.isprintable() or " " in url:
            yield key, "must not hold spaces or line breaks"
    except ValueError:
        yield key, "is not a URL: check its host and port"


def url_secrets(url: str) -> list[str]:
    """The URL, and each piece of it but the host: a receiver's error may quote any of them."""
    rest = url.partition("://")[2]
    address = re.split("[/?#]", rest)[0]
    login, path = address.rpartition("@")[0], rest[len(address) :]
    pieces = [p for p in re.split("[/?#&=:]", f"{login}/{path}") if len(p) >= 6]
    found = [url, login.partition(":")[2], path if len(path) > 1 else "", *pieces]
    return [*found, *map(unquote, found)]


def scrub(text: str, secrets: Iterable[str | None]) -> str:
    """One short line, without the secrets."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join("".join(c if c.isprintable() else " " for c in redact(text)).split())[:300]
