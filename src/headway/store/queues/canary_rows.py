"""Which rows of a jobs table are canaries, so that a restarted monitor still knows."""

import sqlalchemy as sa

from headway.model.canary import CanaryRow, CanaryRows
from headway.store.database import Store
from headway.store.queues.tables import canary_rows


def stored_rows(store: Store) -> dict[str, dict[str, CanaryRow]]:
    """By source and queue."""
    found: dict[str, dict[str, CanaryRow]] = {}
    with store.read() as db:
        for row in db.execute(sa.select(canary_rows)):
            found.setdefault(row.source, {})[row.queue] = CanaryRow(row.id, row.sent_at)
    return found


class StoredCanaryRows(CanaryRows):
    def __init__(self, store: Store, source: str, out: dict[str, CanaryRow]) -> None:
        super().__init__()
        self._store, self._source = store, source
        for queue, row in out.items():
            super().add(queue, row)

    def add(self, queue: str, row: CanaryRow) -> None:
        values = {"source": self._source, "queue": queue, "id": row.id, "sent_at": row.sent_at}
        with self._store.write() as db:
            db.execute(self._store.upsert(canary_rows), values)
        super().add(queue, row)

    def remove(self, queue: str) -> None:
        this = canary_rows.c.source == self._source, canary_rows.c.queue == queue
        with self._store.write() as db:
            db.execute(canary_rows.delete().where(*this))
        super().remove(queue)
