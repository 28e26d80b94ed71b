"""SDK reports on their way from the server that took them to the monitor that counts them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.processes import Process, Received, Unused
from headway.model.reports import Envelope
from headway.store.database import Store
from headway.store.packing import pack, unpack
from headway.store.queues.tables import processes, report_batches, unused_tallies

MAX_WAITING, MAX_BATCHES = 20_000, 2000
"""About the most that are counted at once."""

_PUT = report_batches.insert()
_WAITING = report_batches.select().order_by(report_batches.c.id).limit(MAX_BATCHES)
_TAKEN = report_batches.delete().where(report_batches.c.id.in_(sa.bindparam("ids")))


class Waiting(NamedTuple):
    reports: list[Received]
    """Each process's, in the order in which it made them."""
    batches: list[int]
    is_all: bool


NOTHING = Waiting([], [], True)


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, received: Iterable[tuple[Envelope, float]]) -> None:
        batch = [
            Received(report, at, envelope.sent_at)
            for envelope, at in received
            for report in envelope.reports
        ]
        if batch:
            row = {"body": pack(batch)}
            with self._store.write(durable=False) as connection:
                connection.execute(_PUT, row)

    def waiting(self) -> Waiting:
        with self._store.read() as connection:
            rows = connection.execute(_WAITING).all()
        found: dict[tuple[str, int], Received] = {}
        batches = []
        for batch, body in rows:
            if len(found) >= MAX_WAITING:
                break
            batches.append(batch)
            for each in unpack(body, list[Received]):
                found.setdefault((each.report.process, each.report.seq), each)
        is_all = len(batches) == len(rows) < MAX_BATCHES
        return Waiting([found[key] for key in sorted(found)], batches, is_all)

    def settle(
        self,
        connection: sa.Connection,
        taken: Waiting,
        changed: Collection[Process],
        forgotten: Collection[str],
    ) -> None:
        """Replace the reports by the state of their processes, which marks them as counted."""
        if taken.batches:
            connection.execute(_TAKEN, {"ids": taken.batches})
        if changed:
            rows = [{"id": p.report.process, "body": msgpack.encode(p)} for p in changed]
            connection.execute(self._store.upsert(processes), rows)
        if forgotten:
            forget = processes.delete().where(processes.c.id == sa.bindparam("gone"))
            connection.execute(forget, [{"gone": process} for process in forgotten])

    def keep_unused(self, connection: sa.Connection, unused: list[Unused]) -> None:
        row = {"id": 1, "body": pack(unused)}
        connection.execute(self._store.upsert(unused_tallies), row)

    def unused(self) -> list[Unused]:
        with self._store.read() as connection:
            body = connection.scalar(sa.select(unused_tallies.c.body))
        return unpack(body, list[Unused]) if body else []

    def processes(self) -> list[Process]:
        with self._store.read() as connection:
            bodies = connection.scalars(sa.select(processes.c.body)).all()
        return [msgpack.decode(body, type=Process) for body in bodies]
