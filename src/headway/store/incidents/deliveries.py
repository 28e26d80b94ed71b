"""Reads for people what became of the messages: of one incident, of many, and of each channel."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, msgpack

from headway.model.incidents import Delivery, DeliveryState, StuckChannel
from headway.store.incidents.silences import moment
from headway.store.incidents.tables import members, outbox

_TOLD = members.join(
    outbox, (outbox.c.thread == members.c.thread) & (outbox.c.channel == members.c.channel)
)


class _Flags(Struct):
    reminder: bool = False


_decode_flags = msgpack.Decoder(_Flags).decode


def latest(db: sa.Connection, incident_id: int, limit: int) -> list[Delivery]:
    """Oldest first."""
    query = sa.select(outbox).select_from(_TOLD).where(members.c.incident == incident_id)
    rows = db.execute(query.order_by(outbox.c.seq.desc()).limit(limit)).all()
    return [_delivery(row) for row in reversed(rows)]


def tallies(db: sa.Connection, ids: Collection[int]) -> dict[int, Counter[DeliveryState]]:
    """For each of these incidents, how many of its messages are in each state."""
    query = sa.select(members.c.incident, outbox.c.state, sa.func.count()).select_from(_TOLD)
    query = query.where(members.c.incident.in_(ids)).group_by(members.c.incident, outbox.c.state)
    found: dict[int, Counter[DeliveryState]] = defaultdict(Counter)
    for incident_id, state, count in db.execute(query) if ids else ():
        found[incident_id][state] = count
    return found


def sent_with(incident_id: int) -> sa.Select[Any]:
    """The ids of the other incidents that any channel is told of in the same messages."""
    own = members.alias()
    same = (own.c.channel == members.c.channel) & (own.c.thread == members.c.thread)
    query = sa.select(members.c.incident).join_from(members, own, same)
    return query.where(own.c.incident == incident_id, members.c.incident != incident_id)


def stuck(db: sa.Connection) -> list[StuckChannel]:
    """The channels with a message that has been tried, and still waits."""
    oldest, error = sa.func.min(outbox.c.created_at), sa.func.max(outbox.c.error)
    query = sa.select(outbox.c.channel, sa.func.count(), oldest, error)
    rows = db.execute(query.where(outbox.c.state == "pending").group_by(outbox.c.channel))
    return [StuckChannel(name, count, moment(at), why) for name, count, at, why in rows if why]


def _delivery(row: sa.Row[Any]) -> Delivery:
    return Delivery(
        id=row.id,
        channel=row.channel,
        incident_id=row.thread,
        event=row.event,
        reminder=row.event == "changed" and _decode_flags(row.body).reminder,
        state=row.state,
        attempts=row.attempts,
        created_at=moment(row.created_at),
        finished_at=None if row.finished_at is None else moment(row.finished_at),
        next_attempt_at=moment(max(row.due_at, row.created_at)) if row.state == "pending" else None,
        error=row.error,
    )
