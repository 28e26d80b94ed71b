"""The browsers that are logged in, for every server that shares the store and the token."""

import hmac
import secrets

import sqlalchemy as sa

from headway.store.database import Store, metadata

LIFETIME_S = 14 * 86400

sessions = sa.Table(
    "login_sessions",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("until", sa.Double, nullable=False),
)


class Sessions:
    """Its methods raise StoreError."""

    def __init__(self, store: Store, token: str) -> None:
        self._store, self._token = store, token

    def begin(self, now: float) -> str:
        """Returns the value for the cookie."""
        cookie = secrets.token_urlsafe(32)
        with self._store.write() as db:
            db.execute(sessions.delete().where(sessions.c.until <= now))
            db.execute(sessions.insert(), {"key": self._key(cookie), "until": now + LIFETIME_S})
        return cookie

    def is_live(self, cookie: str, now: float) -> bool:
        live = sessions.select().where(sessions.c.key == self._key(cookie), sessions.c.until > now)
        with self._store.read() as db:
            return db.execute(live).first() is not None

    def end(self, cookie: str) -> None:
        # Anybody may ask to log out, so only a real session costs a write.
        if self.is_live(cookie, 0.0):
            with self._store.write() as db:
                db.execute(sessions.delete().where(sessions.c.key == self._key(cookie)))

    def _key(self, cookie: str) -> str:
        """So a copy of the store logs nobody in, and a new token ends every session."""
        return hmac.new(self._token.encode(), cookie.encode(), "sha256").hexdigest()
