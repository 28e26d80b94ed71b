"""A read-only connection to SQLite, PostgreSQL or MySQL on which no wait outlasts the timeout."""

import os
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headway.model.databases import DRIVERS
from headway.plumbing.database_urls import parse_database_url
from headway.plumbing.deadline import within
from headway.sources.base import Hop, Unreadable
from headway.sources.connecting import unreadable
from headway.sources.load import current_meter
from headway.sources.sql.errors import hop_of, hop_of_postgres_login

PROBE_EVERY = 8
"""After so many queries a poll times an idle round trip, since latency varies as it goes on."""
HOLD_S = 0.25
"""Outside WAL mode, a SQLite reader locks writers out. It lets them in after this long."""


class TooSlow(Unreadable):
    """The server was reached, and a query ran out of time."""


def parse_url(text: str) -> sa.URL:
    """The URL with our driver, whichever it names. Raises ValueError with words for the user."""
    return parse_database_url(text).url


class Database:
    _file_mode = "ro"

    def __init__(self, url: str, timeout: float) -> None:
        self._address, self._timeout = parse_database_url(url), timeout
        self._url = self._address.url
        self.backend = self._url.get_backend_name()
        port = f":{self._url.port}" if self._url.port else ""
        where = self._url.database if self.backend == "sqlite" else self._url.host or "localhost"
        label = next(each.label for each in DRIVERS if self.backend in each.schemes)
        self.place = f"{label} at {where}{port}"
        self._connection: sa.Connection | None = None
        self._late = threading.Event()
        self._inode = 0
        self._is_idle = False
        self._locking_since: float | None = None
        self.received = 0
        """About how many bytes of rows this transaction has fetched."""

    @property
    def connection(self) -> sa.Connection:
        assert self._connection, "only inside a snapshot"
        if self._late.is_set():
            raise TimeoutError
        return self._connection

    def snapshot(self) -> AbstractContextManager[None]:
        """One read-only transaction, all of it within the timeout. Raises Unreadable."""
        return self._transaction(self._beginning, "ROLLBACK")

    @contextmanager
    def _transaction(self, beginning: Callable[[], list[str]], ending: str) -> Iterator[None]:
        begun, self.received, self._locking_since = False, 0, None
        try:
            if self.backend == "sqlite":
                self._check_file()
            self._connection = self._connection or within(self._timeout, self._connect)
            with self._deadline():
                for statement in beginning():
                    self._run_idle(statement)
                begun = True
                yield
                self._run_idle(ending)
        except (sa.exc.SQLAlchemyError, OSError) as error:
            self.close()
            hop = hop_of(error)
            problem = unreadable(self.place, hop, getattr(error, "orig", error), self._timeout)
            if begun:
                self._settle_last_wait(hop)
            raise (
                TooSlow(str(problem), hop) if begun and hop == "timed out" else problem
            ) from None
        except BaseException:
            self.close()
            raise

    def rows(self, query: sa.Select[Any] | sa.TextClause) -> Sequence[Any]:
        self._let_writers_in()
        meter, began = current_meter(), time.thread_time()
        if meter and len(meter.waits) % PROBE_EVERY == PROBE_EVERY - 1:
            self._run_idle("SELECT 1")
        try:
            rows = self.connection.execute(query).all()
        finally:
            if meter and self.backend == "sqlite":  # It does its work in this very thread.
                meter.known_s += time.thread_time() - began
        self.received += sum(_size_of(value) for row in rows for value in row)
        return rows

    def planned_rows(self, query: sa.Select[Any]) -> int | None:
        """How many rows the planner expects, where it can say."""
        if self.backend == "sqlite":
            return None
        compiled = query.compile(self.connection)
        if self.backend == "postgresql":
            plan = self._run(f"EXPLAIN (FORMAT JSON) {compiled}", compiled.params)
            return int(plan[0][0][0]["Plan"]["Plan Rows"])
        values = tuple(compiled.params[name] for name in compiled.positiontup or ())
        # MySQL 9 would answer with a tree.
        step = self._run(f"EXPLAIN FORMAT=TRADITIONAL {compiled}", values or compiled.params)[0]
        # With no index to ask, MySQL gives the size of the whole table.
        return int(step.rows) if step.key and step.rows else None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            # Closing politely would first roll back, and wait for a server that may be hung.
            connection.invalidate()
            connection.close()

    def _let_writers_in(self) -> None:
        """A writer that waits goes before the next query. Better a blurred read than its error."""
        if self._locking_since is not None and time.monotonic() - self._locking_since >= HOLD_S:
            self._run("ROLLBACK")
            self._run("BEGIN")
            self._locking_since = time.monotonic()

    def _run(self, statement: str, parameters: Any = None) -> Sequence[Any]:
        result = self.connection.exec_driver_sql(statement, parameters)
        return result.all() if result.returns_rows else ()

    def _run_idle(self, statement: str) -> None:
        """One that is no work for the server."""
        self._is_idle = True
        try:
            self._run(statement)
        finally:
            self._is_idle = False

    def _execute(self, cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
        """Stands in for the dialect's own, so that lookups in the catalogue are timed too."""
        meter = current_meter()
        with meter.trip(self._is_idle) if meter else nullcontext():
            context.dialect.do_execute(cursor, statement, parameters, context)
        return True

    def _settle_last_wait(self, hop: Hop) -> None:
        if not (meter := current_meter()) or not meter.waits:
            return
        if hop == "locked":  # As during a migration. The server did nothing for us meanwhile.
            meter.waits.pop()
        elif hop == "timed out":
            # The server goes on with a query that we have left, perhaps as long as with another.
            meter.waits[-1] = min(self._timeout, meter.waits[-1] + max(meter.waits))

    def _beginning(self) -> list[str]:
        millis = max(1, round(self._timeout * 1000))
        if self.backend == "sqlite":
            if self._run("PRAGMA journal_mode")[0][0] != "wal":
                self._locking_since = time.monotonic()
            return ["BEGIN"]
        if self.backend == "postgresql":
            # Local settings, since a pooler may hand the session to somebody else.
            return [
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = ISO; "
                f"SET LOCAL statement_timeout = {millis}; SET LOCAL TimeZone = 'UTC'; "
                f"SET LOCAL lock_timeout = {max(1, millis * 3 // 4)}; "
                # A query keeps to one core, so that the wait for it is all that it costs.
                "SET LOCAL max_parallel_workers_per_gather = 0",
                *self._address.local_settings(),
            ]
        mariadb = getattr(self.connection.dialect, "is_mariadb", False)
        limit = (
            f"max_statement_time = {millis / 1000}" if mariadb else f"max_execution_time = {millis}"
        )
        return [
            f"SET time_zone = '+00:00', {limit}, lock_wait_timeout = {max(1, millis * 3 // 4000)}",
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            "START TRANSACTION READ ONLY",
        ]

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        """A frozen server enforces no statement timeout, and SQLite has none.

        PyMySQL needs no interrupt: it has a timeout for reading.
        """
        late = self._late = threading.Event()
        driver: Any = self.connection.connection.driver_connection

        def interrupt() -> None:
            late.set()
            with suppress(Exception):  # The query may have ended, and its connection with it.
                if self.backend == "sqlite":
                    driver.interrupt()
                elif self.backend == "postgresql":
                    with socket.socket(fileno=os.dup(driver.fileno())) as line:
                        line.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout, interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield
        except sa.exc.DBAPIError as error:
            if late.is_set() and hop_of(error) != "locked":
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()

    def _check_file(self) -> None:
        try:
            inode = Path(self._url.database or "").stat().st_ino
        except FileNotFoundError:
            raise Unreadable(f"{self.place}: there is no such file") from None
        if inode != self._inode:
            self.close()
            self._inode = inode

    def _connect(self) -> sa.Connection:
        options: dict[str, Any]
        if self.backend == "sqlite":
            options = {"creator": self._open_file}
        elif self.backend == "postgresql":
            limits = {"connect_timeout": int(self._timeout) + 2}
            options = {"connect_args": {"application_name": "headway", **limits}}
        else:
            waits = ("connect_timeout", "read_timeout", "write_timeout")
            options = {"connect_args": dict.fromkeys(waits, self._timeout)}
        engine = self._address.engine(
            poolclass=sa.NullPool,
            pool_reset_on_return=None,
            isolation_level="AUTOCOMMIT",
            **options,
        )
        if self.backend != "sqlite":
            sa.event.listen(engine, "do_execute", self._execute)
        try:
            connection = engine.connect()
        except sa.exc.OperationalError as error:
            if self.backend != "postgresql":
                raise
            hop = hop_of_postgres_login(error, self._url, self._timeout)
            raise unreadable(self.place, hop, error.orig or error, self._timeout) from None
        except (TypeError, ValueError) as error:
            raise Unreadable(f"{self.place}: the driver refuses the URL ({error})") from None
        if self.backend == "postgresql":
            _load_times_as_text(connection.connection.driver_connection)
        return connection

    def _open_file(self) -> sqlite3.Connection:
        uri = f"{Path(self._url.database or '').absolute().as_uri()}?mode={self._file_mode}"
        file = sqlite3.connect(uri, self._timeout, uri=True, check_same_thread=False)
        file.text_factory = lambda value: value.decode(errors="replace")
        return file


def _size_of(value: object) -> int:
    """On the wire, where numbers and times are text too."""
    if isinstance(value, str):
        return 6 + len(value.encode(errors="replace"))
    return 6 if value is None else 14 if isinstance(value, int) else 32


def _load_times_as_text(driver: Any) -> None:
    """psycopg would fail the whole query over one 'infinity'."""
    from psycopg.types.string import TextLoader

    for name in ("timestamp", "timestamptz", "date"):
        driver.adapters.register_loader(name, TextLoader)
