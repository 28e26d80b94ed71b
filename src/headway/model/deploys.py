"""Deploys as the API takes and gives them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.reports import MAX_NAME

Origin = Literal["request", "workers"]


class DeployRequest(Struct, frozen=True, forbid_unknown_fields=True):
    label: Annotated[str, Meta(max_length=MAX_NAME, description="Such as a version or a commit.")]
    at: Annotated[datetime, Meta(tz=True, description="The default is now.")] | None = None
    queue: (
        Annotated[str, Meta(max_length=MAX_NAME, description="An id or a glob of queues.")] | None
    ) = None


class DeployMark(Struct, frozen=True):
    label: str
    at: datetime
    origin: Origin
    """Whether somebody asked for the mark, or workers reported a new HEADWAY_RELEASE."""
    queue: str | None = None


class DeployList(Struct, frozen=True):
    deploys: list[DeployMark]
