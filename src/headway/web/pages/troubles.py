"""What is wrong with a queue, a cron or a whole source, in the one shape that a card shows."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from headway.model.cron_status import CronStatus
from headway.model.incidents import Incident
from headway.model.levels import RANK, Status
from headway.model.schedulers import SchedulerStatus
from headway.model.status import Finding, QueueStatus
from headway.model.wording import counted
from headway.monitor.service import Service
from headway.store.incidents.views import MAX_LISTED, IncidentQuery


class Trouble(Struct, frozen=True):
    target: str
    title: str
    status: Status
    cause: str
    summary: str
    advice: str
    incident: Incident | None
    also: tuple[Finding, ...] = ()
    queue: QueueStatus | None = None


def open_incidents(service: Service, now: float, target: str | None = None) -> dict[str, Incident]:
    query = IncidentQuery(target=target, state="open", limit=MAX_LISTED)
    return {each.target: each for each in service.incidents.page(query, now).incidents}


def target_of(queue: QueueStatus) -> str:
    """That of its incidents. A source that cannot be read has one for all its queues."""
    return f"{queue.id.partition('/')[0]}/*" if queue.cause == "unreadable" else queue.id


def of_queue(queue: QueueStatus, incidents: Mapping[str, Incident]) -> Trouble:
    lead = queue.findings[0]
    return Trouble(
        queue.id,
        queue.id,
        queue.status,
        queue.cause,
        lead.summary,
        lead.advice,
        incidents.get(target_of(queue)),
        queue.findings[1:],
        queue,
    )


def of_source(queues: list[QueueStatus], incidents: Mapping[str, Incident]) -> Trouble:
    """One card for an unreadable source, however many queues it has."""
    target, lead = target_of(queues[0]), queues[0].findings[0]
    name = target.removesuffix("/*")
    title = name if queues[0].id == target else f"{name} ({counted(len(queues), 'queue')})"
    summary = lead.summary.replace("this queue", "this source", 1)
    return Trouble(
        target, title, "unknown", lead.cause, summary, lead.advice, incidents.get(target)
    )


def of_cron(cron: CronStatus, incidents: Mapping[str, Incident]) -> Trouble:
    target = f"cron/{cron.name}"
    cause, advice = cron.cause or "", cron.advice or ""
    return Trouble(target, target, cron.status, cause, cron.summary, advice, incidents.get(target))


def of_scheduler(scheduler: SchedulerStatus, incidents: Mapping[str, Incident]) -> Trouble:
    target, cause = f"scheduler/{scheduler.name}", scheduler.cause or "unreadable"
    advice = scheduler.advice or "Nothing yet: this settles once it is heard or read again."
    return Trouble(
        target, target, scheduler.status, cause, scheduler.summary, advice, incidents.get(target)
    )


def worst_first(
    queues: list[QueueStatus],
    crons: list[CronStatus],
    incidents: Mapping[str, Incident],
    schedulers: Sequence[SchedulerStatus] = (),
) -> list[Trouble]:
    found = [of_scheduler(each, incidents) for each in schedulers if each.status != "ok"]
    # A silent scheduler's card names the crons that it has not sent.
    told = {each.target for each in found if each.cause == "scheduler_silent"}
    wrong = [cron for cron in crons if cron.status != "ok" and cron.told_under not in told]
    found += [of_cron(cron, incidents) for cron in wrong]
    unread: dict[str, list[QueueStatus]] = {}
    for queue in queues:
        if queue.cause == "unreadable":
            unread.setdefault(target_of(queue), []).append(queue)
        elif queue.status != "ok":
            found.append(of_queue(queue, incidents))
    found += [of_source(its_queues, incidents) for its_queues in unread.values()]
    return sorted(found, key=lambda each: (-RANK[each.status], each.queue is None, each.target))
