"""The indexes that make a large table cheap to read, as statements for its owner."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from headway.sources.sql.conditions import Now, Test, columns_in, leaves, to_sql

if TYPE_CHECKING:
    from headway.sources.sql.table import Table


def index_advice(table: "Table") -> str:
    return " ".join(
        create_index(table, table.name, purpose, columns, where)
        for purpose, columns, where in _wanted(table)
        if columns
    )


def create_index(table: "Table", on: str, purpose: str, columns: list[str], where: str = "") -> str:
    """`on` is a table in the same schema."""
    quote = table.database.connection.dialect.identifier_preparer.quote
    create = "CREATE INDEX" + " CONCURRENTLY" * (table.database.backend == "postgresql")
    return (
        f"{create} {quote(f'{on[:40]}_headway_{purpose}')} ON {table.spelt(on)} "
        f"({', '.join(map(quote, dict.fromkeys(columns)))}){where and f' WHERE {where}'};"
    )


def _wanted(table: "Table") -> Iterator[tuple[str, list[str], str]]:
    def named(*roles: str) -> list[str]:
        return [table.names[role] for role in roles if role in table.names]

    finished = table.first_of("finished_at")
    if table.has("status"):
        yield "waiting", named("status", *table.waiting_order), ""
        yield "done", named("status", finished), ""
    for state, test in table.tests.items():
        columns = named(finished) if state in ("done", "dropped") else named(*table.waiting_order)
        purpose = f"if_{state}"
        is_timed = any(isinstance(getattr(leaf, "other", None), Now) for leaf in leaves(test))
        if is_timed or table.database.backend == "mysql":  # It has no partial indexes.
            tested = [table.real_name(name) for name in columns_in(test)]
            yield purpose, [*filter(table.can_be_indexed, tested), *columns], ""
        else:
            yield purpose, columns, _predicate(table, test)
    if not table.has_serial_id:
        yield "new", named("enqueued_at"), ""


def _predicate(table: "Table", test: Test) -> str:
    def column(name: str) -> Any:
        return sa.column(table.real_name(name))

    if not columns_in(test):
        return ""
    condition = to_sql(test, column, lambda _, value: sa.literal(value))
    options = {"literal_binds": True}
    return str(condition.compile(table.database.connection, compile_kwargs=options))
