"""Works out the zone of times that carry none, where the settings do not give it.

A first look chooses between UTC, the server's zone and, if the latest rows lie in the future, the
nearest zone that explains it. After that, new rows show the offset: they were written just now.
"""

import time
from collections.abc import Iterator
from datetime import UTC, timedelta, timezone
from itertools import pairwise
from statistics import median

import sqlalchemy as sa

from headway.model.durations import say_duration
from headway.sources.sql.table import TIMES, Row, Table
from headway.sources.sql.times import has_no_zone

HOUR = 3600
_FRACTIONS = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
OFFSETS = sorted(round(hours * HOUR) for hours in (*range(-12, 15), *_FRACTIONS))
SLACK_S = 90
"""For clocks that differ, and for rows that commit late."""
MOST_SKEW_S = 16 * 60
"""Rows that are further in the future than this are taken for a zone, and not for a wrong clock."""
LOOKED_AT = 9

_SERVER_OFFSET = {
    "postgresql": "SELECT extract(epoch FROM timezone(reset_val, now()) - timezone('UTC', now())) "
    "FROM pg_settings WHERE name = 'TimeZone'",
    "mysql": "SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), "
    "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))",
}


class LocalZone:
    def __init__(self, may_be_the_servers: bool) -> None:
        self._may_be_the_servers = may_be_the_servers
        self._offset = 0
        self._in_utc: set[str] = set()
        self._is_proven = False
        self._suspected: int | None = None
        self._ahead_s = 0.0

    def look(self, table: Table, now: float) -> None:
        """Call it with a table that has just been opened, and is still read as UTC."""
        self._ahead_s = 0.0
        if not self._is_proven and (rows := _latest(table, now)):
            stamps = [row.enqueued_at for row in rows if row.enqueued_at]
            lead = max(stamps) - now
            usual = [0, _server_offset(table)] if self._may_be_the_servers else [0]
            # Of two that are possible, the one that makes the jobs younger raises no false alarm.
            possible = [offset for offset in usual if lead <= offset + SLACK_S]
            # Some tables put a job off by adding it with a future time, which is out of order.
            in_order = all(new > old - SLACK_S for new, old in pairwise(stamps))
            if not possible and in_order and stamps[1:] and stamps[1] - now > MOST_SKEW_S:
                possible = [offset for offset in OFFSETS if _may_explain(offset, lead)]
            self._ahead_s = lead if not possible and lead < OFFSETS[-1] else 0.0
            self._choose(min(possible, default=0), rows)
        self._apply(table)

    def learn(self, table: Table, added: list[Row], last: float, now: float) -> bool:
        """From the rows that are new since `last`. Returns whether the zone has changed."""
        stamps = [row.enqueued_at for row in added if row.enqueued_at]
        if not stamps or now - last > MOST_SKEW_S - 2 * SLACK_S:
            return False
        # One row that fits the present zone outweighs any that were given another time.
        written = min(stamps, key=lambda stamp: abs(stamp - now)) + self._offset
        fits = (each for each in OFFSETS if last - SLACK_S <= written - each <= now + SLACK_S)
        offset = next(fits, None)
        if offset is None and self._offset and not self._is_proven and written - now < MOST_SKEW_S:
            offset = 0 if written > last else None  # It was a wrong clock after all.
        suspected, self._suspected = self._suspected, offset
        if offset is None or offset == self._offset:
            self._is_proven |= offset is not None
            self._ahead_s *= offset is None
            return False
        is_summer_time = self._offset != 0 and abs(offset - self._offset) == HOUR
        # Rows may be given any time. Once UTC is proven, only Britain's summer can follow.
        is_unlikely = self._is_proven and not self._offset and offset != HOUR
        if is_unlikely or not (is_summer_time or offset == suspected):
            return False
        table.zones.update(dict.fromkeys(TIMES, UTC))
        table.shift_s = 0
        if rows := _latest(table, now):
            self._choose(offset, rows)
            self._is_proven, self._ahead_s = True, 0.0
        self._apply(table)
        return bool(rows)

    def notes(self) -> Iterator[str]:
        if self._offset:
            hours, minutes = divmod(abs(self._offset) // 60, 60)
            name = f"UTC{'+' if self._offset > 0 else '-'}{hours:02}:{minutes:02}"
            verb = "are" if self._is_proven else "seem to be"
            yield (
                f"The table's times carry no zone, and {verb} in {name}, so they are read as that. "
                'Set `timezone`, such as "Europe/Prague" or "UTC", to leave no doubt.'
            )
        elif self._ahead_s:
            yield (
                f"The table's latest row was added {say_duration(self._ahead_s)} in the future, if "
                "its time is in UTC. If the table keeps local time, set `timezone`, such as "
                '"Europe/Prague".'
            )

    def _choose(self, offset: int, rows: list[Row]) -> None:
        """The database may fill one column in with local time, while the program writes UTC."""
        self._offset, self._in_utc = offset, set()
        for role in TIMES[1:] if offset else ():
            gaps = [at - (row.enqueued_at or 0) for row in rows if (at := getattr(row, role))]
            if gaps and abs(median(gaps) + offset) < SLACK_S:
                self._in_utc.add(role)

    def _apply(self, table: Table) -> None:
        zone = timezone(timedelta(seconds=self._offset)) if self._offset else UTC
        table.zones.update({role: UTC if role in self._in_utc else zone for role in TIMES})
        table.shift_s = self._offset


def _may_explain(offset: int, lead: float) -> bool:
    """The few zones that are off by a quarter of an hour need a close fit."""
    return lead <= offset + SLACK_S and (offset % 1800 == 0 or offset - lead < MOST_SKEW_S)


def _latest(table: Table, now: float) -> list[Row]:
    """The last rows to be added, if their times carry no zone."""
    if not table.takes_a_zone("enqueued_at"):
        return []
    added = table.columns["enqueued_at"]
    order = table.columns["id"] if table.has_serial_id else added
    fetched = table.fetch([added.is_not(None)], [order.desc()], LOOKED_AT, errors=False)
    plain = [values for values in fetched if has_no_zone(values.the_enqueued_at)]
    return [row for row in table.parse(plain, now) if row.enqueued_at]


def _server_offset(table: Table) -> int:
    """A SQLite file is written by programs on this machine."""
    if not (query := _SERVER_OFFSET.get(table.database.backend)):
        return time.localtime().tm_gmtoff
    return round(table.database.connection.scalar(sa.text(query)) or 0)
