"""The releases that were started from the page of this server, each in a thread."""

import logging
import threading
from collections.abc import Callable

from headway.model.settings import UnusableInput
from headway.releasing.bulk import BulkRelease

log = logging.getLogger("headway")

REMEMBERED = 20


class BackgroundReleases:
    """One runs at a time, so that the rate holds. Each has the key of its preview."""

    def __init__(self, when_ended: Callable[[BulkRelease], None]) -> None:
        self._when_ended = when_ended
        self._starting = threading.Lock()
        self._by_key: dict[str, BulkRelease] = {}

    def get(self, key: str) -> BulkRelease | None:
        return self._by_key.get(key)

    def running(self) -> str | None:
        return next((key for key, each in self._by_key.items() if not each.has_ended), None)

    def start(self, key: str, prepare: Callable[[], BulkRelease]) -> None:
        """A second click has the key of the first, and does nothing. Raises UnusableInput."""
        with self._starting:
            if key in self._by_key:
                return
            if self.running():
                raise UnusableInput("another release is running; wait until it has ended")
            bulk = prepare()
            self._by_key = dict([*self._by_key.items(), (key, bulk)][-REMEMBERED:])
            threading.Thread(target=self._run, args=[bulk], name="release", daemon=True).start()

    def _run(self, bulk: BulkRelease) -> None:
        try:
            bulk.run()
            self._when_ended(bulk)
        except Exception:
            bulk.faults.append("Headway itself failed; see its log")
            log.exception("A release from the page failed")
