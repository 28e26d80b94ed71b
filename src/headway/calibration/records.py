"""What calibration reads from a store, and a way to open one that cannot change it."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import sqlalchemy as sa
from msgspec import Struct

from headway.model.causes import CAUSES, Cause
from headway.model.settings import UnusableInput
from headway.store.database import MIGRATIONS, Store, StoreError
from headway.store.incidents.records import storable
from headway.store.incidents.tables import entries, incidents


class Phase(Struct, frozen=True):
    """The part of a recorded incident in which it had one cause."""

    since: float
    until: float
    cause: Cause
    drill: bool = False


class ReadOnlyStore(Store):
    def __init__(self, url: str) -> None:
        if (path := sqlite_file(url)) and not path.is_file():
            raise UnusableInput(
                f"there is no store at {path.absolute()}. Run this in the folder where "
                "`headway serve` runs, or ask that server with --server URL."
            )
        super().__init__(url)

    def _migrate(self) -> None:
        """Refuse any format but the present one, as a running monitor may rely on its own."""
        sa.event.listen(self.engine, "engine_connect", self._forbid_writes)
        with self.read() as db:
            if not sa.inspect(db).has_table("headway_version"):
                raise StoreError(f"the store {self._label} is empty: run `headway serve` first")
            version = db.scalar(sa.text("SELECT version_num FROM headway_version"))
        ours = max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        if version != ours:
            raise StoreError(
                f"the store {self._label} has format {version}, and this Headway reads {ours}: use "
                "the version that `headway serve` runs, or ask that server with --server URL"
            )

    def _forbid_writes(self, db: sa.Connection) -> None:
        sql = "PRAGMA query_only = ON" if self.is_sqlite else "SET TRANSACTION READ ONLY"
        db.exec_driver_sql(sql)


def sqlite_file(url: str) -> Path | None:
    return Path(sa.make_url(url).database or "") if url.startswith("sqlite:///") else None


def phases(store: Store, queue_id: str, since: float, now: float) -> list[Phase]:
    end = sa.func.coalesce(incidents.c.resolved_at, now).label("end")
    query = (
        sa.select(incidents.c.id, incidents.c.drill, end, entries.c.at, entries.c.cause)
        .join(entries, entries.c.incident == incidents.c.id)
        .where(incidents.c.target == storable(queue_id), end > since)
        .where(entries.c.kind.in_(["opened", "changed"]), entries.c.cause.in_(CAUSES))
        .order_by(incidents.c.id, entries.c.id)
    )
    with store.read() as db:
        return list(_phases(db.execute(query)))


def _phases(result: sa.Result[tuple[int, bool, float, float, Cause]]) -> Iterator[Phase]:
    for _, group in groupby(result, key=lambda row: row.id):
        rows = list(group)
        ends = [*(row.at for row in rows[1:]), rows[0].end]
        for row, end in zip(rows, ends, strict=True):
            yield Phase(row.at, end, row.cause, row.drill)
