"""The jobs that workers are to move aside. The monitor writes them, and any server tells them."""

from collections.abc import Iterable

from msgspec import Struct, msgpack

from headway.model.quarantine import Order
from headway.model.reports import Report
from headway.store.database import Store
from headway.store.queues.tables import quarantine_orders as table

FRESH_S = 0.25
"""Every worker asks once a second, and one read serves them all."""


class _Orders(Struct):
    kind: str
    orders: list[Order]


class QuarantineOrders:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: tuple[float, dict[str, _Orders]] = (0.0, {})

    def put(self, source: str, kind: str, orders: list[Order], until: float) -> None:
        """They lapse at `until`, as a monitor that has stopped cannot see an outage begin."""
        with self._store.write(durable=False) as db:
            db.execute(table.delete().where(table.c.source == source))
            if orders:
                body = msgpack.encode(_Orders(kind, orders))
                db.execute(table.insert(), {"source": source, "until": until, "body": body})

    def for_senders(self, reports: Iterable[Report], now: float) -> list[Order]:
        senders = {(report.system, report.source) for report in reports if report.worker}
        return [
            order
            for source, each in self._standing(now).items()
            if senders & {(each.kind, source), (each.kind, None)}
            for order in each.orders
        ]

    def _standing(self, now: float) -> dict[str, _Orders]:
        if not 0 <= now - self._read[0] < FRESH_S:
            with self._store.read() as db:
                rows = db.execute(table.select().where(table.c.until > now)).all()
            self._read = now, {row.source: msgpack.decode(row.body, type=_Orders) for row in rows}
        return self._read[1]
