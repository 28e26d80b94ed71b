"""The terms in which a library's tables are described."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from headway.sources.sql.settings import Columns, States


class Excerpt(NamedTuple):
    """A value inside a long text, such as a class in a payload. Only a short stretch is fetched."""

    text: str | Mapping[str, str]
    """A column, or an expression for each database."""
    patterns: tuple[str, ...]
    """The first that is found gives the value: its groups, joined by "#". They must not be able to
    match an argument or an exception's message."""
    markers: tuple[str, ...] = ("",)
    """A stretch is fetched from the first place where each of these stands."""
    length: int = 240
    before: int = 0
    """How many characters before the marker a stretch begins."""

    def extract(self, stretch: str) -> str | None:
        for pattern in self.patterns:
            if found := re.search(pattern, stretch):
                return "#".join(found.groups()).replace("\\\\", "\\")
        return None


class Side(NamedTuple):
    """Another table, which holds the jobs of one state."""

    state: str
    name: str
    columns: Mapping[str, str]
    """By role."""
    job_column: str = ""
    """It holds an id of the main table, from which the other roles come."""
    excerpts: Mapping[str, Excerpt] = {}
    condition: str = ""
    is_required: bool = False
    is_promoted: bool = False
    indexed: tuple[str, ...] = ()
    """The columns of an index that it needs when it is large."""


class Query(NamedTuple):
    """SQL in which {jobs} is the main table and {other} is one more. It is skipped without that."""

    other: str
    sql: str
    needs: str = ""
    """A column that the main table has had only since some version."""


class Layout(NamedTuple):
    kind: str
    table: str
    marks: tuple[str, ...]
    """Columns that it has had in every version."""
    columns: Columns
    """Those that are not among the marks may be missing."""
    schema: str = ""
    may_be_prefixed: bool = False
    """An application may put a prefix before the names of all its tables."""
    family: tuple[str, ...] = ()

    states: States = States()
    conditions: Mapping[str, tuple[str, ...]] = {}
    """For each state, terms that must all hold. No row may fit two states. A term is left out if
    its column is missing. The first of those for pending should hold for few other rows."""
    sides: tuple[Side, ...] = ()
    blocked: tuple[str, ...] = ()
    """The statuses of jobs that wait for something other than a worker or a time."""
    promoted: tuple[str, ...] = ()
    """The statuses of jobs that a scheduler has to move when they are due."""
    promotion_s: float = 0.0
    ends: Mapping[str, str] = {}
    """For a state, an expression for when a job entered it, in place of `finished_at`."""

    excerpts: Mapping[str, Excerpt] = {}
    uncounted: tuple[str, ...] = ()
    """The states in which the count of attempts leaves out the latest."""
    retries_anew: bool = False
    retry_column: str = ""
    """A retry is a new row with the same value in it, and the old row is marked as finished."""
    keeps_all: bool = False
    dates_deaths: bool = True
    has_serial_id: bool = False
    """For a view, which has no key to tell that by."""

    held_back: str = ""
    """SQL that is true of a waiting row while another job has its lock. {jobs} is the table."""
    paused: Query | None = None
    """Gives the names of paused queues."""
    heartbeats: Query | None = None
    """Gives the id of each running row, and when its worker last beat."""
    workers: Query | None = None
    """Gives the last beat of any worker."""
    silent_after_s: float = 300.0

    indexes: str | None = None
    """Statements in place of the usual advice, with {schema}."""
    blind_spots: tuple[str, ...] = ()
