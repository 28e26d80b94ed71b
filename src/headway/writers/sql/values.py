"""Values in the form that one table has for them, which is learnt from its own rows."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from headway.sources.sql.settings import SqlSettings, value_key
from headway.sources.sql.table import Table, untyped
from headway.writers.base import Refused

Values = dict[str, sa.BindParameter[Any]]
"""By the column's name."""

EXAMPLES = 20
_TIMES = ("enqueued_at", "run_at", "finished_at")


class Forms:
    def __init__(self, table: Table, settings: SqlSettings) -> None:
        self.table, self._settings = table, settings
        inspector = sa.inspect(table.database.connection)
        self.columns = {c["name"]: c for c in inspector.get_columns(table.name, table.schema)}
        self.target = sa.table(
            sa.quoted_name(table.name, True),
            *(sa.column(sa.quoted_name(name, True)) for name in self.columns),
            schema=table.schema,
        )
        self._examples: dict[str, object] = {}
        self._no_queue: list[object] = []
        self._statuses: list[object] = []

    def learn(self, now: float) -> None:
        """A table that deletes finished rows is often empty, so earlier examples are kept."""
        table = self.table
        roles = list(filter(table.has, (*_TIMES, "queue")))
        query = table.select(*(table.columns[role].label(f"the_{role}") for role in roles))
        for row in table.database.rows(query.limit(EXAMPLES)):
            for role, value in zip(roles, row, strict=True):
                if role == "queue" and value in (None, ""):
                    self._no_queue = [value]
                elif role != "queue" and 0 < (table.instant(role, value, now) or 0) < 1e11:
                    self._examples[role] = value
        self._statuses = table.statuses() or self._statuses

    def named(self, **by_role: object) -> Values:
        """Roles that the table lacks are left out, and so is a null where it allows none."""
        names = self.table.names
        return {
            names[role]: value if isinstance(value, sa.BindParameter) else untyped(value)
            for role, value in by_role.items()
            if role in names and (value is not None or self.columns[names[role]]["nullable"])
        }

    def statuses(self, *states: str) -> list[object]:
        """The values in use that mean one of those states."""
        meanings = self._settings.states.by_value()
        return [value for value in self._statuses if meanings.get(value_key(value)) in states]

    def status(self, state: str) -> object:
        """The first value that is configured for it, spelt as the table would."""
        values = getattr(self._settings.states, state)
        if values == ():
            raise Refused(f"no value means {state}: set `states.{state}`")
        wanted = values[0] if isinstance(values, tuple) else values
        known = [*self._statuses, *getattr(self._type("status"), "enums", ())]
        if same := [value for value in known if value_key(value) == value_key(wanted)]:
            return same[0]
        shouts = known and all(str(value).isupper() for value in known)
        return wanted.upper() if shouts and isinstance(wanted, str) else wanted

    def time(
        self, role: str, instant: float, zoned: Table | None = None
    ) -> sa.BindParameter[Any] | None:
        """`zoned` is the table with the zones that were worked out for it."""
        if not self.table.has(role):
            return None
        kind = type(self._type(role))
        alike = (value for r, value in self._examples.items() if type(self._type(r)) is kind)
        example = self._examples.get(role) or next(alike, None) or _usual(self._type(role))
        return (zoned or self.table).as_time(role, example, instant)

    def new_row(
        self, queue: str, at: float, given: Mapping[str, object], setting: str, zoned: Table
    ) -> Values:
        """Raises Refused if the table needs more than is `given` by that setting."""
        is_unnamed = queue == self.table.name and self._no_queue
        values = self.named(
            queue=self._no_queue[0] if is_unnamed else queue,
            status=self.status("pending"),
            enqueued_at=self.time("enqueued_at", at, zoned),
            run_at=self.time("run_at", at, zoned),
            attempts=0,
        )
        if not isinstance(kind := self._type("id"), sa.Integer):
            is_short = (getattr(kind, "length", None) or 36) < 36
            values |= self.named(id=uuid.uuid4().hex if is_short else str(uuid.uuid4()))
        by_lower = {name.lower(): name for name in self.columns}
        for name, value in given.items():
            if name.lower() not in by_lower:
                raise Refused(f'the table has no column "{name}", which `{setting}` sets')
            values[by_lower[name.lower()]] = untyped(value)
        if missing := [name for name in self.columns if name not in values and self._needs(name)]:
            raise Refused(f"`{setting}` must give a value for {', '.join(missing)}")
        return values

    def _needs(self, name: str) -> bool:
        column = self.columns[name]
        made = column.get("default") is not None or "computed" in column or "identity" in column
        return not (column["nullable"] or made or name == self.table.names["id"])

    def _type(self, role: str) -> Any:
        return self.columns[self.table.names[role]]["type"]


def is_an_id(text: str, kind: Any) -> bool:
    """Text that is no value of the column's type would be an error, or in MySQL another row."""
    if not isinstance(kind, sa.Integer | sa.Uuid):
        return True
    with suppress(ValueError):
        value = kind.python_type(text)
        return str(value) == text.lower() and not (isinstance(value, int) and abs(value) >= 2**63)
    return False


def _usual(kind: Any) -> object:
    """A time as a column of that type most often has it."""
    with suppress(NotImplementedError):
        if kind.python_type.__name__ in ("int", "float", "Decimal"):
            return 1e9
    return "2000-01-01 00:00:00" + "+00:00" * bool(getattr(kind, "timezone", False))
