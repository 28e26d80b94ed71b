"""All the tables of a database with their columns, from one query."""

import re
from typing import Literal, NamedTuple

import sqlalchemy as sa

from headway.sources.sql.database import Database

MAX_COLUMNS = 40_000
"""Of all tables together. Those with the likeliest names come first."""

Kind = Literal["time", "int", "float", "bool", "text", "json", "other"]

_LIKELY = "job|task|queue|outbox|execution|version|subscription"
_QUERIES = {
    "postgresql": f"""
        SELECT nspname, relname, relkind = 'v', pg_table_is_visible(c.oid), attname,
            CASE WHEN typtype = 'e' THEN 'enum' ELSE
                format_type(CASE WHEN typtype = 'd' THEN typbasetype ELSE t.oid END, NULL) END,
            EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary
                AND indnatts = 1 AND indkey[0] = attnum)
        FROM (
            SELECT c.oid, nspname, relname, relkind
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE (relkind IN ('r', 'p') OR relkind = 'v' AND relname = 'jobs')
                AND NOT relispartition
                AND nspname !~ '^(pg_|information_schema$)'
                -- Not those of an extension, such as pg_cron's.
                AND NOT EXISTS (SELECT FROM pg_depend
                    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
            ORDER BY relname !~* '{_LIKELY}', NOT pg_table_is_visible(c.oid), 2, 3 LIMIT 5000
        ) c
        JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type t ON t.oid = atttypid
        ORDER BY relname !~* '{_LIKELY}', 4 DESC, 1, 2, attnum""",
    "mysql": f"""
        SELECT '', table_name, 0, 1, column_name, left(column_type, 12), column_key = 'PRI'
        FROM information_schema.columns WHERE table_schema = database() AND table_name NOT IN (
            SELECT table_name FROM information_schema.tables
            WHERE table_schema = database() AND table_type = 'VIEW')
        ORDER BY lower(table_name) NOT REGEXP '{_LIKELY}', table_name, ordinal_position""",
    "sqlite": """
        SELECT '', m.name, 0, 1, c.name, c.type, c.pk > 0
        FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0
            AND name NOT GLOB 'sqlite_*' LIMIT -1) m, pragma_table_info(m.name) c
        ORDER BY m.name, c.cid""",
}
# The first that fits wins. SQLite's columns may have any type, or none.
_KINDS: dict[Kind, str] = {
    "other": r"\[\]|^interval|^point|^date$|^time( |\(|$)",
    "time": r"^(timestamp|datetime)",
    "bool": r"^bool|^tinyint\(1\)",
    "int": r"int|serial",
    "float": r"^(numeric|decimal|real|double|float)",
    "json": r"^json",
    "text": r"char|text|^enum|clob|string|^$",
}


class Listed(NamedTuple):
    schema: str
    name: str
    is_view: bool
    is_visible: bool
    """Its name finds it without its schema."""
    columns: dict[str, Kind]
    key: list[str]

    @property
    def full_name(self) -> str:
        return self.name if self.is_visible else f"{self.schema}.{self.name}"


def list_tables(database: Database) -> list[Listed]:
    tables: dict[tuple[str, str], Listed] = {}
    query = sa.text(f"{_QUERIES[database.backend]} LIMIT {MAX_COLUMNS}")
    for schema, name, is_view, is_visible, column, kind, is_key in database.rows(query):
        table = tables.setdefault(
            (schema, name), Listed(schema, name, bool(is_view), bool(is_visible), {}, [])
        )
        table.columns[column] = _kind_of(kind.lower())
        table.key.extend([column] * bool(is_key))
    return list(tables.values())


def _kind_of(declared: str) -> Kind:
    return next((kind for kind, names in _KINDS.items() if re.search(names, declared)), "other")
