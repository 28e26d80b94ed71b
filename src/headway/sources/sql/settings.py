"""Which table holds the jobs, and what its columns and state values mean."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from msgspec.structs import asdict

from headway.model.settings import Settings
from headway.sources.base import SourceSettings
from headway.sources.sql.conditions import parse
from headway.sources.sql.database import parse_url

Values = str | int | tuple[str | int, ...]
_FILLED_IN = ("id", "queue", "status", "enqueued_at", "run_at")


class Columns(Settings, frozen=True, kw_only=True):
    id: str = "id"
    queue: str = "queue"
    status: str = "status"
    enqueued_at: str = "enqueued_at"
    run_at: str = "run_at"
    started_at: str = "started_at"
    finished_at: str = "finished_at"
    failed_at: str = ""
    attempts: str = "attempts"
    error: str = "error"
    task: str = "task"

    def problems(self) -> Iterator[tuple[str, str]]:
        if not (self.enqueued_at or self.run_at):
            yield "enqueued_at", "cannot be empty unless there is a run_at"


class States(Settings, frozen=True, kw_only=True):
    pending: Values = "pending"
    running: Values = "running"
    retrying: Values = "retrying"
    done: Values = "done"
    dead: Values = "dead"
    dropped: Values = ("cancelled", "canceled", "expired")

    def problems(self) -> Iterator[tuple[str, str]]:
        taken: dict[str, str] = {}
        for value, state in self._pairs():
            if not _is_default(value, state) and taken.setdefault(value, state) != state:
                yield state, f'"{value}" already means {taken[value]}'

    def by_value(self) -> dict[str, str]:
        """The state for each value, in lower case. A value that was set wins over a default."""
        return dict(sorted(self._pairs(), key=lambda pair: not _is_default(*pair)))

    def _pairs(self) -> Iterator[tuple[str, str]]:
        for state, values in asdict(self).items():
            for value in values if isinstance(values, tuple) else [values]:
                yield value_key(value), state


def _is_default(value: str, state: str) -> bool:
    return (value, state) in States()._pairs()


class Conditions(Settings, frozen=True, kw_only=True):
    pending: str = ""
    running: str = ""
    retrying: str = ""
    done: str = ""
    dead: str = ""
    dropped: str = ""

    def problems(self) -> Iterator[tuple[str, str]]:
        for state, text in self.given().items():
            try:
                parse(text)
            except ValueError as error:
                yield state, str(error)

    def given(self) -> dict[str, str]:
        return {state: text for state, text in asdict(self).items() if text}


class SqlSettings(SourceSettings, frozen=True, kw_only=True):
    table: str = "jobs"
    columns: Columns = Columns()
    states: States = States()
    conditions: Conditions = Conditions()
    timezone: str | None = None
    write_url: str = ""
    canary_row: dict[str, str | int | float | bool] | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        for key in ("url", "write_url") if self.write_url else ("url",):
            try:
                parse_url(getattr(self, key))
            except ValueError as error:
                yield key, str(error)
        given = [name.lower() for name in self.canary_row or ()]
        for role in _FILLED_IN:
            if (name := getattr(self.columns, role)).lower() in given:
                yield "canary_row", f'leave "{name}" out: Headway fills it in'
        if not self.table:
            yield "table", "cannot be empty"
        yield from zone_problems(self.timezone)

    def name_among_several(self) -> str:
        return self.table


def zone_problems(name: str | None) -> Iterator[tuple[str, str]]:
    try:
        ZoneInfo("UTC" if name is None else name)
    except (KeyError, ValueError, OSError):
        yield "timezone", f'"{name}" is not a time zone such as "Europe/Prague"'


def value_key(value: object) -> str:
    return str(value).strip().lower()
