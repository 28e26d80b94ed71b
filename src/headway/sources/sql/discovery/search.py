"""Looks through a database: first for the tables of known libraries, then for any others."""

import pkgutil
import re
import time
from contextlib import closing, suppress
from typing import Any

from headway.sources.base import SourceSettings, Unreadable, Unsure
from headway.sources.registry import KINDS, kinds_at
from headway.sources.sql.database import Database, TooSlow
from headway.sources.sql.discovery.catalogue import Listed, list_tables
from headway.sources.sql.discovery.likeness import SURE, likeness
from headway.sources.sql.discovery.mapping import Mapping, map_table
from headway.sources.sql.discovery.roles import Roles
from headway.sources.sql.discovery.sample import sample_of
from headway.sources.sql.library import LibrarySettings, LibrarySource
from headway.sources.sql.settings import Columns, SqlSettings
from headway.sources.sql.table import Table

MAX_SOURCES = 25
"""Each holds a connection, and a database with a schema for each customer may have hundreds."""
MAX_SAMPLED = 60
SAMPLE_BYTES = 2_000_000
WORTH_A_LOOK = 1
"""Tables whose names and columns say less are sampled only if nothing else is found."""

_OURS = ("headway_",)
_OF_THE_STORE = re.compile(
    r"(alert|cron|incident|quarantine|canary)\w*|queues|reports|drills|releases|restarts|schedulers"
)
"""Headway's own store may be in the same database."""


def search(url: str, timeout: float) -> list[SourceSettings]:
    """Raises Unsure if there is none."""
    with closing(Database(url, timeout)) as database:
        with database.snapshot():
            tables = list_tables(database)
        libraries, others = _sort(url, tables)
        unknown = _Unknown(database, url, time.monotonic() + timeout)
        found: list[tuple[Listed, SourceSettings]] = [
            *unknown.find(others, bool(libraries)),
            *libraries,
        ]
    if len(found) > MAX_SOURCES:
        usual = [(t, s) for t, s in found if t.is_visible or getattr(s, "schema", None) == ""]
        if not 0 < len(usual) <= MAX_SOURCES:
            raise Unreadable(
                f"{database.place} has over {MAX_SOURCES} jobs tables, such as "
                f"{found[0][0].full_name}: name those that you want under [sources]"
            )
        found = usual
    if not found:
        raise unknown.problem or unknown.unsure(len(tables))
    return [settings for _, settings in found]


def _sort(
    url: str, tables: list[Listed]
) -> tuple[list[tuple[Listed, SourceSettings]], list[Listed]]:
    """The libraries' sources, and the tables that belong to none."""
    types: list[Any] = [pkgutil.resolve_name(KINDS[kind].source) for kind in kinds_at(url)]
    beside: dict[str, set[str]] = {}
    for table in tables:
        beside.setdefault(table.schema, set()).add(table.name)
    found: list[tuple[Listed, SourceSettings]] = []
    stores = [table for table in tables if "headway_version" in beside[table.schema]]
    taken = {(table.schema, table.name) for table in stores if _OF_THE_STORE.fullmatch(table.name)}
    for library in (each for each in types if issubclass(each, LibrarySource)):
        for table in tables:
            if not library.owns(table.name, table.columns, beside[table.schema]):
                continue
            is_usual = table.schema == library.usual_schema
            name = "" if table.name == library.table_name else table.name
            settings = LibrarySettings(
                kind=library.kind, url=url, schema="" if is_usual else table.schema, table=name
            )
            found.append((table, settings))
            has_schema = library.usual_schema and table.schema != "public"
            taken |= {
                (table.schema, each)
                for each in beside[table.schema]
                if has_schema or each == table.name or any(part in each for part in library.family)
            }
    others = [t for t in tables if (t.schema, t.name) not in taken and not t.is_view]
    return found, [table for table in others if not table.name.startswith(_OURS)]


class _Unknown:
    """The search among tables that belong to no known library."""

    def __init__(self, database: Database, url: str, deadline: float) -> None:
        self._database, self._url, self._deadline = database, url, deadline
        self._received = 0
        self._best: tuple[float, Mapping] | None = None
        self.problem: Unreadable | None = None
        """Why a table that looks like one of jobs could not be read."""

    def find(self, tables: list[Listed], has_others: bool) -> list[tuple[Listed, SqlSettings]]:
        # A time may be a number or text, which only its values show.
        timed = [t for t in tables if {"time", "int", "float", "text"} & set(t.columns.values())]
        scores = [(_first_impression(table), table) for table in timed]
        scores.sort(key=lambda each: (-each[0], not each[1].is_visible))
        found: list[tuple[Listed, SqlSettings]] = []
        for score, table in scores[:MAX_SAMPLED]:
            is_spent = time.monotonic() > self._deadline or self._received > SAMPLE_BYTES
            if score < (SURE if is_spent else WORTH_A_LOOK if found or has_others else -1):
                break
            try:
                if settings := self._examine(table):
                    found.append((table, settings))
            except Unreadable as error:
                # One odd, locked or forbidden table says nothing of the others.
                is_its_own = error.hop in ("permission denied", "locked", "failed")
                if not (is_its_own or isinstance(error, TooSlow)):
                    raise
                if score >= SURE:
                    self.problem = self.problem or error
        return sorted(found, key=lambda each: each[0].full_name)

    def unsure(self, tables: int) -> Unsure:
        if not self._best:
            return Unsure(
                f"{self._database.place} has no table that Headway takes for one of jobs, among "
                f"the {tables} that this account sees. If yours is one of them, describe it under "
                '[sources] with kind = "sql"'
            )
        settings, doubt = self._best[1]
        return Unsure(
            f'the likeliest jobs table is "{settings.table}", but '
            f"{doubt or 'it may hold something else'}",
            settings,
        )

    def _examine(self, table: Listed) -> SqlSettings | None:
        with self._database.snapshot():
            roles = Roles(table, sample_of(self._database, table))
            self._received += self._database.received
        if not roles.times or (score := likeness(roles)) < 0:
            return None
        statuses = list(dict.fromkeys(roles.values(roles.of.get("status", ""))))
        if score >= SURE and "status" in roles.of:
            with suppress(TooSlow), self._database.snapshot():  # It may have no index.
                statuses = self._all_statuses(roles)
        mapping = map_table(self._url, roles, statuses)
        if score >= SURE and not mapping.doubt:
            return mapping.settings
        has_states = "status" in roles.of or mapping.settings.conditions.given() or score >= SURE
        if has_states and (not self._best or score > self._best[0]):
            self._best = score, mapping
        return None

    def _all_statuses(self, roles: Roles) -> list[object]:
        """Also those that no sampled row has. The sample gains a few rows of each."""
        column = roles.of["status"]
        columns = Columns(status=column, enqueued_at=roles.times[0])
        where = SqlSettings(kind="sql", url=self._url, table=roles.table.full_name, columns=columns)
        table = Table(self._database, where)
        statuses, sampled = table.statuses(), roles.values(column)
        for status in statuses:
            if status not in sampled:
                roles.sample += sample_of(self._database, roles.table, (column, status))
        return list(dict.fromkeys([*statuses, *getattr(table.types[column], "enums", ())]))


def _first_impression(table: Listed) -> float:
    roles = Roles(table, [])
    roles.times = roles.times or [""]
    has_secrets = any(re.search("passw", column, re.IGNORECASE) for column in table.columns)
    return -SURE if has_secrets else likeness(roles) + 0.1 * ("status" in roles.of)
