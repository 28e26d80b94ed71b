"""Sources: read-only views of the places where jobs wait."""

from headway.sources.base import Source, SourceSettings, Unreadable
from headway.sources.registry import KINDS, discover, open_source, source_type, url_problem

__all__ = [
    "KINDS",
    "Source",
    "SourceSettings",
    "Unreadable",
    "discover",
    "open_source",
    "source_type",
    "url_problem",
]
