"""The overview's filter. It knows the words on the screen, in any case and without accents."""

import re
from collections.abc import Iterable

from headway.model.causes import CAUSES, row_of
from headway.model.cron_status import CronStatus
from headway.model.folding import fold
from headway.model.levels import RANK
from headway.model.status import QueueStatus

_STATES = {*RANK, *CAUSES, *(row.label for row in CAUSES.values())}


class Filter:
    def __init__(self, text: str) -> None:
        self._terms = [term.strip('"') for term in fold(text).split()]
        self._phrase = " ".join(self._terms)

    def has_queue(self, queue: QueueStatus) -> bool:
        sentences = (text for each in queue.findings for text in (each.summary, each.advice))
        return self.fits(queue.id, queue.status, queue.cause, sentences=sentences)

    def has_cron(self, cron: CronStatus) -> bool:
        if not self._terms:
            return True
        # With its scheduler's name, so that a filter for that one shows its entries.
        names = f"cron/{cron.name}" + (f" scheduler/{cron.scheduler}" if cron.scheduler else "")
        if cron.status != "ok":
            return self.fits(names, cron.status, cron.cause, "", (cron.summary, cron.advice or ""))
        state: str
        if cron.running or cron.stage in ("waiting", "retrying"):
            state = "running" if cron.running else cron.stage or ""
        else:
            state = "" if cron.last_state else "no run yet"
        return self.fits(names, cron.status, cron.cause, state, (cron.schedule or "No schedule",))

    def fits(
        self,
        name: str,
        status: str,
        cause: str | None,
        state: str = "",
        sentences: Iterable[str] = (),
    ) -> bool:
        """Each term is in the name or begins a word of its state, or all are one of its phrases."""
        if not self._terms:
            return True
        name = fold(name)
        words = f"{status} {cause or ''} {row_of(cause).label if cause else ''} {state}".split()
        if all(t in name or any(word.startswith(t) for word in words) for t in self._terms):
            return True
        # "critical" asks for a status, and not for a warning that mentions the critical limit.
        if self._phrase in _STATES:
            return False
        phrase = re.compile(rf"(?<!\w){re.escape(self._phrase)}")
        return any(phrase.search(" ".join(fold(text).split())) for text in sentences)
