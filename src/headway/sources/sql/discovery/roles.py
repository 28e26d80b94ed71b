"""Which column of a table has which role, by the columns' names, types and values."""

import re
import time
from collections.abc import Collection, Sequence
from datetime import UTC
from statistics import median
from typing import Any

from headway.sources.sql.discovery import words
from headway.sources.sql.discovery.catalogue import Listed
from headway.sources.sql.times import to_instant

Sample = list[dict[str, Any]]

MOST_STATES = 12
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800


def instant(value: object) -> float | None:
    try:
        return to_instant(value, UTC, 0)
    except ValueError:
        return None


class Roles:
    """With an empty sample, it goes by names and types alone."""

    def __init__(self, table: Listed, sample: Sample) -> None:
        self.table, self.sample = table, sample
        self._names = {column: words.plain(column) for column in table.columns}
        self.of: dict[str, str] = {}
        """The column for each role. There are more roles here than in the settings."""
        self.times = [column for column in table.columns if self._is_time(column)]
        self._name_times()
        self._take("id", words.ID, ("int", "text", "other"))
        if len(table.key) == 1 and table.key[0] not in self.of.values():
            self.of["id"] = table.key[0]
        self._find_status()
        self._take("max_attempts", words.MAX_ATTEMPTS, ("int", "float"))
        self._take("attempts", words.ATTEMPTS, ("int", "float"))
        self._take("owner", words.OWNER, ("text", "int", "other"))
        for state, pattern in words.FLAGS.items():
            self._take(f"is_{state}", [pattern], ("bool", "int"))
        self._take("is_success", [words.SUCCESS_FLAG], ("bool", "int"))
        self._take("queue", words.QUEUE, ("text",))
        self._take("error", words.ERROR, ("text", "json"))
        self._take("payload", words.PAYLOAD, ("text", "json", "other"))
        self._take("task", words.TASK[:2], ("text",))
        self._take_if_repeated("task", words.TASK[2])
        self._place_times()

    def values(self, column: str, rows: Sample | None = None) -> list[Any]:
        given = (row.get(column) for row in (self.sample if rows is None else rows))
        return [value for value in given if value not in (None, "")]

    def is_set(self, role: str, row: dict[str, Any]) -> bool:
        value = row.get(self.of.get(role, ""))
        return bool(instant(value) if self.of.get(role) in self.times else value)

    def unexplained(self) -> list[str]:
        """The columns with no role that may mark a row as finished."""
        return [
            column
            for column, kind in self.table.columns.items()
            if column not in self.of.values()
            and (
                kind == "bool"
                or (column in self._unnamed and self._filled(column) < max(1, len(self.sample)))
            )
        ]

    def _filled(self, column: str) -> int:
        return sum(bool(instant(value)) for value in self.values(column))

    def _is_time(self, column: str) -> bool:
        kind, name = self.table.columns[column], self._names[column]
        if kind == "time":
            return True
        if kind not in ("int", "float", "text") or re.search(r"(^| )(id|by|key)$", name):
            return False
        if name.endswith(" at") and self._time_role(column):
            return True
        if values := [value for value in self.values(column) if value not in (0, "0")]:
            are_times = [_YEAR_2000 < (instant(value) or 0) < _YEAR_2100 for value in values]
            return sum(are_times) > 0.8 * len(values)
        is_other = any(re.search(pattern, name) for pattern in words.FLAGS.values())
        return bool(re.search(words.TIME_NAME, name) and self._time_role(column)) and not is_other

    def _time_role(self, column: str) -> tuple[int, str] | None:
        for role, patterns in words.TIMES.items():
            for rank, pattern in enumerate(patterns):
                if re.search(pattern, self._names[column]):
                    return rank, role
        return None

    def _name_times(self) -> None:
        self._unnamed = [column for column in self.times if not self._time_role(column)]
        named = [(fit, column) for column in self.times if (fit := self._time_role(column))]
        for (_, role), column in sorted(named, key=lambda each: each[0][0]):
            self.of.setdefault(role, column)
        # Every row must have a time of arrival, and one of queueing may be set later.
        added = [column for (_, role), column in named if role == "enqueued_at"]
        if added and len(self.values(self.of["enqueued_at"])) < max(1, len(self.sample)):
            others = (column for column in added if column != self.of["enqueued_at"])
            self.of["enqueued_at"] = next(others, self.of["enqueued_at"])

    def _place_times(self) -> None:
        """Times whose names say nothing: a job is added, then started, then finished."""

        def by_age(column: str) -> tuple[int, float]:
            times = {n: at for n, row in enumerate(self.sample) if (at := instant(row.get(column)))}
            gaps = [at - earliest[n] for n, at in times.items()]
            return -len(times), median(gaps) if gaps else 0

        earliest = [
            min(filter(None, (instant(row.get(column)) for column in self.times)), default=0)
            for row in self.sample
        ]
        free = sorted(self._unnamed, key=by_age)
        always = [column for column in free if -by_age(column)[0] == len(self.sample)]
        if always and "enqueued_at" not in self.of:
            self.of["enqueued_at"] = always[0]
        states: dict[str | None, Sample] = {}
        for row in self.sample:
            status = row.get(self.of.get("status", ""))
            states.setdefault(words.state_meant_by(status), []).append(row)
        if not any(states):
            steps = [column for column in free if column not in always and self._is_a_step(column)]
            if 0 < len(steps) <= 2 and not self.of.keys() & {"finished_at", "is_done"}:
                self.of["finished_at"] = steps[-1]
                for column in steps[:-1]:
                    self.of.setdefault("started_at", column)
            return
        for column in (column for column in free if column not in always):
            pending, running, done = (
                self.values(column, states.get(state, []))
                for state in ("pending", "running", "done")
            )
            if not pending and (running or done):
                later = [c for c in free[free.index(column) + 1 :] if self.values(c)]
                is_start = running or (later and "started_at" not in self.of)
                self.of.setdefault("started_at" if is_start else "finished_at", column)

    def _is_a_step(self, column: str) -> bool:
        """Whether it is stamped on a row some time after that was added, and never in advance."""
        added = self.of.get("enqueued_at", "")
        pairs = [(instant(row.get(added)), instant(row.get(column))) for row in self.sample]
        fits = [since - 1 <= at <= time.time() + 60 for since, at in pairs if since and at]
        return bool(fits) and all(fits)

    def _find_status(self) -> None:
        """One with familiar values wins, whatever it is called."""

        def merit(column: str) -> float:
            values = set(map(str, self.values(column)))
            known = [value for value in values if words.state_meant_by(value)]
            ranks = (
                n for n, name in enumerate(words.STATUS) if re.search(name, self._names[column])
            )
            named = 2 - next(ranks, 2)
            if len(values) > (3 * MOST_STATES if named else MOST_STATES):
                return 0
            is_familiar = 2 * len(known) > len(values)
            # An `error` may be "timeout", and a `result` "ok".
            states = set(map(words.state_meant_by, known))
            is_telling = is_familiar and (named or states & {"pending", "running"})
            return named + 2.5 * bool(is_telling)

        columns = self._free(("text", "int"))
        if columns and merit(best := max(columns, key=merit)):
            self.of["status"] = best
        else:
            self._take("is_done", words.STATUS[:1], ("bool",))

    def _take(self, role: str, patterns: Sequence[str], kinds: Collection[str]) -> None:
        for pattern in patterns:
            for column in self._free(kinds):
                if re.search(pattern, self._names[column]):
                    self.of.setdefault(role, column)

    def _take_if_repeated(self, role: str, pattern: str) -> None:
        """A `name` may be a task's, or that of a customer's file."""
        for column in self._free(("text",)):
            values, name = self.values(column), self._names[column]
            is_safe = name not in ("name", "job") or 0 < 2 * len(set(values)) <= len(values)
            if re.search(pattern, name) and is_safe:
                self.of.setdefault(role, column)

    def _free(self, kinds: Collection[str]) -> list[str]:
        return [
            column
            for column, kind in self.table.columns.items()
            if kind in kinds and column not in self.times and column not in self.of.values()
        ]
