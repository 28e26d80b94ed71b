"""Which hop a database driver's error stands for, by its code. Its words may name any table."""

import socket
import sqlite3

import sqlalchemy as sa

from headway.sources.base import Hop
from headway.sources.connecting import hop_by_type

# A whole SQLSTATE, or its class.
_POSTGRES: dict[str, Hop] = {
    "08": "connection lost",
    "28": "login refused",
    "42501": "permission denied",
    "55P03": "locked",
    "57014": "timed out",
    "57": "connection lost",
}
_MYSQL: dict[Hop, tuple[int, ...]] = {
    "login refused": (1045, 1130, 1698, 1862, 3118, 4151),
    "permission denied": (1044, 1142, 1143, 1227, 1370),
    "locked": (1205,),
    "timed out": (1317, 1969, 3024),
    "TLS failed": (2026, 3159),
    "connection lost": (1053, 1927, 2006, 2013, 2055, 4031),
}
_SQLITE: dict[int, Hop] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_LOCKED: "locked",
    sqlite3.SQLITE_INTERRUPT: "timed out",
    sqlite3.SQLITE_PERM: "permission denied",
    sqlite3.SQLITE_READONLY: "permission denied",
}


def hop_of(error: BaseException) -> Hop:
    """`error` may be SQLAlchemy's, the driver's or a socket's."""
    cause = getattr(error, "orig", None) or error
    if (hop := hop_by_type(cause)) != "failed":
        return hop
    if isinstance(cause, sqlite3.Error):
        return _SQLITE.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, hop)
    if cause.args and isinstance(number := cause.args[0], int) and cause is not error:
        return next((each for each, numbers in _MYSQL.items() if number in numbers), hop)
    if state := getattr(cause, "sqlstate", None):
        return _POSTGRES.get(state) or _POSTGRES.get(state[:2], hop)
    return "connection lost" if isinstance(error, sa.exc.OperationalError) else hop


def hop_of_postgres_login(error: sa.exc.OperationalError, url: sa.URL, timeout: float) -> Hop:
    """libpq gives no code for a failure to connect, so a bare socket shows how far one gets."""
    import psycopg

    if isinstance(error.orig, psycopg.errors.ConnectionTimeout):
        return "timed out"
    attempt = getattr(error.orig, "pgconn", None)
    if attempt and (attempt.used_password or attempt.needs_password):
        return "login refused"
    if not url.host:
        return "failed"
    try:
        port = int(attempt.port) if attempt and attempt.port.isdigit() else url.port or 5432
        socket.create_connection((url.host, port), timeout).close()
    except OSError as failure:
        return hop_by_type(failure)
    # Where TLS is required, a certificate that is not trusted looks just like a refusal.
    may_be_tls = str(url.query.get("sslmode", "")).startswith(("require", "verify"))
    return "failed" if may_be_tls else "login refused"
