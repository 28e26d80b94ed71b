"""What a rule returns: a finding as data, before it is ranked and put into words."""

from typing import ClassVar, Literal

from msgspec import Struct

from headway.model.causes import Cause
from headway.model.levels import Status
from headway.model.limits import LimitName
from headway.model.status import Basis

Role = Literal["cause", "symptom", "separate"]
"""A cause accounts for the symptoms of its own level and below. A separate matter does neither."""


class TypedFinding(Struct, frozen=True):
    status: Status

    cause: ClassVar[Cause]
    role: ClassVar[Role] = "separate"
    answers: ClassVar[str | None] = None
    """Of the findings that answer one question, only that of the first rule counts."""
    limit: ClassVar[LimitName | None] = None
    """The limit that it is measured against, if it is slowness."""

    @property
    def subject(self) -> str | None:
        return None

    @property
    def basis(self) -> Basis:
        return Basis(limit=self.limit)
