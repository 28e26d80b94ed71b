"""A jobs table as it really is: which of the mapped columns exist, and how to read its rows."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from msgspec import Struct

from headway.model.canary import CanaryRows
from headway.model.error_text import without_values
from headway.model.redaction import redact
from headway.sources.base import Unreadable
from headway.sources.sql import conditions, indexes, lookup
from headway.sources.sql.conditions import Now, Test
from headway.sources.sql.database import Database
from headway.sources.sql.parts import Part, exclusive
from headway.sources.sql.settings import SqlSettings, value_key
from headway.sources.sql.times import to_instant, written_like
from headway.sources.tasks import MAX_NAME, task_name

Condition = sa.ColumnElement[bool]

MAX_STATUSES = 40
TIMES = ("enqueued_at", "run_at", "started_at", "finished_at")
_READ = ("id", "queue", *TIMES, "attempts", "task")
_EXTRAS = ("job_id", "earlier_attempts", "expires_at")
"""What only some libraries have, in `derived`."""
_NOT_IN_A_NAME = re.compile(r"""[{(\["'=@\x00-\x1f\ufffd]""")


class Row(Struct, frozen=True):
    id: str | None
    """Of the job, which in some libraries gets a new row for each attempt."""
    queue: str
    enqueued_at: float | None
    run_at: float | None
    started_at: float | None
    finished_at: float | None
    attempts: int
    task: str | None
    error: str | None
    malformed: bool
    row_id: str | None = None
    expires_at: float | None = None

    @property
    def eligible_at(self) -> float | None:
        return max(filter(None, (self.enqueued_at, self.run_at)), default=None)

    @property
    def key(self) -> object:
        """Tells it from other rows, as far as the table allows."""
        return self.id or (self.queue, self.enqueued_at or self.run_at)


class Table:
    is_lenient: ClassVar[bool] = False
    """Whether a column that the settings name may be missing."""
    keeps_all = False
    """The library leaves a row for every job that it has run."""
    retries_anew = False
    """A retry is a new row."""
    dates_deaths = True
    """False if the time of a death may be in any zone."""
    dates_drops = False
    """Every dropped row has a finishing time."""
    promotion_s = 0.0
    """How long the scheduler may take to move a job that is due."""
    is_held_back: sa.ColumnElement[bool] | None = None
    """Whether a waiting row has to wait for a lock that another job has."""
    blind_spots: tuple[str, ...] = ("A table cannot show that a job has run twice.",)

    def __init__(
        self, database: Database, settings: SqlSettings, canaries: CanaryRows | None = None
    ) -> None:
        """Looks the table up. Raises Unreadable if it, or a column that it needs, is missing."""
        self.database = database
        self.canaries = canaries or CanaryRows()
        self._found = found = lookup.look_up(database, settings.table)
        self.schema, self.name, self.types = found.schema, found.name, found.types
        self.real_columns = list(found.types)
        self.tables = [found.name]
        """All that are read."""
        self.names = lookup.column_names(database, settings, found, self.is_lenient)
        if isinstance(self.types.get(self.names.get("task", "")), sa.JSON | sa.LargeBinary):
            del self.names["task"]  # It holds the job, and not a name.
        self.source: sa.FromClause = lookup.clause(found.schema, found.name, found.types)
        self.own = self.source.c
        self.columns: dict[str, sa.ColumnElement[Any]] = {
            role: self.own[column] for role, column in self.names.items()
        }
        zone = UTC if settings.timezone in (None, "UTC") else ZoneInfo(settings.timezone or "")
        self.zones: dict[str, tzinfo] = dict.fromkeys(TIMES, zone)
        """Of times that carry none, by role. All variants share it."""
        self.shift_s = 0.0
        """The offset of a zone that was worked out, and that canaries know nothing of."""
        self._in_utc = {role for role, column in self.names.items() if self._is_in_utc(column)}
        for role, column in self.names.items():
            if database.backend == "mysql" and isinstance(self.types[column], sa.Enum):
                # MySQL sorts these by position, and compares them by name.
                self.columns[role] = sa.cast(self.columns[role], sa.CHAR)
        if self.has("task"):
            task = sa.cast(self.columns["task"], sa.Text)
            self.columns["task"] = sa.func.substr(task, 1, MAX_NAME + 1)
        self.has_serial_id = found.key == [self.names.get("id")] and isinstance(
            self.types[found.key[0]], sa.Integer
        )
        self.derived: dict[str, sa.ColumnElement[Any]] = {}
        """Values that are worked out for each row. Sorting and filtering still use `columns`."""
        self.extracts: dict[str, Callable[[str], str | None]] = {}
        """For a value that has to be picked out of the text that is read for it."""
        self.uncounted_attempts = 0
        self._states = settings.states.by_value()
        self._examples: dict[str, object] = {}
        given = self._given_tests(settings)
        self.tests, self._rest = exclusive(given, self.has("status"))
        is_plain = "done" in given and "pending" not in given
        self._unended = conditions.opposite(given["done"]) if is_plain else None
        self.unseen = set() if self.has("status") else {"running", "dead"} - self.tests.keys()
        """The states that the table cannot show."""

    @property
    def waiting_order(self) -> list[str]:
        return list(filter(self.has, ("queue", "run_at", "enqueued_at")))

    @property
    def can_look_up(self) -> bool:
        """Whether an id finds its row after it has been made text, which bytes do not."""
        kind = self.types.get(self.names.get("id", ""))
        return isinstance(kind, sa.Integer | sa.Numeric | sa.String | sa.Uuid)

    def value(self, role: str) -> sa.Label[Any]:
        return self.derived.get(role, self.columns.get(role, sa.null())).label(f"the_{role}")

    def has(self, role: str) -> bool:
        return role in self.columns

    def first_of(self, *roles: str) -> str:
        return next(filter(self.has, (*roles, "enqueued_at", "run_at", "finished_at")))

    def equals(self, role: str, value: object) -> Condition:
        column = self.columns[role]
        return column.is_(None) if value is None else column == untyped(value)

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self.source)

    def statuses(self) -> list[object]:
        """The values in use, found by stepping through an index without reading all of it."""
        status, found = self.columns["status"], list[object]()
        query = self.select(status).order_by(status).limit(1)
        after: Condition = status.is_not(None)
        while len(found) < MAX_STATUSES and (rows := self.database.rows(query.where(after))):
            found.append(rows[0][0])
            after = status > untyped(found[-1])
        return found

    def parts(self, now: float) -> list[Part]:
        parts = [
            self.part(state, self.where(test, now))._replace(nearly=self._nearly(state, now))
            for state, test in self.tests.items()
        ]
        if not self.has("status"):
            return parts
        rest = self.where(self._rest, now)
        nulls = [None] if self.names["status"] in self._found.nullable else []
        for status in (*self.statuses(), *nulls):
            where, state = self.equals("status", status) & rest, self.state_of(status)
            may_be_none = status is None or (self.tests and not state)
            if not may_be_none or self._has_rows(where):
                parts.append(self.part(state, where, status))
        return parts

    def state_of(self, status: object) -> str | None:
        return None if status is None else self._states.get(value_key(status))

    def part(self, state: str | None, where: Condition, status: object = None) -> Part:
        """With the table as it is to be read for that state."""
        if state != "dead" or not self.has("failed_at"):
            return Part(state, self, where, status)
        table = self.variant(finished_at=self.columns["failed_at"])
        if self.has("finished_at"):
            ends = self.columns["failed_at"], self.columns["finished_at"]
            table.columns["finished_at"] = sa.func.coalesce(*ends)
        table._in_utc = self._in_utc | ({"finished_at"} if "failed_at" in self._in_utc else set())
        return Part(state, table, where, status)

    def variant(self, source: sa.FromClause | None = None, **columns: Any) -> Self:
        """A copy with other columns in some roles. A role that is given None is not read."""
        table = copy.copy(self)
        table.source = self.source if source is None else source
        table.columns = {k: v for k, v in (self.columns | columns).items() if v is not None}
        table.derived = {k: v for k, v in self.derived.items() if k not in columns}
        table.extracts = {k: v for k, v in self.extracts.items() if k not in columns}
        return table

    def where(self, test: Test, now: float) -> Condition:
        def value(name: str, given: object) -> Any:
            return self._now_in(name, now) if isinstance(given, Now) else untyped(given)

        return conditions.to_sql(test, lambda name: self.own[self.real_name(name)], value)

    def real_name(self, column: str) -> str:
        return lookup.match(column, self.types) or column

    def can_be_indexed(self, column: str) -> bool:
        kind = self.types[column]
        is_long = isinstance(kind, sa.String) and not kind.length
        return not (isinstance(kind, sa.JSON) or (is_long and self.database.backend == "mysql"))

    def fetch(
        self, where: Iterable[Condition], order: Iterable[Any], limit: int, errors: bool = True
    ) -> Sequence[Any]:
        query = self.select(*map(self.value, self._roles()))
        if errors and (self.has("error") or "error" in self.derived):
            query = query.add_columns(*self._error_ends())
        return self.database.rows(query.where(*where).order_by(*order).limit(limit))

    def fetch_outermost(
        self, where: Iterable[Condition], groups: list[Any], order: list[Any]
    ) -> list[tuple[Sequence[Any], int, int]]:
        """The first and the last row of each group, each with its place and the group's size."""
        query = self.select(
            *map(self.value, self._roles()),
            sa.func.row_number().over(partition_by=groups, order_by=order).label("place"),
            sa.func.count().over(partition_by=groups).label("size"),
        )
        if canaries := [untyped(row.id) for row in self.canaries.out.values()]:
            query = query.where(self.columns["id"].not_in(canaries))
        rows = query.where(*where).subquery()
        outermost = sa.select(rows).where((rows.c.place == 1) | (rows.c.place == rows.c.size))
        return [(row[:-2], row[-2], row[-1]) for row in self.database.rows(outermost)]

    def existing(self, row_ids: Iterable[str]) -> set[str]:
        """Those that are still in the table, in whatever state."""
        column = self.columns["id"]
        is_number = isinstance(self.types[self.names["id"]], sa.Integer)
        wanted = [int(each) if is_number and each.isdecimal() else each for each in row_ids]
        query = self.select(column).where(column.in_([*map(untyped, wanted)]))
        return {str(found) for (found,) in self.database.rows(query.distinct())}

    def parse(self, fetched: Iterable[Any], now: float) -> list[Row]:
        """Canaries are left out."""
        roles = self._roles()
        rows = (self._row(roles, values, now) for values in fetched)
        return [row for row in rows if not self._is_canary(row)]

    def count_canaries(self, queue: str, where: Iterable[Condition], now: float) -> int:
        if not (canary := self.canaries.out.get(queue)):
            return 0
        fetched = self.fetch([*where, self.equals("id", canary.id)], [], 1, errors=False)
        return len(fetched) - len(self.parse(fetched, now))

    def queue_name(self, value: object) -> str:
        return self.name if value is None or value == "" else str(value)

    def zone_of(self, role: str) -> tzinfo:
        return UTC if role in self._in_utc else self.zones.get(role, self.zones["enqueued_at"])

    def takes_a_zone(self, role: str) -> bool:
        return self.has(role) and role not in self._in_utc

    def instant(self, role: str, value: object, now: float) -> float | None:
        try:
            return to_instant(value, self.zone_of(role), now)
        except ValueError:
            return None

    def as_time(self, role: str, example: object, instant: float) -> sa.BindParameter[Any]:
        return untyped(written_like(example, instant, self.zone_of(role)))

    def spelt(self, name: str) -> str:
        """A table of this schema, as SQL names it."""
        table = sa.table(sa.quoted_name(name, True), schema=self.schema)
        return self.database.connection.dialect.identifier_preparer.format_table(table)

    def index_advice(self) -> str:
        return indexes.index_advice(self)

    def _nearly(self, state: str, now: float) -> Condition | None:
        """Most rows that have not ended are waiting."""
        if state != "pending" or not self._unended:
            return None
        return self.where(self._unended, now)

    def _given_tests(self, settings: SqlSettings) -> dict[str, Test]:
        tests = {
            state: conditions.parse(text) for state, text in settings.conditions.given().items()
        }
        for state, test in tests.items():
            for name in conditions.columns_in(test):
                if not lookup.match(name, self.types):
                    raise Unreadable(
                        f'{self.database.place}: table "{settings.table}" has no column "{name}" '
                        f"for conditions.{state}{lookup.hint(name, self.types)}"
                    )
        return tests

    def _is_in_utc(self, column: str) -> bool:
        """MySQL gives such a time in the session's zone, which is ours."""
        return self.database.backend == "mysql" and isinstance(self.types[column], sa.TIMESTAMP)

    def _has_rows(self, where: Condition) -> bool:
        status = self.columns["status"]
        return bool(self.database.rows(self.select(status).where(where).order_by(status).limit(1)))

    def _now_in(self, name: str, now: float) -> Any:
        """The present, in the form of a column's times. Null while there is none to show that."""
        name = self.real_name(name)
        kind, column = self.types[name], self.own[name]
        if isinstance(kind, sa.DateTime) and self.database.backend != "sqlite":
            self._examples[name] = "2000-01-01 00:00:00" + "+00:00" * bool(kind.timezone)
        if name not in self._examples:
            is_set = column > untyped("1" if isinstance(kind, sa.String) else 0)
            for (value,) in self.database.rows(self.select(column).where(is_set).limit(20)):
                if 0 < (self.instant("run_at", value, now) or 0) < 1e11:
                    self._examples[name] = value
        if name not in self._examples:
            return sa.literal_column("NULL")
        zone = UTC if self._is_in_utc(name) else self.zones["run_at"]
        return untyped(written_like(self._examples[name], now, zone))

    def _roles(self) -> tuple[str, ...]:
        return (*_READ, *(role for role in _EXTRAS if role in self.derived))

    def _is_canary(self, row: Row) -> bool:
        return self.canaries.includes(row.id, row.enqueued_at and row.enqueued_at + self.shift_s)

    def _error_ends(self) -> list[sa.Label[Any]]:
        """The start of the error or, of a Python traceback, the end, where the reason is."""
        if "error" in self.extracts:
            return [self.value("error")]
        error = sa.cast(self.derived.get("error", self.columns["error"]), sa.Text)
        sqlite = self.database.backend == "sqlite"
        end = sa.func.substr(error, -400) if sqlite else sa.func.right(error, 400)
        is_traceback = error.like("Traceback%")
        return [
            sa.case((~is_traceback, sa.func.substr(error, 1, 400))).label("error_start"),
            sa.case((is_traceback, end)).label("error_end"),
        ]

    def _row(self, roles: tuple[str, ...], values: Sequence[Any], now: float) -> Row:
        given = dict(zip((*roles, "error", "error_end"), values, strict=False))
        for role, extract in self.extracts.items():
            given[role] = extract(text) if isinstance(text := given.get(role), str) else None
        times: list[float | None] = []
        malformed = False
        for role in TIMES:
            try:
                value = given[role]
                times.append(None if value is None else to_instant(value, self.zone_of(role), now))
            except ValueError:
                times.append(None)
                malformed = True
        try:
            attempts = self._attempts(given)
        except (ValueError, TypeError, OverflowError):
            attempts, malformed = 0, True
        enqueued_at, run_at, started_at, finished_at = times
        row_id = None if given["id"] is None else str(given["id"])
        return Row(
            given.get("job_id") or row_id,
            self.queue_name(given["queue"]),
            enqueued_at,
            run_at,
            started_at,
            finished_at,
            attempts,
            _task(given["task"]),
            _one_line(given.get("error"), given.get("error_end")),
            malformed
            or not (enqueued_at or run_at or (finished_at and not self.has("enqueued_at"))),
            row_id,
            self.instant("run_at", expiry, now) if (expiry := given.get("expires_at")) else None,
        )

    def _attempts(self, given: Mapping[str, Any]) -> int:
        counted = int(given["attempts"] or 0) + int(given.get("earlier_attempts") or 0)
        return max(0, counted) + self.uncounted_attempts


def untyped(value: object) -> sa.BindParameter[Any]:
    """A parameter that the database reads as the column's own type, be that an enum or a time."""
    return sa.bindparam(None, value, type_=sa.types.NullType())


def _task(text: str | None) -> str | None:
    """In some tables a column of such a name holds the whole job, with its arguments."""
    if not text or len(text) > MAX_NAME or _NOT_IN_A_NAME.search(text):
        return None
    return task_name(text.strip())


def _one_line(start: str | None = None, end: str | None = None) -> str | None:
    if end and len(end) == 400 and "\n" not in end.strip():
        # The database has cut the line, maybe inside a credential or the word that names one.
        end = "…" + "".join(end.split(maxsplit=2)[2:])
    lines = redact(end or start or "").strip().splitlines()
    return without_values(lines[-1 if end else 0].strip())[:160] if lines else None
