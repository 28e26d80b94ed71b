"""The databases that Headway can talk to, and its driver for each."""

import re
from importlib.util import find_spec
from typing import NamedTuple


class Driver(NamedTuple):
    label: str
    schemes: tuple[str, ...]
    module: str
    dialect: str
    """What SQLAlchemy calls the database and the module together."""
    extra: str = ""

    def problem(self) -> str | None:
        if find_spec(self.module):
            return None
        return f"{self.label} needs {self.module}: install Headway with its [{self.extra}] extra"


SQLITE = Driver("SQLite", ("sqlite",), "sqlite3", "sqlite")
POSTGRES = Driver(
    "PostgreSQL", ("postgresql", "postgres"), "psycopg", "postgresql+psycopg", "postgres"
)
MYSQL = Driver("MySQL", ("mysql", "mariadb"), "pymysql", "mysql+pymysql", "mysql")
DRIVERS = (SQLITE, POSTGRES, MYSQL)

# What Rails, Django, Laravel and Phoenix call them.
_ALIASES = {
    **dict.fromkeys(("postgis", "pgsql", "psql", "timescale", "ecto"), "postgresql"),
    **dict.fromkeys(("mysql2", "trilogy", "mysqlgis", "mysql-connector"), "mysql"),
}
# JDBC's, and those of Celery's result backend and broker.
_WRAPPER = re.compile(r"(?:jdbc:|(?:db|sqla|sqlalchemy)\+)", re.IGNORECASE)
# Rails, Prisma and JDBC put the path straight after the colon, and an absolute one after ://.
_FILE = re.compile(r"(?:(?:sqlite3|file):(?://)?|sqlite:(?!//))", re.IGNORECASE)


def unquoted(text: str) -> str:
    """Any URL, without the spaces and quotes that were pasted with it."""
    url = text.strip("\ufeff \t\r\n")
    return url[1:-1] if url[:1] in "\"'" and url[:1] == url[-1:] else url


def plain_url(text: str) -> str:
    """A database's URL, however it was pasted, with one of our schemes. Others stay as given."""
    url = unquoted(text)
    if wrapper := _WRAPPER.match(url):
        url = url[wrapper.end() :]
    if file := _FILE.match(url):
        return f"sqlite:///{url[file.end() :]}"
    scheme, rest = _scheme(url), url.partition("://")[2]
    scheme = _ALIASES.get(scheme, scheme)
    return f"{scheme}://{rest}" if any(scheme in each.schemes for each in DRIVERS) else text


def scheme_of(url: str) -> str:
    """Without the driver that a URL may name, as in postgresql+psycopg2://."""
    return _scheme(plain_url(unquoted(url)))


def driver_for(url: str) -> Driver | None:
    return next((driver for driver in DRIVERS if scheme_of(url) in driver.schemes), None)


def _scheme(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    return scheme.partition("+")[0].lower() if separator else ""
