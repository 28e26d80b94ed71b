"""What one channel must be told, from what it has been told and what is open now. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headway.alerts.channel import Channel
from headway.model.alerts import Message, Thread
from headway.model.incidents import Event, OpenIncident
from headway.model.levels import RANK
from headway.model.wording import counted

NAMED = 5


class Turn(NamedTuple):
    thread: Thread
    is_news: bool
    """Its last message is yet to be sent."""


def turns(
    channel: Channel,
    threads: Sequence[Thread],
    incidents: Sequence[OpenIncident],
    endings: Mapping[int, str],
    now: float,
) -> Iterator[Turn]:
    """The threads that begin, change or end. `endings` has the words for what just resolved."""
    by_id = {incident.id: incident for incident in incidents}
    groups: list[tuple[Thread | None, list[OpenIncident]]] = [
        (thread, [by_id[each] for each in thread.members if each in by_id]) for thread in threads
    ]
    covered = {each for thread in threads for each in thread.members}
    for incident in incidents:
        if incident.id not in covered and channel.wants(incident) and not incident.recovering:
            group = next((group for _, group in groups if _shares(incident, group)), None)
            if group is None:
                groups.append((None, [incident]))
            else:
                group.append(incident)
    for thread, group in groups:
        if thread is None:
            yield Turn(_told(None, group, "opened", now), True)
        elif not group:
            yield Turn(_ended(thread, endings, now), True)
        elif (turn := _next(channel, thread, group, now)).thread != thread:
            yield turn


def _shares(incident: OpenIncident, group: Sequence[OpenIncident]) -> bool:
    dependency = incident.problem.dependency
    return dependency is not None and any(
        each.problem.dependency == dependency and each.drill == incident.drill for each in group
    )


def _next(channel: Channel, thread: Thread, group: Sequence[OpenIncident], now: float) -> Turn:
    thread = replace(thread, members=thread.members | {each.id: each.target for each in group})
    wanted = [incident for incident in group if channel.wants(incident)]
    if not wanted:
        return Turn(replace(thread, muted=True), False)
    if all(incident.recovering for incident in wanted):
        return Turn(thread, False)
    rise = max(RANK[incident.problem.status] for incident in wanted) - RANK[thread.last.status]
    is_new = any(incident.problem.topic not in thread.topics for incident in wanted)
    is_new |= thread.last.drill and not any(incident.drill for incident in wanted)
    # Queues that share a dependency recover one by one, and that is not worth a message each.
    if is_new or rise > 0 or (rise < 0 and len(thread.members) == 1):
        told = _told(thread, wanted, "changed", now)
        escalations = told.last.escalations + (rise >= 0)
        return Turn(replace(told, last=replace(told.last, escalations=escalations)), True)
    if any(incident.acknowledged for incident in wanted):
        return Turn(replace(thread, muted=True), False)
    if thread.muted or (channel.remind is not None and now - thread.last.at >= channel.remind):
        told = _told(thread, wanted, "changed", now)
        return Turn(replace(told, last=replace(told.last, reminder=True)), True)
    return Turn(thread, False)


def _told(thread: Thread | None, group: Sequence[OpenIncident], event: Event, now: float) -> Thread:
    """Every message of a thread bears the id and the target of its first incident."""
    known = thread.topics if thread else frozenset()
    worst = max(group, key=lambda each: RANK[each.problem.status])
    lead = next((each for each in group if known and each.problem.topic not in known), worst)
    problem, first = lead.problem, thread.last if thread else None
    target = first.target if first else lead.target
    summary = problem.summary if lead.target == target else f"{lead.target}: {problem.summary}"
    if others := [each.target for each in group if each is not lead]:
        more = f" and {len(others) - NAMED} more" if len(others) > NAMED else ""
        summary += f" Also affected: {', '.join(others[:NAMED])}{more}."
    message = Message(
        event=event,
        incident_id=first.incident_id if first else lead.id,
        target=target,
        status=worst.problem.status,
        cause=problem.cause,
        summary=summary,
        subject=problem.subject,
        evidence=problem.evidence,
        advice=problem.advice,
        targets=tuple(each.target for each in group),
        opened_at=first.opened_at if first else lead.opened_at,
        at=now,
        drill=lead.drill,
        escalations=first.escalations if first else 0,
    )
    topics = frozenset(each.problem.topic for each in group)
    if thread:
        return replace(thread, last=message, topics=topics, muted=False)
    return Thread(last=message, members={each.id: each.target for each in group}, topics=topics)


def _ended(thread: Thread, endings: Mapping[int, str], now: float) -> Thread:
    targets = tuple(dict.fromkeys(thread.members.values()))
    summary = next((endings[each] for each in thread.members if each in endings), "Resolved.")
    if len(targets) > 1:
        summary = f"Resolved for all {counted(len(targets), 'queue')}."
    message = replace(
        thread.last,
        event="resolved",
        status="ok",
        summary=summary,
        evidence={},
        advice="",
        targets=targets,
        at=now,
        reminder=False,
    )
    return replace(thread, last=message)
