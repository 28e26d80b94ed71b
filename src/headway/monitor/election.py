"""Wins and keeps the lease. Its age is timed on each server's own steady clock."""

import logging
import time

from headway.store import lease
from headway.store.database import Store
from headway.store.lease import Lease

log = logging.getLogger("headway")

RENEW_S = 1.0
TERM_S = 8.0
"""A lease that has not been renewed for this long is anybody's."""
STEP_S = 2.0
"""A leap of the wall clock by more than this ends a term, as all that it remembers is mistimed."""
SKEW_S = 5.0


def _wall_offset() -> float:
    return time.time() - time.monotonic()


class Election:
    def __init__(self, store: Store, name: str) -> None:
        """`name` is this server's host and address, which it had before a restart too."""
        self._store, self._name = store, name
        self._term: int | None = None
        self._lapsed: int | None = None
        self._renewed_at, self._offset = 0.0, 0.0
        self._seen: Lease | None = None
        self._seen_at = 0.0
        self.skew = 0.0
        """How far this follower's clock is from the leader's."""

    def term(self) -> int | None:
        """The term that this server holds just now.

        One that has lapsed stays so, even if a late renewal then gets through: its work has been
        told to stop, and only a new term fences off what that may still write.
        """
        term = self._term
        is_fresh = time.monotonic() - self._renewed_at < TERM_S - RENEW_S
        if term and not (is_fresh and abs(_wall_offset() - self._offset) < STEP_S):
            self._lapsed = term
        return None if term == self._lapsed else term

    def step(self) -> None:
        """Raises StoreError."""
        began, offset = time.monotonic(), _wall_offset()
        if (term := self.term()) is None or not lease.renew(self._store, term, time.time()):
            seen = lease.look(self._store)
            is_won = self._is_free(seen) and lease.take(self._store, seen, self._name, time.time())
            if not is_won:
                if self._term is not None:
                    log.warning("%s leads now, and this server follows", seen.holder)
                self._term = None
                return
            term, self.skew = seen.term + 1, 0.0
            log.info("this server leads, in term %d", term)
        # The term last, or another thread would see it with the old times.
        self._renewed_at, self._offset, self._term = began, offset, term

    def resign(self) -> None:
        """Raises StoreError."""
        if (term := self.term()) is not None:
            self._term = None
            lease.release(self._store, term)

    def _is_free(self, seen: Lease) -> bool:
        before, age = self._seen, time.time() - seen.renewed_at
        if seen != before:
            # Only a renewal since the last look is known to be recent.
            is_recent = before is not None and time.monotonic() - self._seen_at < 3 * RENEW_S
            self.skew = abs(age) if is_recent else 0.0
            self._seen, self._seen_at = seen, time.monotonic()
        if seen.holder is None or seen.term == self._term:
            return True
        if before is None:
            # A wrong guess costs one handover, and a right one spares a restart the wait.
            return seen.holder == self._name or age > TERM_S + SKEW_S
        return time.monotonic() - self._seen_at >= TERM_S
