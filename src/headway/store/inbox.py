"""SDK reports on their way from the server that took them to the monitor that counts them."""

from collections.abc import Collection

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.processes import Process, Received
from headway.model.reports import Envelope, Report
from headway.store.database import Store
from headway.store.tables import processes, reports

_decode_report = msgpack.Decoder(Report).decode
_TAKEN = reports.delete().where(
    reports.c.process == sa.bindparam("of"), reports.c.seq == sa.bindparam("number")
)


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._put = store.insert(reports).on_conflict_do_nothing()

    def put(self, envelope: Envelope, now: float) -> None:
        times = {"received_at": now, "sent_at": envelope.sent_at}
        rows = [
            {"process": report.process, "seq": report.seq, "body": msgpack.encode(report), **times}
            for report in envelope.reports
        ]
        if rows:
            with self._store.write() as connection:
                connection.execute(self._put, rows)

    def waiting(self) -> list[Received]:
        """Each process's reports, in the order in which it made them."""
        with self._store.read() as connection:
            rows = connection.execute(reports.select().order_by(*reports.primary_key)).all()
        return [Received(_decode_report(row.body), row.received_at, row.sent_at) for row in rows]

    def settle(
        self, taken: Collection[Received], changed: Collection[Process], forgotten: Collection[str]
    ) -> None:
        """Replace the reports by the state of their processes, which marks them as counted."""
        if not (taken or forgotten):
            return
        with self._store.write() as connection:
            if taken:
                keys = [{"of": each.report.process, "number": each.report.seq} for each in taken]
                connection.execute(_TAKEN, keys)
            if changed:
                rows = [{"id": p.report.process, "body": msgpack.encode(p)} for p in changed]
                connection.execute(self._store.upsert(processes), rows)
            if forgotten:
                forget = processes.delete().where(processes.c.id == sa.bindparam("gone"))
                connection.execute(forget, [{"gone": process} for process in forgotten])

    def processes(self) -> list[Process]:
        with self._store.read() as connection:
            bodies = connection.scalars(sa.select(processes.c.body)).all()
        return [msgpack.decode(body, type=Process) for body in bodies]
