"""A few rows of a table, to tell its columns by. Nothing of them is kept."""

from typing import Any

import sqlalchemy as sa

from headway.sources.sql import lookup
from headway.sources.sql.database import Database
from headway.sources.sql.discovery.catalogue import Kind, Listed
from headway.sources.sql.discovery.roles import Roles, Sample
from headway.sources.sql.table import untyped

ROWS = 50
"""From each end of a table."""
COLUMNS = 60
CHARACTERS = 40


def sample_of(
    database: Database, table: Listed, having: tuple[str, object] | None = None
) -> Sample:
    """The first and the last rows, or a few that have some value in a column."""
    rows = lookup.clause(None if table.is_visible else table.schema, table.name, table.columns)
    payload = Roles(table, []).of.get("payload")
    kinds = {name: kind for name, kind in [*table.columns.items()][:COLUMNS] if name != payload}
    values = [_short(rows.c[name], kind, database.backend) for name, kind in kinds.items()]
    query = sa.select(*(value.label(f"c{n}") for n, value in enumerate(values))).select_from(rows)
    if having:
        fetched = [*database.rows(query.where(rows.c[having[0]] == untyped(having[1])).limit(10))]
    else:
        key = [rows.c[name] for name in table.key if len(table.key) == 1]
        fetched = [*database.rows(query.order_by(*(column.desc() for column in key)).limit(ROWS))]
        if key and len(fetched) == ROWS:
            fetched += database.rows(query.order_by(*key).limit(ROWS))
    return [dict(zip(kinds, row, strict=True)) for row in fetched]


def _short(column: Any, kind: Kind, backend: str) -> Any:
    if kind in ("json", "other"):
        return sa.case((column.is_not(None), "set"))
    if backend == "sqlite":  # Any column may hold anything, and a number is to stay one.
        is_long = sa.func.length(column) > CHARACTERS
        return sa.case((is_long, sa.func.substr(column, 1, CHARACTERS)), else_=column)
    return sa.func.substr(sa.cast(column, sa.Text), 1, CHARACTERS) if kind == "text" else column
