"""The request that calls an incident normal, and its reply."""

from msgspec import Struct

from headway.model.incidents import IncidentDetail, ShortText


class AcceptRequest(Struct, frozen=True, forbid_unknown_fields=True):
    by: ShortText | None = None
    reason: ShortText | None = None


class AcceptedIncident(IncidentDetail, frozen=True, kw_only=True):
    effect: str
    """What Headway does differently from now on."""
