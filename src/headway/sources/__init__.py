"""Sources: read-only views of the places where jobs wait."""

from headway.sources.base import Source, SourceSettings, Unreadable
from headway.sources.registry import (
    KINDS,
    discover,
    kinds_at,
    open_source,
    reader_of,
    source_type,
    systems_of,
    url_problem,
)

__all__ = [
    "KINDS",
    "Source",
    "SourceSettings",
    "Unreadable",
    "discover",
    "kinds_at",
    "open_source",
    "reader_of",
    "source_type",
    "systems_of",
    "url_problem",
]
