"""A jobs table as it really is: which of the mapped columns exist, and how to read its rows."""

import difflib
import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import asdict

from headway.model.canary import CanaryRows
from headway.model.redaction import redact
from headway.sources.base import Unreadable
from headway.sources.sql.database import Database
from headway.sources.sql.settings import REQUIRED, SqlSettings
from headway.sources.sql.times import to_instant, written_like
from headway.sources.tasks import MAX_NAME, task_name

Condition = sa.ColumnElement[bool]

MAX_STATUSES = 40
_TIMES = ("enqueued_at", "run_at", "started_at", "finished_at")
_READ = ("id", "queue", *_TIMES, "attempts", "task")
_NOT_IN_A_NAME = re.compile(r"""[{(\["'=@\x00-\x1f\ufffd]""")

# Columns that we never read may have types that SQLAlchemy does not know.
warnings.filterwarnings("ignore", "Did not recognize type", sa.exc.SAWarning)


class Row(Struct, frozen=True):
    id: str | None
    queue: str
    enqueued_at: float | None
    run_at: float | None
    started_at: float | None
    finished_at: float | None
    attempts: int
    task: str | None
    error: str | None
    malformed: bool

    @property
    def eligible_at(self) -> float | None:
        return max(filter(None, (self.enqueued_at, self.run_at)), default=None)

    @property
    def key(self) -> object:
        """Tells it from other rows, as far as the table allows."""
        return self.id or (self.queue, self.enqueued_at)


class Table:
    def __init__(
        self, database: Database, settings: SqlSettings, canaries: CanaryRows | None = None
    ) -> None:
        """Looks the table up. Raises Unreadable if it, or a column that it needs, is missing."""
        self.database = database
        self.canaries = canaries or CanaryRows()
        schema, name, types, key = _look_up(database, settings.table)
        self.real_columns = list(types)
        self.schema, self.name = schema, name
        self.names = _column_names(database, settings, list(types), key)
        if isinstance(types.get(self.names.get("task", "")), sa.JSON | sa.LargeBinary):
            del self.names["task"]  # It holds the job, and not a name.
        # Columns are named with their table, or SQLite would take a missing one for a string.
        self.source: sa.FromClause = sa.table(
            sa.quoted_name(name, True),
            *(sa.column(sa.quoted_name(column, True)) for column in set(self.names.values())),
            schema=schema,
        )
        self.columns: dict[str, sa.ColumnElement[Any]] = {
            role: self.source.c[column] for role, column in self.names.items()
        }
        zone = UTC if settings.timezone == "UTC" else ZoneInfo(settings.timezone)
        self._zones: dict[str, tzinfo] = dict.fromkeys(_TIMES, zone)
        for role, column in self.names.items():
            if database.backend == "mysql" and isinstance(types[column], sa.TIMESTAMP):
                self._zones[role] = UTC  # It comes in the session's zone.
            if database.backend == "mysql" and isinstance(types[column], sa.Enum):
                # MySQL sorts these by position, and compares them by name.
                self.columns[role] = sa.cast(self.columns[role], sa.CHAR)
        if self.has("task"):
            task = sa.cast(self.columns["task"], sa.Text)
            self.columns["task"] = sa.func.substr(task, 1, MAX_NAME + 1)
        self.has_serial_id = key == [self.names.get("id")] and isinstance(types[key[0]], sa.Integer)
        self.waiting_order = list(filter(self.has, ("queue", "run_at", "enqueued_at")))
        self.derived: dict[str, sa.ColumnElement[Any]] = {}
        """Values that are worked out for each row. Sorting and filtering still use `columns`."""

    def value(self, role: str) -> sa.Label[Any]:
        return self.derived.get(role, self.columns.get(role, sa.null())).label(f"the_{role}")

    def of_done(self) -> "Table":
        """Where finished rows can be sorted by when they finished."""
        return self

    def has(self, role: str) -> bool:
        return role in self.columns

    def first_of(self, *roles: str) -> str:
        return next(filter(self.has, (*roles, "enqueued_at")))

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

    def fetch(
        self, where: Iterable[Condition], order: Iterable[Any], limit: int, errors: bool = True
    ) -> Sequence[Any]:
        query = self.select(*map(self.value, _READ))
        query = query.add_columns(*self._error_ends()) if errors and self.has("error") else query
        return self.database.rows(query.where(*where).order_by(*order).limit(limit))

    def fetch_outermost(
        self, where: Iterable[Condition], groups: list[Any], order: list[Any]
    ) -> list[tuple[Sequence[Any], int, int]]:
        """The first and the last row of each group, each with its place and the group's size."""
        query = self.select(
            *map(self.value, _READ),
            sa.func.row_number().over(partition_by=groups, order_by=order).label("place"),
            sa.func.count().over(partition_by=groups).label("size"),
        )
        if canaries := [untyped(row.id) for row in self.canaries.out.values()]:
            query = query.where(self.columns["id"].not_in(canaries))
        rows = query.where(*where).subquery()
        outermost = sa.select(rows).where((rows.c.place == 1) | (rows.c.place == rows.c.size))
        return [(row[:-2], row[-2], row[-1]) for row in self.database.rows(outermost)]

    def parse(self, fetched: Iterable[Any], now: float) -> list[Row]:
        """Canaries are left out."""
        rows = (self._row(values, now) for values in fetched)
        return [row for row in rows if not self.canaries.includes(row.id, row.enqueued_at)]

    def count_canaries(self, queue: str, where: Iterable[Condition], now: float) -> int:
        if not (canary := self.canaries.out.get(queue)):
            return 0
        fetched = self.fetch([*where, self.equals("id", canary.id)], [], 1, errors=False)
        return len(fetched) - len(self.parse(fetched, now))

    def queue_name(self, value: object) -> str:
        return self.name if value is None or value == "" else str(value)

    def instant(self, role: str, value: object, now: float) -> float | None:
        try:
            return to_instant(value, self._zones[role], now)
        except ValueError:
            return None

    def as_time(self, role: str, example: object, instant: float) -> sa.BindParameter[Any]:
        return untyped(written_like(example, instant, self._zones[role]))

    def spelt(self, name: str) -> str:
        """A table of this schema, as SQL names it."""
        table = sa.table(sa.quoted_name(name, True), schema=self.schema)
        return self.database.connection.dialect.identifier_preparer.format_table(table)

    def index_advice(self) -> str:
        quote = self.database.connection.dialect.identifier_preparer
        finished = self.first_of("finished_at")
        indexes = {
            "waiting": ["status", *self.waiting_order],
            "done": ["status", finished],
        }
        if not self.has_serial_id:
            indexes["new"] = ["enqueued_at"]
        create = "CREATE INDEX" + " CONCURRENTLY" * (self.database.backend == "postgresql")
        return " ".join(
            f"{create} {quote.quote(f'{self.name[:40]}_headway_{purpose}')} "
            f"ON {self.spelt(self.name)} "
            f"({', '.join(quote.quote(self.names[role]) for role in roles)});"
            for purpose, roles in indexes.items()
        )

    def _error_ends(self) -> list[sa.Label[Any]]:
        """The start of the error or, of a Python traceback, the end, where the reason is."""
        error = sa.cast(self.derived.get("error", self.columns["error"]), sa.Text)
        sqlite = self.database.backend == "sqlite"
        end = sa.func.substr(error, -400) if sqlite else sa.func.right(error, 400)
        is_traceback = error.like("Traceback%")
        return [
            sa.case((~is_traceback, sa.func.substr(error, 1, 400))).label("error_start"),
            sa.case((is_traceback, end)).label("error_end"),
        ]

    def _row(self, values: Sequence[Any], now: float) -> Row:
        row_id, queue, *written, attempts, task = values[: len(_READ)]
        times: list[float | None] = []
        malformed = False
        for role, value in zip(_TIMES, written, strict=True):
            try:
                times.append(None if value is None else to_instant(value, self._zones[role], now))
            except ValueError:
                times.append(None)
                malformed = True
        try:
            attempts = max(0, int(attempts or 0))
        except (ValueError, TypeError, OverflowError):
            attempts, malformed = 0, True
        enqueued_at, run_at, started_at, finished_at = times
        return Row(
            None if row_id is None else str(row_id),
            self.queue_name(queue),
            enqueued_at,
            run_at,
            started_at,
            finished_at,
            attempts,
            _task(task),
            _one_line(*values[len(_READ) :]),
            malformed or not (enqueued_at or run_at),
        )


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
    return lines[-1 if end else 0].strip()[:160] if lines else None


def _look_up(database: Database, wanted: str) -> tuple[str | None, str, dict[str, Any], list[str]]:
    """The table's schema, name, column types and primary key."""
    inspector = sa.inspect(database.connection)
    schema, name = None, wanted
    if "." in wanted and wanted.partition(".")[0] in inspector.get_schema_names():
        schema, _, name = wanted.partition(".")
    names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
    if not (found := _match(name, names)):
        raise Unreadable(f'{database.place}: there is no table "{wanted}"{_hint(name, names)}')
    types = column_types(database, found, schema)
    return schema, found, types, inspector.get_pk_constraint(found, schema)["constrained_columns"]


def column_types(database: Database, table: str, schema: str | None = None) -> dict[str, Any]:
    columns = sa.inspect(database.connection).get_columns(table, schema)
    return {column["name"]: column["type"] for column in columns}


def _column_names(
    database: Database, settings: SqlSettings, real: list[str], key: list[str]
) -> dict[str, str]:
    names, missing = {}, []
    for role, wanted in asdict(settings.columns).items():
        if found := _match(wanted, real):
            names[role] = found
        elif role in REQUIRED or wanted not in (role, ""):
            missing.append(f'no column "{wanted}" for columns.{role}{_hint(wanted, real)}')
    if missing:
        raise Unreadable(f'{database.place}: table "{settings.table}" has {"; ".join(missing)}')
    if len(key) == 1:
        names.setdefault("id", key[0])
    return names


def _match(wanted: str, real: list[str]) -> str | None:
    return wanted if wanted in real else {name.lower(): name for name in real}.get(wanted.lower())


def _hint(wanted: str, real: list[str]) -> str:
    nearest = difflib.get_close_matches(wanted, real, n=1, cutoff=0)
    return f' (the nearest is "{nearest[0]}")' if nearest else ""
