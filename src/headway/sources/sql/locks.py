"""Finds the queues whose jobs wait for a lock that another job has, and not for a worker."""

from collections.abc import Mapping

from headway.sources.sql.found import Rows
from headway.sources.sql.table import Row, Table, untyped

END = 50
"""So many rows are asked about at each end of a queue."""
MAX_ASKED = 1000
LOCKED = (
    "The jobs that wait here are held back by a lock that another job has or will get first, "
    "which may be in another queue. Restarting or adding workers will not help."
)


def held_back(table: Table, found: Mapping[str, Rows], now: float) -> set[str]:
    """Those in which no job that has been left waiting is free for a worker to take."""
    if table.is_held_back is None:
        return set()
    asked: list[Row] = []
    for rows in found.values():
        left = rows.left_waiting(now)
        asked += left[:END] + left[END:][-END:] if len(asked) < MAX_ASKED else []
    if not asked:
        return set()
    ids, queues = table.columns["id"], table.columns["queue"]
    query = table.select(queues, table.is_held_back.label("is_held")).where(
        ids.in_([untyped(row.row_id) for row in asked]),
        queues.in_([*map(untyped, {row.queue for row in asked})]),  # It may lead the key.
    )
    answers = table.database.rows(query)
    return {name for name, _ in answers} - {name for name, is_held in answers if not is_held}
