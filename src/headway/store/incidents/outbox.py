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
_RECENT_ROWS = 5000
_PENDING = outbox.c.state == "pending"


class Pending(NamedTuple):
    """A pending row of the outbox."""

    seq: int
    id: str
    attempts: int
    due_at: float
    message: Message
    recipient: str | None
    """The one recipient that it is owed to; None for all."""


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


def add(
    db: sa.Connection,
    channel: str,
    message: Message,
    recipient: str | None = None,
    error: str | None = None,
    due_at: float = 0.0,
) -> None:
    insert = outbox.insert().values(
        id=str(uuid.uuid4()),
        channel=channel,
        thread=message.incident_id,
        target=message.target,
        event=message.event,
        state="pending",
        attempts=0,
        created_at=message.at,
        due_at=due_at,
        recipient=recipient,
        error=error and storable(error),
        body=msgpack.encode(message),
    )
    db.execute(insert)


def has(db: sa.Connection, channel: str, thread: int, states: Iterable[DeliveryState]) -> bool:
    """Whether any message of the thread is in one of these states, for the channel as a whole."""
    found = sa.exists().where(
        outbox.c.thread == thread,
        outbox.c.channel == channel,
        outbox.c.state.in_(states),
        outbox.c.recipient.is_(None),
    )
    return bool(db.scalar(sa.select(found)))


def written_since(db: sa.Connection, channel: str, since: float) -> list[Message]:
    """The messages that count towards the channel's rate."""
    query = sa.select(outbox.c.body).where(
        # So that the database reads the newest rows only, and not those of 90 days.
        outbox.c.seq > sa.select(sa.func.max(outbox.c.seq) - _RECENT_ROWS).scalar_subquery(),
        outbox.c.channel == channel,
        outbox.c.created_at > since,
        outbox.c.recipient.is_(None),
    )
    return [_decode_message(body) for body in db.scalars(query)]


def thread_of(db: sa.Connection, channel: str, thread: int) -> Thread | None:
    """None once it has ended."""
    query = sa.select(threads.c.body).where(threads.c.channel == channel, threads.c.id == thread)
    body = db.scalar(query)
    return _decode_thread(body) if body else None


def behind(db: sa.Connection, channel: str, target: str) -> set[str]:
    """The recipients who are still owed a message about the target that the others have."""
    query = sa.select(outbox.c.recipient).where(
        _PENDING, outbox.c.channel == channel, outbox.c.target == target
    )
    return set(filter(None, db.scalars(query)))


def next_pending(db: sa.Connection, channel: str) -> Pending | None:
    """The one that is due first. Those about one target never overtake each other.

    What is owed to a single recipient holds up nobody else.
    """
    heads = sa.select(sa.func.min(outbox.c.seq)).where(_PENDING, outbox.c.channel == channel)
    heads = heads.group_by(outbox.c.target, outbox.c.recipient).correlate(None)
    query = outbox.select().where(outbox.c.seq.in_(heads))
    row = db.execute(query.order_by(outbox.c.due_at, outbox.c.seq).limit(1)).first()
    if row is None:
        return None
    return Pending(
        row.seq, row.id, row.attempts, row.due_at, _decode_message(row.body), row.recipient
    )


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
) -> bool:
    """False if another server has finished it."""
    update = outbox.update().where(outbox.c.seq == pending.seq, _PENDING)
    done = update.values(state=state, error=error and storable(error), finished_at=now)
    return db.execute(done).rowcount == 1


def postpone(db: sa.Connection, pending: Pending, error: str, due_at: float) -> None:
    update = outbox.update().where(outbox.c.seq == pending.seq, _PENDING)
    db.execute(update.values(error=storable(error), due_at=due_at))


def hold(db: sa.Connection, pending: Pending, due_at: float) -> None:
    db.execute(outbox.update().where(outbox.c.seq == pending.seq, _PENDING).values(due_at=due_at))


def resume(db: sa.Connection, channels: Collection[str], now: float) -> None:
    """Make all that is pending due, and give up on the channels that are no more."""
    gone = outbox.update().where(_PENDING, outbox.c.channel.not_in(channels))
    db.execute(gone.values(state="failed", error="the channel left the config", finished_at=now))
    db.execute(threads.delete().where(threads.c.channel.not_in(channels)))
    db.execute(outbox.update().where(_PENDING).values(due_at=0.0))
