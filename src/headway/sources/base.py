"""The one interface of all sources."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal

from headway.model.canary import CanaryRows
from headway.model.readings import Reading
from headway.model.redaction import redact
from headway.model.settings import Settings


class SourceSettings(Settings, frozen=True, kw_only=True):
    kind: str
    url: str

    def name_alone(self) -> str:
        """What discovery calls this source when it is the only one of its kind at a URL."""
        return self.kind

    def name_among_several(self) -> str:
        """What discovery calls this source when it finds others of its kind at the same URL."""
        return self.kind


Hop = Literal[
    "name lookup failed",
    "connection refused",
    "TLS failed",
    "login refused",
    "permission denied",
    "locked",
    "timed out",
    "connection lost",
    "failed",
]


class Unreadable(Exception):
    """The source cannot be read. The message says which hop failed, and holds no password."""

    def __init__(self, message: str, hop: Hop = "failed") -> None:
        super().__init__(redact(message))
        self.hop = hop


class Unsure(Unreadable):
    """A search has found no source. The message says why, and `guess` is the nearest to one."""

    def __init__(self, message: str, guess: SourceSettings | None = None) -> None:
        super().__init__(message)
        self.guess = guess


class Source(ABC):
    """Reads one broker or table, never writes to it, and is used by one thread at a time."""

    settings_type: ClassVar[type[SourceSettings]]
    canary_rows = CanaryRows()
    """Rows to leave out of every figure. A monitor that writes canaries sets its own."""
    cost_advice = ""
    """What would make a read lighter for the server, as a sentence."""

    @abstractmethod
    def __init__(self, settings: SourceSettings, timeout: float) -> None:
        """Does not connect. `timeout` bounds each wait for the server."""

    @classmethod
    @abstractmethod
    def discover(cls, url: str, timeout: float) -> Sequence[SourceSettings]:
        """The settings for each source of this kind at a bare URL. Raises Unreadable."""

    @abstractmethod
    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        """Every queue seen so far, and those in `named`. Raises Unreadable."""

    @abstractmethod
    def close(self) -> None: ...
