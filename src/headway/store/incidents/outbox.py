"""The messages that are owed to channels, and what each channel has been told."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import msgpack

from headway.model.alerts import Message, Thread
from headway.model.incidents import DeliveryState
from headway.store.database import Store
from headway.store.incidents.records import storable
from headway.store.incidents.tables import members, outbox, threads

_decode_thread = msgpack.Decoder(Thread).decode
_decode_message = msgpack.Decoder(Message).decode
_PENDING = outbox.c.state == "pending"


class Pending(NamedTuple):
    """A pending row of the outbox."""

    seq: int
    id: str
    attempts: int
    due_at: float
    message: Message


def open_threads(db: sa.Connection) -> dict[str, list[Thread]]:
    """By channel, oldest first."""
    found = defaultdict(list)
    for row in db.execute(threads.select().order_by(threads.c.id)):
        found[row.channel].append(_decode_thread(row.body))
    return found


def save_thread(store: Store, db: sa.Connection, channel: str, thread: Thread) -> None:
    body = msgpack.encode(thread)
    db.execute(store.upsert(threads), {"channel": channel, "id": thread.id, "body": body})
    rows = [{"incident": each, "channel": channel, "thread": thread.id} for each in thread.members]
    db.execute(store.insert(members).on_conflict_do_nothing(), rows)


def drop_thread(db: sa.Connection, channel: str, thread: int) -> None:
    db.execute(threads.delete().where(threads.c.channel == channel, threads.c.id == thread))


def add(db: sa.Connection, channel: str, message: Message) -> None:
    insert = outbox.insert().values(
        id=str(uuid.uuid4()),
        channel=channel,
        thread=message.incident_id,
        target=message.target,
        event=message.event,
        state="pending",
        attempts=0,
        created_at=message.at,
        due_at=0.0,
        body=msgpack.encode(message),
    )
    db.execute(insert)


def has(db: sa.Connection, channel: str, thread: int, states: Iterable[DeliveryState]) -> bool:
    """Whether any message of the thread is in one of these states."""
    found = sa.exists().where(
        outbox.c.thread == thread, outbox.c.channel == channel, outbox.c.state.in_(states)
    )
    return bool(db.scalar(sa.select(found)))


def next_pending(db: sa.Connection, channel: str) -> Pending | None:
    """The one that is due first. Those about one target never overtake each other."""
    heads = sa.select(sa.func.min(outbox.c.seq)).where(_PENDING, outbox.c.channel == channel)
    query = outbox.select().where(outbox.c.seq.in_(heads.group_by(outbox.c.target).correlate(None)))
    row = db.execute(query.order_by(outbox.c.due_at, outbox.c.seq).limit(1)).first()
    if row is None:
        return None
    return Pending(row.seq, row.id, row.attempts, row.due_at, _decode_message(row.body))


def claim(db: sa.Connection, pending: Pending, until: float) -> bool:
    """Take it for one attempt. False if another server has done so since it was read."""
    update = outbox.update().where(
        outbox.c.seq == pending.seq,
        outbox.c.attempts == pending.attempts,
        outbox.c.due_at == pending.due_at,
        _PENDING,
    )
    claimed = update.values(
        attempts=pending.attempts + 1, due_at=until, event=pending.message.event
    )
    return db.execute(claimed).rowcount == 1


def finish(
    db: sa.Connection, pending: Pending, state: DeliveryState, error: str | None, now: float
) -> None:
    update = outbox.update().where(outbox.c.seq == pending.seq, _PENDING)
    db.execute(update.values(state=state, error=error and storable(error), finished_at=now))


def postpone(db: sa.Connection, pending: Pending, error: str, due_at: float) -> None:
    update = outbox.update().where(outbox.c.seq == pending.seq, _PENDING)
    db.execute(update.values(error=storable(error), due_at=due_at))


def resume(db: sa.Connection, channels: Collection[str], now: float) -> None:
    """Make all that is pending due, and give up on the channels that are no more."""
    gone = outbox.update().where(_PENDING, outbox.c.channel.not_in(channels))
    db.execute(gone.values(state="failed", error="the channel left the config", finished_at=now))
    db.execute(threads.delete().where(threads.c.channel.not_in(channels)))
    db.execute(outbox.update().where(_PENDING).values(due_at=0.0))
