"""Finds the jobs of one queue that have left it without running.

A row that is gone may have been run and deleted between two reads. So it counts as lost only where
that cannot be: it was not yet due, or this table would have kept it.
"""

from collections.abc import Iterable

from headway.model.drills import DRILL_ERROR
from headway.model.losses import Drop, DropReason
from headway.sources.sql.found import Dropped, Rows, WholeTable
from headway.sources.sql.table import Row

EARLY_S = 30
"""A worker whose clock is ahead may take a job this long before it is due."""
PRUNED_AFTER_S = 45
"""Of the libraries that keep every row, Oban is the first to prune, after a minute."""
KEPT_FOR_S = 86_400
STOOD_S = 60
MAX_LOOKED_UP = 500
"""The most rows of which one read asks whether they still exist."""
MAX_TASKS = 500
MAX_DROPS = 20


def reason_for(status: object) -> tuple[DropReason, str]:
    """Why a row of the dropped state left, and the detail."""
    if status is None:
        return "revoked", "it fits `conditions.dropped`"
    word = str(status).lower()
    reason: DropReason = (
        "expired" if "expir" in word else "rejected" if "reject" in word else "revoked"
    )
    return reason, f'its status is "{str(status)[:40]}"'


def tally(dropped: Iterable[Dropped]) -> tuple[Drop, ...]:
    """By reason and task. Of many tasks, the rest are counted together."""
    drops: dict[tuple[DropReason, str | None], Drop] = {}
    for row, reason, detail in dropped:
        is_named = (reason, row.task) in drops or len(drops) < MAX_DROPS
        key = reason, row.task if is_named else None
        count = drops[key].count + 1 if key in drops else 1
        drops[key] = Drop(reason, count, key[1], row.id, detail)
    return tuple(drops.values())


class Deletions:
    def __init__(self) -> None:
        self._kept: set[str | None] = set()
        """The tasks that have lately left a row when they finished."""
        self._deleting: set[str | None] = set()

    def lost(self, found: Rows, whole: WholeTable, is_empty: bool) -> list[Dropped]:
        """Which of the rows that are gone cannot have run. `is_empty` is of the queue, now."""
        now = whole.now
        lost: list[Dropped] = []
        replaced = {row.task for row in found.newly_added if (row.run_at or 0) > now}
        for state, row in found.gone:
            if DRILL_ERROR in (row.error or ""):
                continue  # A drill removes its own jobs.
            is_early = state in ("scheduled", "retrying") and (row.run_at or 0) > now + EARLY_S
            if is_early and row.task in replaced:
                continue  # That is how a job is put off.
            if is_early or self._would_be_kept(state, row, whole, is_empty):
                if row.expires_at and row.expires_at <= now:
                    lost.append((row, "expired", "it was kept for no longer"))
                else:
                    lost.append((row, "deleted", "its row was deleted"))
        if not lost:
            self._learn(self._deleting, (row for state, row in found.gone if state == "running"))
        self._learn(
            self._kept, (r for r in found.done if (r.finished_at or now) > now - KEPT_FOR_S)
        )
        return lost

    def _would_be_kept(self, state: str, row: Row, whole: WholeTable, is_empty: bool) -> bool:
        if whole.table.keeps_all:
            return whole.keeps_older or whole.now - (whole.last or 0) < PRUNED_AFTER_S
        if state == "running" or row.task not in self._kept or row.task in self._deleting:
            return False
        # Finished rows are cleared oldest first, unless the whole table was emptied.
        has_stood = (row.eligible_at or whole.now) < whole.now - STOOD_S
        return whole.keeps_older or (whole.was_emptied and is_empty and has_stood)

    def _learn(self, tasks: set[str | None], rows: Iterable[Row]) -> None:
        if len(tasks) < MAX_TASKS:
            tasks.update(row.task for row in rows)
