"""Sources: read-only views of the places where jobs wait."""

from headway.sources.base import Source, SourceSettings, Unreadable
from headway.sources.registry import (
    KINDS,
    discover,
    kind_of,
    kinds_at,
    open_source,
    reader_of,
    source_type,
    url_problem,
)

__all__ = [
    "KINDS",
    "Source",
    "SourceSettings",
    "Unreadable",
    "discover",
    "kind_of",
    "kinds_at",
    "open_source",
    "reader_of",
    "source_type",
    "url_problem",
]
