"""Tells from this host's state files whether a restart would help a worker."""

import time
from collections import defaultdict

from headway.sdk import state_file
from headway.sdk.draft import Draft
from headway.sdk.host import state_folders

DEFAULT_S = 300.0
SILENT_S = 3.0
"""A process writes every second. One that is silent for longer is not waiting on a socket."""


def probe(stuck_after: float | None) -> int:
    """Print a line for each live worker, and return the exit status."""
    live: dict[str, list[Draft]] = defaultdict(list)
    moved_at: dict[str, float] = defaultdict(float)
    for path in (path for folder in state_folders() for path in state_file.listed(folder)):
        if draft := state_file.read(path):
            worker = draft.header["parent"] or draft.header["process"]
            # A child that has just ended still shows that its worker gets on.
            moved_at[worker] = max(moved_at[worker], draft.moved_at or 0.0)
            if state_file.in_use(path):
                live[worker].append(draft)
    status, now = 0, time.monotonic()
    mains = [draft for family in live.values() for draft in family if not draft.header["parent"]]
    for main in mains:
        worker = main.header["process"]
        trouble = _trouble(main, live[worker], now - moved_at[worker], stuck_after, now)
        print(f"{main.header['worker']!r}: {f'stuck: {trouble}' if trouble else 'ok'}")
        status |= bool(trouble)
    if not mains:
        print("No instrumented worker of this user runs on this host.")
    return status


def _trouble(
    main: Draft, family: list[Draft], still_s: float, stuck_after: float | None, now: float
) -> str | None:
    limit = stuck_after or DEFAULT_S
    if still_s < limit or any(draft.header.get("unfollowed") for draft in family):
        return None
    running = [(job, draft) for draft in family for job in draft.running.values()]
    begun = {job["id"] for job, _ in running}
    waited = [now - since for key, since in main.held_since.items() if key not in begun]
    has_free_slot = len(running) < (main.header.get("slots") or 1)
    if max(waited, default=0) >= limit and has_free_slot:
        return f"it holds work, and has started none for {min(still_s, max(waited)):.0f} s"
    for job, draft in running if stuck_after else ():
        if not job.get("dependency") or now - draft.at > max(limit, SILENT_S):
            return f"job {job['id']!r} has run for {now - job['started_at']:.0f} s"
    return None
