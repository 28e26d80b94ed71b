"""Finds the jobs that a dead worker left behind, and sees when they are taken up again."""

from collections.abc import Iterator

from msgspec import structs

from headway.engine import policy
from headway.engine.observe.view import PollView
from headway.engine.observe.workers import Workers
from headway.model.readings import MAX_LISTED, Job
from headway.model.samples import Orphan

MAX_ORPHANS = 200


def follow_orphans(view: PollView) -> tuple[tuple[Orphan, ...], list[Job]]:
    """The orphans, oldest first, and the jobs newly known to have outlived a worker."""
    reading, workers, outcomes = view.reading, view.workers, view.outcomes
    now = view.now
    if not (view.old.orphans or view.listed or workers.departed):
        return (), []
    orphans = {orphan.job.id: orphan for orphan in view.old.orphans}
    last_poll = view.previous.at if view.previous else now - view.spans.horizon
    last_poll = max(last_poll, view.old.departures_until)
    killers = _note_departures(orphans, workers, last_poll)
    present = {process.report.process for process in workers.present}
    again = {job.id for job in workers.running} | outcomes.recovered
    again |= {failed.job.id for failed in outcomes.failed if failed.job.state != "dead"}
    marked = {job.id: job for job in reading.jobs if job.state == "running"}
    held = {job.id: job for job in reading.held}
    can_say = (orphans or workers.departed) and not view.partly_reported
    holds = workers.holds() if can_say else None
    kept = {}
    for key, orphan in orphans.items():
        if orphan.process in present:
            continue  # It was only out of earshot.
        # A worker goes on claiming the job of a child that it has not yet missed.
        if key in again or (key in held and key in (holds or ())):
            if orphan.process and not orphan.counted:
                killers.append(orphan.job)
        elif still := _still_orphaned(view, orphan, marked, held):
            kept[key] = still
    for job in _abandoned(view, marked, holds):
        kept.setdefault(job.id, Orphan(structs.replace(job, orphaned=True), now))
    oldest_first = sorted(kept.values(), key=lambda orphan: orphan.job.since or now)
    return tuple(oldest_first[:MAX_ORPHANS]), killers


def departures_until(view: PollView) -> float:
    """Reports are taken after the read began, so the next poll would count such a death again."""
    latest = max((each.known_at for each in view.workers.departed), default=0.0)
    return latest if latest > view.now else 0.0


def _note_departures(orphans: dict[str, Orphan], workers: Workers, last_poll: float) -> list[Job]:
    killers = []
    for departure in workers.departed:
        if departure.known_at <= last_poll:
            continue
        report = departure.process.report
        # A process's last report replaces what its silence had suggested.
        for key in [key for key, orphan in orphans.items() if orphan.process == report.process]:
            del orphans[key]
        for job in departure.jobs:
            orphans[job.id] = Orphan(
                structs.replace(job, orphaned=True),
                departure.process.heard_at,
                report.process,
                lost=True,
                counted=report.end is not None,
            )
        if report.end == "died":
            killers += departure.jobs
    return killers


def _still_orphaned(
    view: PollView, orphan: Orphan, marked: dict[str, Job], held: dict[str, Job]
) -> Orphan | None:
    key, reading, now = orphan.job.id, view.reading, view.now
    if key in marked:
        restarted = (marked[key].since or 0) > orphan.since + policy.FRESH_S
        return None if restarted else structs.replace(orphan, lost=False)
    if key in held:
        return structs.replace(orphan, lost=False)
    if reading.running.count is not None and reading.running.count_is == "exact":
        return orphan if len(marked) >= MAX_LISTED else None
    return orphan if orphan.lost and now - orphan.since < view.spans.horizon else None


def _abandoned(view: PollView, marked: dict[str, Job], holds: set[str] | None) -> Iterator[Job]:
    """The jobs that the source shows as taken, and that no live worker has."""
    reading, workers, now = view.reading, view.workers, view.now
    claimed = {job.id for job in workers.running}
    yield from (job for job in marked.values() if job.orphaned and job.id not in claimed)
    crashed_at = workers.crashed_at
    if crashed_at is not None and holds is not None:
        for job in reading.held:
            if (job.held_at or now) < crashed_at + policy.FRESH_S and job.id not in holds:
                yield job
    if reading.workers is not None:
        gone = workers.gone_names
        yield from (job for job in marked.values() if job.worker in gone)
    elif (workers.live or workers.departed) and not (workers.unfollowed or view.partly_reported):
        # Not every worker need report, so being unclaimed is proof only beside a crash or age.
        suspicious = max(now - view.limits.run.warn, (crashed_at or 0) + policy.FRESH_S)
        before = min(now - view.spans.silence, suspicious)
        unclaimed = [
            j for j in marked.values() if j.id not in claimed and (j.since or now) < before
        ]
        # A worker may know its job by another id than the table's, or by none.
        unmatched = [j for j in workers.running if j.id not in marked and (j.since or now) < before]
        yield from unclaimed[: max(0, len(unclaimed) - len(unmatched))]
