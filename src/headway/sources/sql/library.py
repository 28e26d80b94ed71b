"""The base of the sources for queue libraries whose table is known in advance."""

from collections.abc import Collection, Iterator
from typing import ClassVar

import sqlalchemy as sa

from headway.model.canary import CanaryRows
from headway.sources.base import SourceSettings, Unreadable
from headway.sources.sql.database import Database, parse_url
from headway.sources.sql.settings import Columns, SqlSettings, States, zone_problems
from headway.sources.sql.source import SqlSource
from headway.sources.sql.table import Table


class LibrarySettings(SourceSettings, frozen=True, kw_only=True):
    schema: str = ""
    table: str = ""
    timezone: str | None = None
    write_url: str = ""

    def problems(self) -> Iterator[tuple[str, str]]:
        for key in ("url", "write_url") if self.write_url else ("url",):
            try:
                parse_url(getattr(self, key))
            except ValueError as error:
                yield key, str(error)
        yield from zone_problems(self.timezone)

    def name_among_several(self) -> str:
        return "-".join(filter(None, (self.kind, self.schema, self.table)))


class LibraryTable(Table):
    dates_drops = True

    def __init__(self, database: Database, settings: SqlSettings, canaries: CanaryRows) -> None:
        try:
            super().__init__(database, settings, canaries)
        except Unreadable as error:
            raise Unreadable(f"unrecognised {settings.kind} layout or version: {error}") from None
        self.adapt()

    def adapt(self) -> None:
        """Put expressions in place of the columns that do not say quite what a role means."""

    def beside(self, name: str, *columns: str) -> sa.TableClause:
        """Another of the library's tables."""
        return sa.table(name, *map(sa.column, columns), schema=self.schema)


class LibrarySource(SqlSource):
    settings_type = LibrarySettings
    writes_utc = True
    kind: ClassVar[str]
    table_name: ClassVar[str]
    usual_schema: ClassVar[str] = ""
    """Where it has a schema to itself."""
    columns: ClassVar[Columns]
    states: ClassVar[States] = States()
    companions: ClassVar[tuple[str, ...]] = ()
    """Tables that are always beside it, where its name is too common to go by."""
    family: ClassVar[tuple[str, ...]] = ()
    """What the names of its other tables hold. They are no jobs tables of their own."""

    def __init__(self, settings: LibrarySettings, timeout: float) -> None:
        super().__init__(self.as_table(settings), timeout)

    @classmethod
    def as_table(cls, settings: LibrarySettings) -> SqlSettings:
        where = (settings.schema or cls.usual_schema, settings.table or cls.table_name)
        return SqlSettings(
            kind=cls.kind,
            url=settings.url,
            table=".".join(filter(None, where)),
            columns=cls.columns,
            states=cls.states,
            timezone=settings.timezone,
        )

    @classmethod
    def owns(cls, table: str, columns: Collection[str], beside: Collection[str]) -> bool:
        """Whether that is the library's table of jobs. `beside` has the tables of its schema."""
        return table == cls.table_name and all(name in beside for name in cls.companions)
