"""SDK reports on their way from the server that took them to the monitor that counts them."""

from collections.abc import Collection, Iterable
from operator import itemgetter

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.processes import Process, Received, Unused
from headway.model.reports import Envelope, Report
from headway.store.database import Store
from headway.store.queues.tables import processes, reports, unused_tallies

_decode_report = msgpack.Decoder(Report).decode
MAX_WAITING = 20_000
"""The most reports that are counted at once."""

_WAITING = reports.select().order_by(*reports.primary_key).limit(MAX_WAITING)
_TAKEN = reports.delete().where(
    reports.c.process == sa.bindparam("of"), reports.c.seq == sa.bindparam("number")
)


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._put = store.insert(reports).on_conflict_do_nothing()

    def put(self, received: Iterable[tuple[Envelope, float]]) -> None:
        # In the order of their keys, or two servers with the same reports could deadlock.
        rows = [
            {"process": report.process, "seq": report.seq, "body": msgpack.encode(report)}
            | {"received_at": at, "sent_at": envelope.sent_at}
            for envelope, at in received
            for report in envelope.reports
        ]
        rows.sort(key=itemgetter("process", "seq"))
        if rows:
            with self._store.write(durable=False) as connection:
                connection.execute(self._put, rows)

    def waiting(self) -> list[Received]:
        """Each process's reports, in the order in which it made them."""
        with self._store.read() as connection:
            rows = connection.execute(_WAITING).all()
        return [Received(_decode_report(row.body), row.received_at, row.sent_at) for row in rows]

    def settle(
        self,
        connection: sa.Connection,
        taken: Collection[Received],
        changed: Collection[Process],
        forgotten: Collection[str],
    ) -> None:
        """Replace the reports by the state of their processes, which marks them as counted."""
        if taken:
            keys = [{"of": each.report.process, "number": each.report.seq} for each in taken]
            connection.execute(_TAKEN, keys)
        if changed:
            rows = [{"id": p.report.process, "body": msgpack.encode(p)} for p in changed]
            connection.execute(self._store.upsert(processes), rows)
        if forgotten:
            forget = processes.delete().where(processes.c.id == sa.bindparam("gone"))
            connection.execute(forget, [{"gone": process} for process in forgotten])

    def keep_unused(self, connection: sa.Connection, unused: list[Unused]) -> None:
        row = {"id": 1, "body": msgpack.encode(unused)}
        connection.execute(self._store.upsert(unused_tallies), row)

    def unused(self) -> list[Unused]:
        with self._store.read() as connection:
            body = connection.scalar(sa.select(unused_tallies.c.body))
        return msgpack.decode(body, type=list[Unused]) if body else []

    def processes(self) -> list[Process]:
        with self._store.read() as connection:
            bodies = connection.scalars(sa.select(processes.c.body)).all()
        return [msgpack.decode(body, type=Process) for body in bodies]
