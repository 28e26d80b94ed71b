"""Turns a database URL, as any framework writes it, into what our driver takes.

A parameter of another client is translated where it matters, and otherwise left out. One that
concerns TLS and cannot be honoured is refused.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import sqlalchemy as sa

from headway.model.databases import MYSQL, SQLITE, driver_for, plain_url
from headway.plumbing.database_tls import Tls, concerns_tls, letters

_SEVERAL_HOSTS = re.compile(r"([^/]*//(?:[^/@]*@)?)([^/?@]*,[^/?@]*)((?:/[^?]*)?)\??(.*)")
_SCHEMA = ("schema", "currentschema", "searchpath", "schemasearchpath")
_POSTGRES_NAMES = {"socket": "host", "socketdir": "host", "username": "user"}
_LIBPQ_FILES = {"ca": "sslrootcert", "cert": "sslcert", "key": "sslkey", "password": "sslpassword"}
_MYSQL_OWN = "host port user password unix_socket bind_address init_command read_default_file"
_MYSQL_NAMES = {
    **{letters(name): name for name in [*_MYSQL_OWN.split(), "read_default_group"]},
    **dict.fromkeys(("socket", "socketpath"), "unix_socket"),
    "username": "user",
}
_SQLITE_OWN = ("uri", "mode", "vfs", "cache", "nolock", "immutable")


class DatabaseUrl(NamedTuple):
    url: sa.URL
    search_path: str = ""
    """To be set in each transaction, since a pooler passes on no setting of the session."""
    mysql_tls: Tls | None = None

    def engine(self, connect_args: dict[str, Any] | None = None, **options: Any) -> sa.Engine:
        """Raises OSError if a certificate cannot be loaded."""
        given = dict(connect_args or {})
        if self.url.get_backend_name() == "postgresql":
            given["prepare_threshold"] = None  # Behind a pooler, the next session has not got it.
        if tls := self.mysql_tls:
            # PyMySQL would send it in Latin-1, unlike any other client.
            given |= {"password": self.url.password.encode()} if self.url.password else {}
            if tls.mode == "disable":
                given["ssl_disabled"] = True
            elif tls.details or tls.mode not in (None, "allow", "prefer"):
                given["ssl"] = tls.context()
        return sa.create_engine(self.url, connect_args=given, **options)

    def local_settings(self) -> list[str]:
        """The statements that begin each transaction on PostgreSQL, for `exec_driver_sql`."""
        path = self.search_path.replace("%", "%%")
        return [f"SET LOCAL search_path = {path}"] if path else []


def parse_database_url(text: str) -> DatabaseUrl:
    """Raises ValueError with words for the user, which never quote the password."""
    driver = driver_for(text)
    try:
        url = sa.make_url(plain_url(text) if driver is SQLITE else _one_host(plain_url(text)))
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError("is not a URL such as postgresql://user@host:5432/database") from None
    if not driver:
        raise ValueError("must start with sqlite://, postgresql:// or mysql://")
    url = url.set(drivername=driver.dialect)
    if driver is SQLITE:
        if url.host or url.database in (None, "", ":memory:"):
            raise ValueError("needs a file: sqlite:///jobs.db, or sqlite:////srv/app/jobs.db")
        own = {name: url.query[name] for name in _SQLITE_OWN if name in url.query}
        return DatabaseUrl(url.set(query=own if "uri" in own else {}))
    if "@" in f"{url.host}{url.database}":
        raise ValueError("has more than one @; in a password, write @ as %40")
    if url.port is not None and not 0 < url.port < 65536:
        raise ValueError("has a port that is not between 1 and 65535")
    if driver is MYSQL and not url.database:
        raise ValueError("needs a database, as in mysql://user@host/database")
    if problem := driver.problem():
        raise ValueError(problem)
    url = url.set(host=unquote(url.host)) if url.host else url  # It may be a socket's path.
    return _for_pymysql(url) if driver is MYSQL else _for_libpq(url)


def _one_host(text: str) -> str:
    """libpq's list of hosts goes into the query, which is where SQLAlchemy takes it."""
    if not (found := _SEVERAL_HOSTS.fullmatch(text)) or driver_for(text) is MYSQL:
        return text
    start, hosts, path, query = found.groups()
    addresses = [sa.make_url(f"x://{host}") for host in hosts.split(",")]
    names = ",".join(each.host or "" for each in addresses)
    ports = ",".join(str(each.port or 5432) for each in addresses)
    return f"{start}{path or '/'}?host={names}&port={ports}&{query}"


def _for_libpq(url: sa.URL) -> DatabaseUrl:
    from psycopg.pq import Conninfo

    own = [option.keyword.decode() for option in Conninfo.get_defaults()]
    query, tls = _sort(url, {letters(name): name for name in own} | _POSTGRES_NAMES)
    if "cert" in tls.details and not (
        "key" in tls.details or _has_default("KEY", "postgresql.key")
    ):
        # With no key it is no client's certificate. Prisma calls the server's authority so.
        tls.details.setdefault("ca", tls.details["cert"])
        del tls.details["cert"]
    for detail, value in tls.details.items():
        if detail not in _LIBPQ_FILES:
            raise _cannot_honour(f"ssl{detail}")
        query[_LIBPQ_FILES[detail]] = value
    if tls.mode:
        query["sslmode"] = tls.mode
    elif tls.has_ca and "sslrootcert" not in url.query:
        query["sslmode"] = "verify-ca"  # Or libpq would go on without TLS if the check failed.
    if tls.mode == "verify-full" and not (tls.has_ca or _has_default("ROOTCERT", "root.crt")):
        # Other clients trust the system's authorities. A bundled libpq cannot find them.
        query["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    paths = (str(value) for name, value in url.query.items() if letters(name) in _SCHEMA)
    schemas = [each.strip(' "') for each in next(paths, "").split(",") if each.strip(' "')]
    path = ", ".join('"' + schema.replace('"', '""') + '"' for schema in schemas)
    return DatabaseUrl(url.set(query=query), path)


def _for_pymysql(url: sa.URL) -> DatabaseUrl:
    query, tls = _sort(url, _MYSQL_NAMES)
    if "cert" in tls.details and "key" not in tls.details and not _holds_a_key(tls.details["cert"]):
        tls.details.setdefault("ca", tls.details["cert"])  # As Prisma means it.
        del tls.details["cert"]
    if "sslaccept" in url.query:  # Prisma then insists on TLS, whatever the value.
        tls.take("ssl", "true")
    if (url.host or "").startswith("/"):
        query["unix_socket"], url = str(url.host), url.set(host="localhost")
    if port := query.pop("port", None):
        if not str(port).isdigit():
            raise ValueError("has a port that is not between 1 and 65535")
        url = url.set(port=int(port))
    return DatabaseUrl(url.set(query=query), mysql_tls=tls)


def _sort(url: sa.URL, known: dict[str, str]) -> tuple[dict[str, Any], Tls]:
    """The parameters that the driver knows, under its names, and what the URL says of TLS."""
    query: dict[str, Any] = {}
    tls = Tls()
    for name, values in url.normalized_query.items():
        if all(tls.take(name, value) for value in values):
            continue
        if own := known.get(letters(name)):
            query[own] = values if own == "host" and len(values) > 1 else values[-1]
        elif concerns_tls(name):
            raise _cannot_honour(name)
    return query, tls


def _cannot_honour(name: str) -> ValueError:
    return ValueError(
        f'has the TLS parameter "{name[:40]}", which Headway cannot honour as given; '
        "use sslmode, and PEM files in sslrootcert, sslcert and sslkey"
    )


def _has_default(variable: str, file: str) -> bool:
    """Whether libpq would find such a file by itself."""
    try:
        return f"PGSSL{variable}" in os.environ or (Path.home() / ".postgresql" / file).exists()
    except (RuntimeError, OSError):  # The account has no home.
        return False


def _holds_a_key(path: str) -> bool:
    try:
        return b"PRIVATE KEY" in Path(path).read_bytes()
    except (OSError, ValueError):
        return False
