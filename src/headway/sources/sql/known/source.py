"""Reads the tables that a layout describes."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from headway.model.readings import MAX_LISTED, QueueReading, Reading
from headway.sources.base import Unreadable
from headway.sources.sql import conditions, lookup
from headway.sources.sql.conditions import Group, Test
from headway.sources.sql.indexes import create_index
from headway.sources.sql.known.layout import Excerpt, Layout, Query, Side
from headway.sources.sql.library import LibrarySource, LibraryTable
from headway.sources.sql.parts import Part
from headway.sources.sql.settings import value_key
from headway.sources.sql.table import Condition, Table, untyped

_MAY_SELECT = sa.text("SELECT has_table_privilege(:name, 'SELECT')")


class KnownTable(LibraryTable):
    is_lenient = True
    layout: ClassVar[Layout]

    def adapt(self) -> None:
        layout = self.layout
        if missing := [name for name in layout.marks if name not in self.types]:
            raise self._unrecognised(f'table "{self.name}" has no column "{missing[0]}"')
        self.keeps_all, self.retries_anew = layout.keeps_all, layout.retries_anew
        self.dates_deaths, self.promotion_s = layout.dates_deaths, layout.promotion_s
        self.blind_spots = layout.blind_spots
        self.has_serial_id |= layout.has_serial_id and self.has("id")
        self.columns.pop("error", None)  # Only its type is read.
        self._take(layout.excerpts, self.own)
        if layout.retry_column in self.types:
            self.derived["job_id"] = self.own[layout.retry_column]
        self.tests = {state: self._all_of(each) for state, each in layout.conditions.items()}
        self._unended = (
            self._all_of(terms[:1]) if (terms := layout.conditions.get("pending")) else None
        )
        if layout.held_back:
            jobs = self.spelt(self.name)
            self.is_held_back = sa.literal_column(layout.held_back.format(jobs=jobs))
        self.unseen = set()
        self.unread: list[str] = []
        """The tables that hold jobs, and are missing or closed to this account."""
        self._real_names: dict[str, str] = {}
        self._optional: dict[str, sa.TableClause | None] = {}
        self._beside = sa.inspect(self.database.connection).get_table_names(self.schema)
        self._sides = [part for side in layout.sides if (part := self._open_side(side))]
        self.queries = {
            query: self._compile(query)
            for query in (layout.paused, layout.heartbeats, layout.workers)
            if query and self._find(query.other) and query.needs in (*self.types, "")
        }

    def parts(self, now: float) -> list[Part]:
        return super().parts(now) + self._sides

    def state_of(self, status: object) -> str | None:
        return "blocked" if value_key(status) in self.layout.blocked else super().state_of(status)

    def part(self, state: str | None, where: Condition, status: object = None) -> Part:
        layout, end = self.layout, self.layout.ends.get(state or "", "")
        is_missing = end.isidentifier() and end not in self.types
        if end:
            table = self.variant(finished_at=None if is_missing else sa.literal_column(end))
        else:
            table = self.variant(run_at=None) if state == "blocked" else self.variant()
        table.dates_drops = table.has("finished_at")
        table.uncounted_attempts = state in layout.uncounted
        if state == "done" and layout.retry_column in self.types:
            retry = self.source.alias("retry").c
            is_same = retry[layout.retry_column] == self.own[layout.retry_column]
            where &= ~sa.exists().where(is_same, retry[self.names["id"]] > self.columns["id"])
        return Part(state, table, where, status, value_key(status) in layout.promoted)

    def index_advice(self) -> str:
        if self.layout.indexes is not None:
            quote = self.database.connection.dialect.identifier_preparer.quote
            return self.layout.indexes.format(schema=quote(self.schema or "public"))
        of_sides = (
            create_index(self, name, "order", list(side.indexed))
            for side in self.layout.sides
            if side.indexed and (name := self._real_names.get(side.name))
        )
        # Where jobs wait in other tables, the library has the indexes that this one needs.
        has_own = not any(side.job_column for side in self.layout.sides)
        return " ".join([super().index_advice()] * has_own + [*of_sides])

    def optional(self, usual: str, *columns: str) -> sa.TableClause | None:
        """A table that need not be the library's, if it has those columns and may be read."""
        if usual not in self._optional:
            self._optional[usual] = None
            name = self._find(usual)
            if name and set(columns) <= set(lookup.column_types(self.database, name, self.schema)):
                self._optional[usual] = self.beside(name, *columns)
        return self._optional[usual]

    def _all_of(self, terms: Collection[str], columns: Collection[str] | None = None) -> Test:
        real = set(self.types if columns is None else columns)
        tests = map(conditions.parse, filter(None, terms))
        return Group(True, tuple(t for t in tests if real.issuperset(conditions.columns_in(t))))

    def _find(self, usual: str) -> str | None:
        """The real name of another of the library's tables, if this account may read it."""
        prefix = self.name.removesuffix(self.layout.table)
        name = next((each for each in (prefix + usual, usual) if each in self._beside), None)
        if not name or (
            self.database.backend == "postgresql"
            and not self.database.connection.scalar(_MAY_SELECT, {"name": self.spelt(name)})
        ):
            return None
        self._real_names[usual] = name
        self.tables.append(name)
        return name

    def _open_side(self, side: Side) -> Part | None:
        if not (name := self._find(side.name)):
            if side.is_required:
                raise self._unrecognised(f'there is no table "{side.name}" that it may select from')
            self.unread.append(side.name)
            self.unseen |= {"scheduled", "retrying"} if side.is_promoted else {side.state}
            self.unseen.discard("blocked")
            return None
        types = lookup.column_types(self.database, name, self.schema)
        rows = lookup.clause(self.schema, name, types)
        if missing := [
            c for c in (*side.columns.values(), side.job_column) if c and c not in types
        ]:
            raise self._unrecognised(f'table "{name}" has no column "{missing[0]}"')
        own = {role: rows.c[column] if column else None for role, column in side.columns.items()}
        if side.job_column:
            is_its_job = rows.c[side.job_column] == self.columns["id"]
            table = self.variant(rows.outerjoin(self.source, is_its_job), **own)
        else:
            table = self.variant(rows, **dict.fromkeys([*self.columns, *self.derived]) | own)
        table._take(side.excerpts, rows.c)
        table.uncounted_attempts = side.state in self.layout.uncounted
        where = conditions.to_sql(
            self._all_of([side.condition], types),
            lambda column: rows.c[column],
            lambda _, value: untyped(value),
        )
        return Part(side.state, table, where, None, side.is_promoted)

    def _take(self, excerpts: Mapping[str, Excerpt], columns: Any) -> None:
        backend = self.database.backend
        for role, excerpt in excerpts.items():
            if isinstance(excerpt.text, str):
                text = columns.get(excerpt.text)
            else:
                text = sa.literal_column(excerpt.text[backend]) if "errors" in columns else None
            if text is not None:
                self.derived[role] = _stretches(text, excerpt, backend)
                self.extracts[role] = excerpt.extract

    def _compile(self, query: Query) -> sa.TextClause:
        names = {**self._real_names, "jobs": self.name, "other": self._real_names[query.other]}
        spelt = {key: self.spelt(name).replace(":", r"\:") for key, name in names.items()}
        return sa.text(f"{query.sql.format(**spelt)} LIMIT {20 * MAX_LISTED}")

    def _unrecognised(self, why: str) -> Unreadable:
        place = self.database.place
        return Unreadable(f"unrecognised {self.layout.kind} layout or version: {place}: {why}")


def _stretches(text: Any, excerpt: Excerpt, backend: str) -> sa.ColumnElement[str]:
    text = sa.cast(text, sa.Text) if backend == "postgresql" else text  # It may be JSON.
    find = sa.func.strpos if backend == "postgresql" else sa.func.instr

    def stretch(marker: str) -> sa.ColumnElement[str]:
        if not marker:
            return sa.func.substr(text, 1, excerpt.length, type_=sa.Text)
        start = sa.func.nullif(find(text, marker), 0, type_=sa.Integer) - excerpt.before
        return sa.func.coalesce(sa.func.substr(text, start, excerpt.length), "", type_=sa.Text)

    return reduce(lambda first, second: first.concat(second), map(stretch, excerpt.markers))


class KnownSource(LibrarySource):
    layout: ClassVar[Layout]

    def __init_subclass__(cls) -> None:
        layout = cls.layout
        cls.kind, cls.table_name, cls.usual_schema = layout.kind, layout.table, layout.schema
        cls.columns, cls.states, cls.family = layout.columns, layout.states, layout.family
        cls.table_type = type(f"{cls.__name__}Table", (KnownTable,), {"layout": layout})

    @classmethod
    def owns(cls, table: str, columns: Collection[str], beside: Collection[str]) -> bool:
        layout = cls.layout
        is_named = table.endswith(layout.table) if layout.may_be_prefixed else table == layout.table
        return is_named and all(mark in columns for mark in layout.marks)

    def read(self, now: float, named: Collection[str] = ()) -> Reading:
        reading = super().read(now, named)
        queues = tuple(map(self._with_workers, reading.queues))
        notes = (
            f"The table {name} is missing, or this account may not select from it. "
            "The jobs that it would hold are not counted."
            for name in self._unread
        )
        return replace(reading, queues=queues, notes=(*reading.notes, *notes))

    def _fetch_more(self, table: Table, now: float) -> None:
        assert isinstance(table, KnownTable)

        def ask(query: Query | None) -> Sequence[Any]:
            return self._database.rows(table.queries[query]) if query in table.queries else ()

        def is_silent(beat: object) -> bool:
            return (table.instant("enqueued_at", beat, now) or 0) < now - self.layout.silent_after_s

        self._unread = table.unread
        self._paused = {name for (name,) in ask(self.layout.paused)}
        self._orphans = {str(job) for job, beat in ask(self.layout.heartbeats) if is_silent(beat)}
        self._has_no_worker = any(is_silent(beat) for (beat,) in ask(self.layout.workers))

    def _with_workers(self, queue: QueueReading) -> QueueReading:
        running = self._queue(queue.name).running
        orphans = {row.id for row in running if row.row_id in self._orphans}
        return replace(
            queue,
            jobs=tuple(
                replace(j, orphaned=j.state == "running" and j.id in orphans) for j in queue.jobs
            ),
            paused=queue.name in self._paused,
            workers=() if self._has_no_worker else None,
        )
