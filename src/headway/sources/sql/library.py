"""The base of the sources for queue libraries whose table is known in advance."""

from collections.abc import Iterator
from contextlib import closing
from typing import ClassVar

import sqlalchemy as sa

from headway.model.canary import CanaryRows
from headway.sources.base import SourceSettings, Unreadable
from headway.sources.sql.database import Database, parse_url
from headway.sources.sql.settings import Columns, SqlSettings, States
from headway.sources.sql.source import SqlSource
from headway.sources.sql.table import Table

_SCHEMAS = sa.text(
    "SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relname = :name AND relkind IN ('r', 'p') ORDER BY 1"
)


class LibrarySettings(SourceSettings, frozen=True, kw_only=True):
    schema: str = ""

    def problems(self) -> Iterator[tuple[str, str]]:
        try:
            parse_url(self.url)
        except ValueError as error:
            yield "url", str(error)

    def name_among_several(self) -> str:
        return f"{self.kind}-{self.schema}"


class LibraryTable(Table):
    ignored: ClassVar[tuple[str, ...]] = ()
    """The statuses of jobs that were called off, which are neither work nor failures."""

    def __init__(self, database: Database, settings: SqlSettings, canaries: CanaryRows) -> None:
        try:
            super().__init__(database, settings, canaries)
        except Unreadable as error:
            raise Unreadable(f"unrecognised {settings.kind} layout or version: {error}") from None
        self.adapt()

    def adapt(self) -> None:
        """Put expressions in place of the columns that do not say quite what a role means."""

    def statuses(self) -> list[object]:
        return [status for status in super().statuses() if status not in self.ignored]

    def beside(self, name: str, *columns: str) -> sa.TableClause:
        """Another of the library's tables."""
        return sa.table(name, *map(sa.column, columns), schema=self.schema)


class LibrarySource(SqlSource):
    settings_type = LibrarySettings
    kind: ClassVar[str]
    table_name: ClassVar[str]
    usual_schema: ClassVar[str] = ""
    columns: ClassVar[Columns]
    states: ClassVar[States]

    def __init__(self, settings: LibrarySettings, timeout: float) -> None:
        table = ".".join(filter(None, (settings.schema or self.usual_schema, self.table_name)))
        as_table = SqlSettings(
            kind=self.kind, url=settings.url, table=table, columns=self.columns, states=self.states
        )
        super().__init__(as_table, timeout)

    @classmethod
    def discover(cls, url: str, timeout: float) -> list[LibrarySettings]:
        with closing(Database(url, timeout)) as database, database.snapshot():
            if database.backend == "postgresql":
                found = database.connection.scalars(_SCHEMAS, {"name": cls.table_name})
                schemas = [each for each in found if cls.is_at(database, each)]
            else:
                names = sa.inspect(database.connection).get_table_names()
                schemas = [""] if cls.table_name in names else []
        return [
            LibrarySettings(kind=cls.kind, url=url, schema="" if each == cls.usual_schema else each)
            for each in schemas
        ]

    @classmethod
    def is_at(cls, database: Database, schema: str) -> bool:
        """Whether the table of that name there is the library's."""
        return True
