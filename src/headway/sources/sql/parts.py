"""Divides a table into the rows of each state, by their status or by conditions."""

from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

from headway.sources.sql.conditions import Group, Test, opposite

if TYPE_CHECKING:
    from headway.sources.sql.table import Table

PRECEDENCE = ("dead", "dropped", "done", "running", "retrying", "pending")
"""A row that fits several conditions is in the first of these states."""


class Part(NamedTuple):
    state: str | None
    """One of PRECEDENCE, or "blocked" if its jobs wait for others. None if nothing maps it."""
    table: "Table"
    where: sa.ColumnElement[bool]
    status: Any = None
    """The value of the status column, if that is what selects it."""
    is_promoted: bool = False
    """When its jobs are due, a scheduler has to move them before a worker can take them."""
    nearly: sa.ColumnElement[bool] | None = None
    """A simpler condition for about the same rows. A planner takes the terms of `where` to be
    independent, and so expects far too few."""

    @property
    def key(self) -> object:
        return self.state, self.status


def exclusive(tests: dict[str, Test], has_status: bool) -> tuple[dict[str, Test], Test]:
    """Tests of which a row passes at most one, and one for the rows that the status decides."""
    others: list[Test] = []
    narrowed: dict[str, Test] = {}
    for state in PRECEDENCE:
        if test := tests.get(state):
            narrowed[state] = Group(True, (test, *others))
            others.append(opposite(test))
    rest = Group(True, tuple(others))
    if not has_status:
        narrowed.setdefault("pending", rest)
    return narrowed, rest
