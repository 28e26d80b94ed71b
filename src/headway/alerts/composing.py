"""Makes a thread's messages from its incidents. Each bears the id and target of the first. Pure."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from headway.alerts.text import cut
from headway.model.alerts import Brief, Message, Thread
from headway.model.durations import say_duration
from headway.model.incidents import OpenIncident
from headway.model.levels import RANK
from headway.model.shared import Shared
from headway.model.targets import CRON_SOURCE, Target
from headway.model.wording import counted

NAMED = 5
OLD_FIGURES_S = 300.0
MAX_BRIEFS = 100
"""Many receivers refuse a body of over 100 kB."""

_PLACES = {"host": " on the host", "workers": " that share the worker", "source": " of the source"}


def brief(incident: OpenIncident) -> Brief:
    problem = incident.problem
    return Brief(
        incident_id=incident.id,
        target=incident.target,
        status=problem.status,
        cause=problem.cause,
        summary=cut(problem.dated_summary or problem.summary, 300),
        runbook=problem.runbook,
    )


def alert(
    thread: Thread | None, group: Sequence[OpenIncident], bond: Shared | None, now: float
) -> Message:
    """For one incident, or several that share a cause."""
    # A cron that waits in a queue, or for its scheduler, is the symptom.
    ranked = sorted(group, key=lambda each: (-RANK[each.problem.status], _is_cron(each.target)))
    new = (each for each in ranked if thread and each.problem.topic not in thread.topics)
    lead, first = next(new, ranked[0]), thread.last if thread else None
    problem, target = lead.problem, first.target if first else lead.target
    targets = tuple(each.target for each in group)
    is_alike = bond is not None and bond in problem.shares
    opening = _recovered(thread) + (_scale(targets, bond) if bond and is_alike else "")
    summary = _age(lead, now) + problem.summary
    if opening or lead.target != target:
        summary = f"{opening}{lead.target}: {summary}"
    if others := [each for each in targets if each != lead.target]:
        summary += f" Also affected: {_some(others)}."
    return Message(
        event="changed" if first else "opened",
        incident_id=first.incident_id if first else lead.id,
        target=target,
        status=ranked[0].problem.status,
        cause=problem.cause,
        summary=summary,
        subject=problem.subject,
        evidence=problem.evidence,
        advice=problem.advice,
        runbook=problem.runbook,
        labels=problem.labels,
        targets=targets,
        grouped_by=bond.kind if bond else None,
        shared=bond.name if bond else None,
        opened_at=first.opened_at if first else lead.opened_at,
        at=now,
        drill=lead.drill,
    )


def with_those_over(message: Message, briefs: Sequence[Brief]) -> Message:
    """Also name those that came and went while the message was waited for."""
    if not (over := [each.target for each in briefs if each.resolved]):
        return message
    summary = f"{message.summary} Over already: {_some(over)}."
    return replace(message, summary=summary, targets=(*message.targets, *over))


def summary(
    last: Message | None, still_open: Sequence[OpenIncident], new: Sequence[Brief], now: float
) -> Message:
    """For unrelated incidents that came faster than the channel's rate allows."""
    briefs = sorted(new or map(brief, still_open), key=lambda b: (b.resolved, -RANK[b.status]))
    lead = briefs[0]
    targets = [each.target for each in briefs] + [each.target for each in still_open]
    statuses = [each.status for each in briefs] + [each.problem.status for each in still_open]
    names = _some([f"{each.target} ({each.cause})" for each in briefs])
    what = counted(len(briefs), "more alert") if new else f"{len(briefs):,} still open"
    return Message(
        event="changed" if last else "opened",
        incident_id=last.incident_id if last else lead.incident_id,
        target=last.target if last else lead.target,
        status=max(statuses, key=RANK.__getitem__),
        cause=lead.cause,
        summary=f"This channel reached its rate, so alerts are sent together. {what}: {names}.",
        targets=tuple(dict.fromkeys(targets)),
        grouped_by="rate",
        incidents=tuple(briefs[:MAX_BRIEFS]),
        opened_at=last.opened_at if last else min(each.opened_at for each in still_open),
        at=now,
        drill=bool(still_open) and all(each.drill for each in still_open),
    )


def ending(thread: Thread, endings: Mapping[int, str], now: float) -> Message:
    targets = tuple(dict.fromkeys(thread.members.values()))
    words = next((endings[each] for each in thread.members if each in endings), "Resolved.")
    bond = thread.bond
    return replace(
        thread.last,
        event="resolved",
        status="ok",
        summary=f"Resolved for all {_counted(targets)}." if len(targets) > 1 else words,
        evidence={},
        advice="",
        targets=targets,
        grouped_by=bond.kind if bond else thread.last.grouped_by,
        shared=bond.name if bond else None,
        incidents=(),
        at=now,
        reminder=False,
    )


def _age(incident: OpenIncident, now: float) -> str:
    """A reminder of a queue that cannot be read has only the figures from before."""
    age = now - (incident.problem.as_of or now)
    is_old = age >= OLD_FIGURES_S and Target.parse(incident.target).kind == "queue"
    return f"As of {say_duration(age)} ago: " if is_old and incident.problem.evidence else ""


def _recovered(thread: Thread | None) -> str:
    if not thread or not (well := len(thread.members) - len(thread.seen)):
        return ""
    return f"{well:,} of {len(thread.members):,} {'has' if well == 1 else 'have'} recovered. "


def _scale(targets: Sequence[str], bond: Shared) -> str:
    """Where the lead's own words do not name what is shared."""
    if len(targets) == 1 or bond.tie == "certain" or bond.kind not in _PLACES:
        return ""
    is_everywhere = (bond.kind, bond.name) == ("source", CRON_SOURCE)
    place = "" if is_everywhere else f"{_PLACES[bond.kind]} {bond.name}"
    return f"{_counted(targets)}{place} are in the same trouble. "


def _counted(targets: Sequence[str]) -> str:
    kinds = {Target.parse(each).kind for each in targets}
    return counted(len(targets), kinds.pop() if len(kinds) == 1 else "incident")


def _is_cron(target: str) -> bool:
    return Target.parse(target).kind == "cron"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more
