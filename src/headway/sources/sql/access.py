"""Makes sure that the rows which a read sees are all the rows, as they are now.

Row-level security and a standby that has stopped both give a quiet table, and no error.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from headway.model.durations import say_duration
from headway.sources.base import Unreadable
from headway.sources.sql.database import Database
from headway.sources.sql.errors import hop_of
from headway.sources.sql.table import Table

MAX_LAG_S = 60

_BEGIN = sa.text("SELECT pg_is_in_recovery(), set_config('row_security', :secured, true)")
# The tables whose policies apply to us, and whether those let every row through.
_POLICIES = sa.text(
    "SELECT c.oid::regclass::text, quote_ident(current_user), coalesce(("
    "  SELECT bool_or(polpermissive AND is_true) AND bool_and(polpermissive OR is_true)"
    "  FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true' AS is_true) t"
    "  WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS ("
    "    SELECT FROM unnest(polroles) r"
    "    WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END)), false) "
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relname = ANY(:names) AND relrowsecurity AND row_security_active(c.oid) "
    "AND coalesce(nspname = :schema, pg_table_is_visible(c.oid))"
)
# For each logical subscription that fills one of the tables, whether its worker runs.
_SUBSCRIPTIONS = sa.text(
    "SELECT EXISTS (SELECT FROM pg_stat_subscription "
    "  WHERE subid = srsubid AND relid IS NULL AND received_lsn IS NOT NULL) "
    "FROM pg_subscription_rel JOIN pg_class c ON c.oid = srrelid "
    "JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relname = ANY(:names) AND coalesce(nspname = :schema, pg_table_is_visible(c.oid))"
)
_REPLAY = sa.text(
    "SELECT pg_last_wal_receive_lsn() - '0/0', pg_last_wal_replay_lsn() - '0/0', "
    "pg_is_wal_replay_paused(), EXISTS (SELECT FROM pg_stat_wal_receiver), "
    "extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()), "
    "(SELECT setting::float / 1000 FROM pg_settings WHERE name = 'recovery_min_apply_delay')"
)


class Access:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_policies = False
        self._is_subscriber = False
        self._may_ask = True
        self._is_replica = False
        self._is_stopped = False
        self._received: deque[tuple[int, float]] = deque()
        """Positions in the log that are not replayed yet, and when each was first seen."""
        self.lag_s = 0.0

    def check(self, table: Table, now: float, is_new: bool) -> None:
        """Call it in each transaction, before any row is read. Raises Unreadable."""
        self.lag_s = 0.0
        if self._database.backend == "postgresql":
            if is_new or self._has_policies:
                self._check_policies(table)
            # With it off, a query that a policy would narrow is an error, also through a view.
            secured = "on" if self._has_policies else "off"
            self._is_replica = self._database.connection.scalar(_BEGIN, {"secured": secured})
            if self._is_replica and self._may_ask:
                self._check_standby(now)
            elif not self._is_replica and (is_new or self._is_subscriber):
                self._check_subscriptions(table)
        elif self._database.backend == "mysql":
            self._check_replica(is_new)
        if self.lag_s > MAX_LAG_S:
            raise self._stale(f"is more than {say_duration(MAX_LAG_S)} behind")

    def notes(self) -> Iterator[str]:
        if self._is_replica and not self._may_ask:
            yield (
                "This server may be a replica, and does not let Headway ask whether it keeps up. "
                "If it stops, its queues will look idle or stalled. The primary is safer to watch."
            )
        elif self._is_stopped:
            yield (
                "This server takes writes, and its replication is stopped. "
                "If it is meant to be a replica, its figures are out of date."
            )

    def _check_policies(self, table: Table) -> None:
        given = {"names": table.tables, "schema": table.schema}
        secured = self._database.connection.execute(_POLICIES, given).all()
        self._has_policies = bool(secured)
        for name, user, shows_all in secured:
            if not shows_all:
                raise Unreadable(
                    f"{self._database.place}: row-level security hides rows of {name} from this "
                    "account. Give it BYPASSRLS, or have the table's owner run: "
                    f"`CREATE POLICY headway ON {name} FOR SELECT TO {user} USING (true)`",
                    "permission denied",
                )

    def _check_subscriptions(self, table: Table) -> None:
        """A subscriber takes writes, so one that has stopped may be the new primary."""
        rows = self._ask(_SUBSCRIPTIONS, names=table.tables, schema=table.schema)
        running = [is_running for (is_running,) in rows or ()]
        self._is_subscriber, self._is_stopped = bool(running), not all(running)

    def _ask(self, query: sa.TextClause, **given: object) -> Sequence[Any] | None:
        """None from a server that refuses the question, as Aurora does. The read goes on."""
        connection = self._database.connection
        connection.exec_driver_sql("SAVEPOINT asking")
        try:
            return connection.execute(query, given).all()
        except (sa.exc.NotSupportedError, sa.exc.ProgrammingError, sa.exc.InternalError):
            connection.exec_driver_sql("ROLLBACK TO asking")
            return None

    def _check_standby(self, now: float) -> None:
        if (rows := self._ask(_REPLAY)) is None:
            self._may_ask = False
            return
        [(received, replayed, is_paused, is_receiving, idle_s, delay_s)] = rows
        if is_paused:
            raise self._stale("has paused its replay")
        if not is_receiving:
            # One that has never streamed may be fed with files.
            if received is not None or idle_s is None or idle_s > MAX_LAG_S:
                raise self._stale("is receiving nothing from its primary")
            self.lag_s = max(0.0, float(idle_s))
            return
        # The age of the last transaction says nothing, since the primary may be idle.
        marks = self._received
        if received is not None and (not marks or received > marks[-1][0]):
            marks.append((received, now))
        while marks and marks[0][0] <= replayed:
            marks.popleft()
        self.lag_s = max(now - marks[0][1], delay_s) if marks else 0.0

    def _check_replica(self, is_new: bool) -> None:
        connection = self._database.connection
        if is_new:
            self._may_ask = True
            self._is_replica = bool(connection.exec_driver_sql("SELECT @@read_only").scalar())
        if not self._may_ask:
            return
        try:
            channels = connection.exec_driver_sql("SHOW REPLICA STATUS").mappings().all()
        except sa.exc.DBAPIError as error:
            # It may be forbidden, or unknown to an old server or to one that is only like MySQL.
            if hop_of(error) not in ("permission denied", "failed"):
                raise
            self._may_ask = False
            return
        # It is null unless both of a channel's threads run. MariaDB has the older name.
        lags = [c.get("Seconds_Behind_Source", c.get("Seconds_Behind_Master")) for c in channels]
        links = [c.get("Replica_IO_Running", c.get("Slave_IO_Running")) for c in channels]
        self._is_stopped = None in lags or any(link != "Yes" for link in links)
        # One that takes writes may have been promoted, with its old settings left behind.
        if self._is_stopped and connection.exec_driver_sql("SELECT @@read_only").scalar():
            raise self._stale("has stopped replicating")
        self.lag_s = float(max(filter(None, lags), default=0))

    def _stale(self, why: str) -> Unreadable:
        return Unreadable(
            f"{self._database.place}: this standby {why}, so its jobs are out of date. "
            "Mend its replication, or watch the primary"
        )
