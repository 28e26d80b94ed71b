"""Writes what the channels are owed to the outbox, in the transaction that changes incidents."""

import zlib
from collections.abc import Mapping, Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from headway.alerts.channel import Channel
from headway.alerts.pace import Pace
from headway.alerts.threads import turns
from headway.model.incidents import OpenIncident
from headway.store.database import Store
from headway.store.incidents import outbox


class OutboxWriter:
    def __init__(self, store: Store, channels: Mapping[str, Channel], poll: float) -> None:
        self._pace = Pace(poll)
        self._store = store
        self._channels = channels
        self._checksums = {
            name: zlib.crc32(msgspec.json.encode(channel)) for name, channel in channels.items()
        }

    def resume(self, now: float) -> None:
        """For when this server begins to send: what is pending is tried at once."""
        with self._store.write() as db:
            outbox.resume(db, list(self._channels), now)
            for name, threads in outbox.open_threads(db).items():
                for thread in threads:
                    # A channel that refused everything and has since been mended starts afresh.
                    is_changed = thread.settings != self._checksums[name]
                    if is_changed and not outbox.has(db, name, thread.id, ["pending", "delivered"]):
                        outbox.drop_thread(db, name, thread.id)

    def write(
        self,
        db: sa.Connection,
        incidents: Sequence[OpenIncident],
        endings: Mapping[int, str],
        now: float,
    ) -> set[str]:
        """Returns the names of the channels that have something new to send."""
        threads, written = outbox.open_threads(db), set()
        for name, channel in self._channels.items():
            if not (incidents or threads[name]):
                continue
            sent = outbox.written_since(db, name, now - self._pace.span_of(channel.rate))
            for thread, is_news in turns(
                channel, threads[name], incidents, endings, now, self._pace, sent
            ):
                message = thread.last
                if message.event == "resolved":
                    outbox.drop_thread(db, name, thread.id)
                else:
                    stamped = replace(thread, settings=thread.settings or self._checksums[name])
                    outbox.save_thread(self._store, db, name, stamped)
                # Reminders do not pile up behind a receiver that is down.
                if is_news and not (
                    message.reminder and outbox.has(db, name, thread.id, ["pending"])
                ):
                    outbox.add(db, name, message)
                    written.add(name)
        return written
