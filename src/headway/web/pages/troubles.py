"""What is wrong with a queue, a cron or a whole source, in the one shape that a card shows."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from headway.model.cron_status import CronStatus
from headway.model.incidents import Incident
from headway.model.levels import RANK, Status
from headway.model.schedulers import SchedulerStatus
from headway.model.status import Finding, QueueStatus, StatusDocument
from headway.model.targets import Target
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
    is_frozen: bool = False
    """Its words are those of an open incident, from before its queue could no longer be read."""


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
        _own_unreadable(queue, incidents) or incidents.get(target_of(queue)),
        queue.findings[1:],
        queue,
    )


def _own_unreadable(queue: QueueStatus, incidents: Mapping[str, Incident]) -> Incident | None:
    """A queue that cannot be read although its source can has an incident of its own."""
    own = incidents.get(queue.id)
    is_queue = Target.parse(queue.id).kind == "queue"
    return own if own and is_queue and own.cause == queue.cause == "unreadable" else None


def frozen(document: StatusDocument, incidents: Mapping[str, Incident]) -> list[Trouble]:
    """The open incidents of queues that cannot be read. Nothing says that they are over."""
    unread = {queue.id for queue in document.queues if queue.status == "unknown"}
    return [
        Trouble(id, id, each.status, each.cause, each.summary, each.advice, each, is_frozen=True)
        for id, each in incidents.items()
        # A source that has not been read since the start has one entry for all its queues.
        if each.cause != "unreadable"
        and not unread.isdisjoint((id, str(Target(id.partition("/")[0]))))
    ]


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
    still_open: Sequence[Trouble] = (),
) -> list[Trouble]:
    found = [of_scheduler(each, incidents) for each in schedulers if each.status != "ok"]
    # A silent scheduler's card names the crons that it has not sent.
    told = {each.target for each in found if each.cause == "scheduler_silent"}
    wrong = [cron for cron in crons if cron.status != "ok" and cron.told_under not in told]
    found += [of_cron(cron, incidents) for cron in wrong]
    unread: dict[str, list[QueueStatus]] = {}
    for queue in queues:
        if _own_unreadable(queue, incidents) and target_of(queue) not in incidents:
            found.append(of_queue(queue, incidents))
        elif queue.cause == "unreadable":
            unread.setdefault(target_of(queue), []).append(queue)
        elif queue.status != "ok":
            found.append(of_queue(queue, incidents))
    found += [of_source(its_queues, incidents) for its_queues in unread.values()]
    # A source that is gone comes before what it leaves frozen, as nothing else can be done first.
    blind = {each.target.partition("/")[0] for each in still_open}
    return sorted([*found, *still_open], key=lambda each: _place(each, blind))


def _place(trouble: Trouble, blind: set[str]) -> tuple[bool, int, bool, str]:
    target = Target.parse(trouble.target)
    leads = target.kind == "source" and target.source in blind
    return not leads, -RANK[trouble.status], trouble.queue is None, trouble.target
