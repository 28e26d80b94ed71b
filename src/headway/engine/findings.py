"""What a rule returns: a finding as data, before it is ranked and put into words."""

from typing import ClassVar, Literal

from msgspec import Struct

from headway.engine.features import Features
from headway.model.baselines import SetAside
from headway.model.causes import Cause
from headway.model.levels import Status
from headway.model.limits import LimitName
from headway.model.status import Basis

Role = Literal["cause", "symptom", "separate"]
"""A cause accounts for the symptoms of its own level and below. A separate matter does neither."""


class _Quietness(Struct, frozen=True, kw_only=True):
    quiet: bool = False
    """It is shown and recorded, but is not yet a reason to tell anybody."""


class TypedFinding(_Quietness, frozen=True):
    status: Status

    cause: ClassVar[Cause]
    role: ClassVar[Role] = "separate"
    answers: ClassVar[str | None] = None
    """Of the findings that answer one question, only that of the first rule counts."""
    limit: ClassVar[LimitName | None] = None
    """The limit that it is measured against, if it is slowness."""

    @property
    def named_cause(self) -> Cause:
        """Its cause, unless it puts the blame on a service."""
        return self.cause

    @property
    def subject(self) -> str | None:
        return None

    @property
    def basis(self) -> Basis:
        return Basis(limit=self.limit)

    def began(self, f: Features) -> float | None:
        """When its first sign was seen, if a deploy may have brought it about."""
        return None

    def set_aside(self, aside: SetAside, f: Features) -> None:
        """Note what would make it usual, beyond waits, runs and shares, which always are."""
