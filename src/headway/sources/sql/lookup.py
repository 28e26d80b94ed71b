"""Finds a table and its columns by the names that the settings give."""

import difflib
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from headway.sources.base import Unreadable
from headway.sources.sql.database import Database
from headway.sources.sql.settings import SqlSettings

# Columns that we never read may have types that SQLAlchemy does not know.
warnings.filterwarnings("ignore", "Did not recognize type", sa.exc.SAWarning)


class Found(NamedTuple):
    schema: str | None
    name: str
    types: dict[str, Any]
    """By the column's name."""
    key: list[str]
    nullable: set[str]


def look_up(database: Database, wanted: str) -> Found:
    inspector = sa.inspect(database.connection)
    schema, name = None, wanted
    if "." in wanted and wanted.partition(".")[0] in inspector.get_schema_names():
        schema, _, name = wanted.partition(".")
    names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
    if not (found := match(name, names)):
        raise Unreadable(f'{database.place}: there is no table "{wanted}"{hint(name, names)}')
    columns = inspector.get_columns(found, schema)
    return Found(
        schema,
        found,
        {column["name"]: column["type"] for column in columns},
        inspector.get_pk_constraint(found, schema)["constrained_columns"],
        {column["name"] for column in columns if column["nullable"]},
    )


def column_types(database: Database, table: str, schema: str | None = None) -> dict[str, Any]:
    columns = sa.inspect(database.connection).get_columns(table, schema)
    return {column["name"]: column["type"] for column in columns}


def clause(schema: str | None, name: str, columns: Collection[str]) -> sa.TableClause:
    """Columns are named with their table, or SQLite would take a missing one for a string."""
    quoted: list[Any] = [sa.column(sa.quoted_name(column, True)) for column in columns]
    return sa.table(sa.quoted_name(name, True), *quoted, schema=schema)


def column_names(
    database: Database, settings: SqlSettings, table: Found, is_lenient: bool
) -> dict[str, str]:
    """By role. A column that was named must exist, unless the look-up is lenient."""
    names, missing, real = {}, [], list(table.types)
    needed = ["enqueued_at" if settings.columns.enqueued_at else "run_at"]
    needed += [] if settings.conditions.given() else ["status"]
    for role, wanted in asdict(settings.columns).items():
        if found := match(wanted, real):
            names[role] = found
        elif wanted and (role in needed or not (wanted == role or is_lenient)):
            missing.append(f'no column "{wanted}" for columns.{role}{hint(wanted, real)}')
            if wanted == role == "status":
                missing[-1] += ", and no `conditions` in its place"
    if missing:
        raise Unreadable(f'{database.place}: table "{settings.table}" has {"; ".join(missing)}')
    if len(table.key) == 1:
        names.setdefault("id", table.key[0])
    return names


def match(wanted: str, real: Collection[str]) -> str | None:
    return wanted if wanted in real else {name.lower(): name for name in real}.get(wanted.lower())


def hint(wanted: str, real: Collection[str]) -> str:
    nearest = difflib.get_close_matches(wanted, real, n=1, cutoff=0)
    return f' (the nearest is "{nearest[0]}")' if nearest else ""
