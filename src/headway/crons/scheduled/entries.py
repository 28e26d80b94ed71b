"""How an entry follows what its scheduler says, and when it is overdue. All pure."""

import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from headway.crons.slots import DELIVERY, EARLY
from headway.model.scheduler_news import Listing
from headway.model.schedulers import Entry, Scheduler, SchedulerProcess

LEAST_GRACE = 2.0
"""A scheduler reports once a second."""
GONE_S = 10.0
"""A process that has not been heard for this long may have been replaced."""
HANDOVER_S = 600.0
"""A process that began at most this long before another one ended is its successor."""
SAME_S = 0.5
"""Times that are worked out again differ by this much."""
OWED_PERIODS = 2
"""How many further periods restarts may put off an interval's run."""
SAME_SLOT = 0.6
"""Two sends are of one slot if no more than this share of a period lies between them."""


class Overdue(NamedTuple):
    why: Literal["unsent", "silent"] | None
    slot: float
    look_at: float
    """When to judge it again, if it is not overdue."""


def listed(entry: Entry | None, listing: Listing, process: str, grace: float, now: float) -> Entry:
    if entry is None or entry.removed_at is not None:
        fresh = Entry(listing, now, (process,))
        return (
            replace(entry, listing=listing, known_at=now, processes=(process,), removed_at=None)
            if entry
            else fresh
        )
    old, is_newcomer = entry.listing, process not in entry.processes
    if is_newcomer:
        entry = replace(entry, processes=(*entry.processes, process))
    if listing.words != old.words:
        return replace(moved_on(entry, now), listing=listing, known_at=now, gap_s=None)
    if _is_same_time(old.due_at, listing.due_at):
        return replace(entry, listing=replace(listing, due_at=old.due_at))
    owed_at = None
    if is_newcomer and not entry.missed:
        owed_at = entry.owed_at or _owed(old, listing, grace, now)
    return replace(moved_on(entry, now), listing=listing, owed_at=owed_at)


def _is_same_time(one: float | None, other: float | None) -> bool:
    return one == other or (one is not None and other is not None and abs(one - other) < SAME_S)


def _owed(old: Listing, new: Listing, grace: float, now: float) -> float | None:
    """A scheduler that keeps no state forgets, as it restarts, what was due."""
    if old.due_at is None or new.due_at is None:
        return None
    if old.every_s:
        return max(old.due_at, now) + OWED_PERIODS * old.every_s
    is_lost = old.due_at <= now and new.due_at > old.due_at + grace + EARLY
    return old.due_at if is_lost else None


def moved_on(entry: Entry, now: float) -> Entry:
    """The entry once it is no longer overdue."""
    silent_until = now if entry.missed == "silent" else entry.silent_until
    return replace(entry, missed=None, missed_at=0.0, owed_at=None, silent_until=silent_until)


def unlisted(entry: Entry, process: str, now: float) -> Entry:
    return with_processes(entry, tuple(each for each in entry.processes if each != process), now)


def with_processes(entry: Entry, processes: tuple[str, ...], now: float) -> Entry:
    if processes or entry.removed_at is not None:
        return replace(entry, processes=processes)
    listing = replace(entry.listing, due_at=None)
    return replace(moved_on(entry, now), listing=listing, processes=(), removed_at=now)


def sent(entry: Entry, process: str, at: float, now: float) -> Entry:
    if entry.sent_at is not None and at <= entry.sent_at:
        return entry
    is_next = entry.sent_at is not None and entry.sent_by == process and not entry.missed
    gap_s = at - (entry.sent_at or 0) if is_next else entry.gap_s
    return replace(moved_on(entry, now), sent_at=at, sent_by=process, gap_s=gap_s)


def is_second_send(entry: Entry, process: str, at: float) -> bool:
    """Whether another process has just sent the same. The listing must be that after the send."""
    if entry.sent_at is None or entry.sent_by in (None, process):
        return False
    due_at = entry.listing.due_at
    period = entry.listing.every_s or (due_at - at if due_at else math.inf)
    return abs(at - entry.sent_at) <= SAME_SLOT * (period if math.isfinite(period) else GONE_S)


def replaced(scheduler: Scheduler, now: float) -> set[str]:
    """The processes that are gone, and whose place another has taken with its own entries."""
    successors = [each for each in scheduler.processes.values() if each.has_listed]

    def is_replaced(gone: SchedulerProcess) -> bool:
        earliest = max(gone.since, gone.heard_at - HANDOVER_S)
        is_gone = gone.state == "stopped" or now - gone.heard_at > GONE_S
        return is_gone and any(
            each.since > earliest and each.heard_at > gone.heard_at for each in successors
        )

    return {name for name, process in scheduler.processes.items() if is_replaced(process)}


def senders(entry: Entry, scheduler: Scheduler) -> list[SchedulerProcess]:
    return [scheduler.processes[name] for name in entry.processes if name in scheduler.processes]


def is_silenced(entry: Entry, scheduler: Scheduler) -> bool:
    """It was overdue for its scheduler's silence, which has not ended since."""
    return entry.missed == "silent" and not any(
        each.going_at > entry.missed_at for each in senders(entry, scheduler)
    )


def due_at(entry: Entry, scheduler: Scheduler) -> float | None:
    """For an entry that only a source tells of, a guess from its last two runs."""
    if entry.listing.opaque and scheduler.is_read and entry.sent_at and entry.gap_s:
        return entry.sent_at + entry.gap_s
    return entry.listing.due_at


def overdue(
    entry: Entry, scheduler: Scheduler, grace: float, heard_since: float, now: float
) -> Overdue:
    slots = [at for at in (due_at(entry, scheduler), entry.owed_at) if at is not None]
    if entry.missed == "silent":
        return Overdue(None, 0.0, now + GONE_S)
    if not slots:
        return Overdue(None, 0.0, math.inf)
    slot, grace = min(slots), max(grace, LEAST_GRACE)
    deadline = max(slot, entry.known_at) + grace
    if heard_since > slot:
        deadline = max(deadline, heard_since + max(grace, DELIVERY))
    # A little early, so that the alert about a dead scheduler is out within the grace.
    soon = deadline - min(grace / 20, 2.0)
    if now < soon:
        return Overdue(None, slot, soon)
    processes, lately = senders(entry, scheduler), now - max(grace / 2, LEAST_GRACE - 0.2)
    going = [each for each in processes if each.going_at > lately and each.state == "running"]
    later = Overdue(None, slot, max(deadline, now + min(grace / 2, DELIVERY)))
    if not going:
        is_unread = scheduler.is_read and not any(each.heard_at > lately for each in processes)
        is_replaced_soon = any(
            each.since > max(other.since for other in processes) and each.going_at > lately
            for each in scheduler.processes.values()
            if processes and now - max(other.heard_at for other in processes) <= 2 * GONE_S
        )
        return later if is_unread or is_replaced_soon else Overdue("silent", slot, math.inf)
    if now < deadline:
        return Overdue(None, slot, deadline)
    # A loop that sleeps as planned has not had its turn, and one that has just begun is sending.
    has_looked = slot == entry.owed_at or any(each.looped_at > slot + SAME_S for each in going)
    is_starting = now < min(max(each.since for each in going) + DELIVERY, deadline + 2 * DELIVERY)
    if entry.missed or entry.listing.opaque or is_starting or not has_looked:
        return later
    return Overdue("unsent", slot, math.inf)
