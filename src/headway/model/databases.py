"""The databases that Headway can talk to, and its driver for each."""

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


def scheme_of(url: str) -> str:
    """Without the driver that a URL may name, as in postgresql+psycopg2://."""
    scheme, separator, _ = url.partition("://")
    return scheme.partition("+")[0].lower() if separator else ""


def driver_for(url: str) -> Driver | None:
    return next((driver for driver in DRIVERS if scheme_of(url) in driver.schemes), None)
