"""Opens the store, brings its schema up to date, and hands out transactions."""

import copy
import logging
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.plumbing.database_urls import parse_database_url
from headway.plumbing.loop import Setback

log = logging.getLogger("headway")

MIGRATIONS = Path(__file__).with_name("migrations")
WAIT_S = 5
_MIGRATION_LOCK = 0x48454144
# Set in each transaction. Behind a pooler, the next one may be in another session.
_SETTINGS = (
    f"SET LOCAL statement_timeout = '{4 * WAIT_S}s'; "
    # A server that freezes must not keep its locks.
    f"SET LOCAL idle_in_transaction_session_timeout = '{2 * WAIT_S}s'; "
    # PostgreSQL may be set to answer before it has written. Stricter levels stay.
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_SQLITE_SETTINGS = """
-- Without it, macOS takes the drive's cache for the disk.
PRAGMA fullfsync = ON;
-- Debian's SQLite would write every freed page once more, as zeros.
PRAGMA secure_delete = FAST;
-- A page that changes often is copied from the log to the store once in 40 MB, not once in 4.
PRAGMA wal_autocheckpoint = 10000;
"""

metadata = sa.MetaData()


_IN_TERM: sa.Select[Any] = (
    sa.select(sa.column("term"))
    .select_from(sa.table("lease"))
    .where(sa.column("term") == sa.bindparam("term"))
    .with_for_update(read=True, key_share=True)
)


class StoreError(Setback):
    """The store cannot be used just now."""


class Store:
    def __init__(self, url: str) -> None:
        """Raises UnusableInput if the store cannot be opened."""
        self._label = redact(url)
        self._url = url
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes a second writer sleep and try again; a lock hands over at once.
        self._writer = threading.Lock()
        self._term: int | None = None
        self._inode: int | None = None
        try:
            self._migrate()
            self._inode = self._inode_now()
        except StoreError as error:
            self.close()
            raise UnusableInput(str(error)) from None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection for queries. Raises StoreError."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreError(f"cannot use the store {self._label}: {redact(reason)}") from error

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        """One transaction, which is on disk on leaving. Raises StoreError.

        If it is not `durable`, SQLite does not wait for the disk, and a power cut may undo it.
        That suits frequent writes that the next one makes up for.
        """
        with self._turn_to_write(), self.read() as connection:
            if self.is_sqlite:
                if connection.info.get("durable") != durable:
                    level = "FULL" if durable else "NORMAL"
                    connection.exec_driver_sql(f"PRAGMA synchronous = {level}")
                    connection.info["durable"] = durable
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if self._term is not None and not connection.scalar(_IN_TERM, {"term": self._term}):
                raise StoreError("this server's term as the leader is over")
            yield connection
            connection.commit()

    def fenced(self, term: int) -> "Store":
        """The same store, which writes only while that term of the lease lasts."""
        twin = copy.copy(self)
        twin._term = term
        return twin

    def with_own_connections(self) -> "Store":
        """The same store, for work that must not wait for a free connection. Close it too."""
        twin = copy.copy(self)
        twin.engine = _engine(self._url)
        return twin

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can take an ON CONFLICT clause."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def upsert(self, table: sa.Table) -> sa.Insert:
        """An INSERT that replaces the row with the same primary key."""
        return _upsert(table, self.is_sqlite)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        if not self.is_sqlite:
            yield
            return
        # SQLite would go on writing to a file that nobody can open again.
        if self._inode not in (None, self._inode_now()):
            raise StoreError(f"the store {self._label} was removed or replaced: restart Headway")
        if not self._writer.acquire(timeout=WAIT_S):
            raise StoreError(f"cannot use the store {self._label}: database is locked")
        try:
            yield
        finally:
            self._writer.release()

    def _inode_now(self) -> int | None:
        try:
            return Path(self.engine.url.database or "").stat().st_ino if self.is_sqlite else None
        except OSError:
            return None

    def _migrate(self) -> None:
        if self.is_sqlite and "uri" not in self.engine.url.query:
            _keep_private(Path(self.engine.url.database or "").resolve())
        known = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.read() as connection:
            version = None
            if sa.inspect(connection).has_table("headway_version"):
                version = connection.scalar(sa.text("SELECT version_num FROM headway_version"))
        if version is not None and version not in known:
            raise StoreError(
                f"the store {self._label} has format {version}, and this Headway knows formats up "
                f"to {known[-1]}: upgrade Headway. The store was not changed."
            )
        if version == known[-1]:
            return
        if version is not None:
            log.info(
                "upgrading the store from format %s to %s. A large one takes minutes, and nothing "
                "is served meanwhile. If Headway is stopped, the upgrade starts over next time.",
                version,
                known[-1],
            )
        # Alembic is slow to import, and seldom needed.
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            if not self.is_sqlite:
                for limit in ("statement_timeout", "idle_in_transaction_session_timeout"):
                    connection.exec_driver_sql(f"SET LOCAL {limit} = 0")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


@cache  # It costs more to build than to run.
def _upsert(table: sa.Table, is_sqlite: bool) -> sa.Insert:
    insert = sqlite.insert(table) if is_sqlite else postgresql.insert(table)
    changed = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def _engine(text: str) -> sa.Engine:
    try:
        address = parse_database_url(text)
    except ValueError as error:
        raise UnusableInput(f"server.store: {error}") from None
    if address.url.get_backend_name() == "sqlite":
        # With no isolation level the driver begins no transactions; `write` does.
        engine = address.engine({"timeout": WAIT_S, "isolation_level": None})
        sa.event.listen(engine, "connect", lambda db, _: db.executescript(_SQLITE_SETTINGS))
        return engine
    limits = {"connect_timeout": WAIT_S, "tcp_user_timeout": 4000 * WAIT_S}
    engine = address.engine(limits, pool_timeout=WAIT_S)
    settings = "; ".join([*address.local_settings(), _SETTINGS])
    sa.event.listen(engine, "begin", lambda db: db.exec_driver_sql(settings).close())
    return engine


def _keep_private(path: Path) -> None:
    """SQLite gives the files that it makes beside a store the mode of the store."""
    # An existing file is not opened, as closing it would drop this process's locks on it.
    # If none can be made, SQLite is about to say so.
    with suppress(OSError):
        path.touch(0o600, exist_ok=False)
    for file in (Path(f"{path}{ending}") for ending in ("", "-wal", "-shm")):
        with suppress(OSError):
            # One that only a group can read was made so on purpose.
            if file.is_file() and file.stat().st_mode & stat.S_IROTH:
                file.chmod(0o600)
