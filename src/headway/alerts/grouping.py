"""Decides which incidents a channel is told of together. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from headway.alerts.channel import Channel
from headway.alerts.pace import CROWD, TOGETHER_S, Room
from headway.model.alerts import Thread
from headway.model.incidents import OpenIncident
from headway.model.shared import Shared
from headway.model.targets import Target


@dataclass(eq=False)
class Group:
    """The open incidents of a thread, or of one that is about to begin."""

    thread: Thread | None
    incidents: list[OpenIncident]
    bond: Shared | None = None
    within: int | None = None
    is_summary: bool = False
    joined: dict[int, Shared | None] = field(default_factory=dict)
    """Those that have only now come to it, with what brought them."""

    def add(self, incidents: Sequence[OpenIncident], shared: Shared | None) -> None:
        self.incidents += incidents
        self.joined |= {each.id: shared for each in incidents}

    def is_recent(self, now: float) -> bool:
        return not self.thread or bool(self.joined) or now - self.thread.grew_at <= TOGETHER_S


def grouped(
    channel: Channel,
    threads: Sequence[Thread],
    incidents: Sequence[OpenIncident],
    room: Room,
    now: float,
) -> list[Group]:
    """A group for each thread, and then the new ones. It takes the room for their openings."""
    by_id, ids = {each.id: each for each in incidents}, {thread.id for thread in threads}
    groups = [
        Group(
            thread,
            [by_id[each] for each in thread.members if each in by_id],
            thread.bond,
            thread.within if thread.within in ids else None,
            thread.last.is_summary,
        )
        for thread in threads
    ]
    covered = {each for thread in threads for each in thread.members}
    untold = (each for each in incidents if each.id not in covered and not each.recovering)
    if not (newcomers := list(filter(channel.wants, untold))):
        return groups
    ties = _Ties(channel, groups, now)
    fresh = [group for each in newcomers if (group := ties.place(each))]
    return groups + _capped(ties.without_crowds(fresh), groups, room)


class _Ties:
    """The groups that name each shared thing. A drill shares nothing with a real fault."""

    def __init__(self, channel: Channel, groups: Sequence[Group], now: float) -> None:
        self._now = now
        self._naming: dict[tuple[Shared, bool], dict[Group, None]] = defaultdict(dict)
        for group in groups:
            if group.is_summary or group.within:
                continue
            # Whoever has taken on one fault has not thereby taken on another that is only like it.
            is_taken = len(group.incidents) < CROWD and any(i.acknowledged for i in group.incidents)
            for each in group.incidents:
                self._note(group, each, only_certain=is_taken or not channel.wants(each))

    def place(self, incident: OpenIncident) -> Group | None:
        """Put it with those that it certainly or likely belongs to. Else, its own new group."""
        for shared in incident.problem.shares:
            for group in self._naming[shared, incident.drill]:
                if self._reaches(shared, group) and not _would_hide(incident, shared, group):
                    group.add([incident], shared)
                    group.bond = group.bond or shared
                    self._note(group, incident)
                    return None
        group = Group(None, [incident])
        self._note(group, incident)
        return group

    def without_crowds(self, fresh: Sequence[Group]) -> list[Group]:
        """Merge the groups of which many are alike. Returns the new ones that remain."""
        gone: set[Group] = set()
        for key in dict.fromkeys(key for group in fresh for key in _possible(group)):
            shared = key[0]
            alike = [g for g in self._naming[key] if g not in gone and g.is_recent(self._now)]
            storm = next((group for group in alike if group.bond == shared), None)
            if not storm and len(alike) < CROWD:
                continue
            storm = storm or next((group for group in alike if group.thread), alike[0])
            storm.bond = shared
            for group in alike:
                if group is not storm:
                    storm.add(group.incidents, shared)
                    group.within = storm.thread.id if storm.thread else None
                    gone.add(group)
        return [group for group in fresh if group not in gone]

    def _reaches(self, shared: Shared, group: Group) -> bool:
        if shared.tie == "likely":
            return len(group.incidents) >= CROWD or group.is_recent(self._now)
        return shared.tie == "certain"

    def _note(self, group: Group, incident: OpenIncident, *, only_certain: bool = False) -> None:
        # A run that ended badly keeps its incident until the next run, but explains nothing new.
        has_ended = incident.problem.dated_summary is not None
        is_past = has_ended and self._now - incident.opened_at > TOGETHER_S
        for shared in incident.problem.shares:
            if not (is_past if shared.tie == "certain" else only_certain):
                self._naming[shared, incident.drill][group] = None


def _would_hide(incident: OpenIncident, shared: Shared, group: Group) -> bool:
    """A dead scheduler stops all its entries, so it is news to those who know of some crons."""
    if Target.parse(incident.target).kind != "scheduler":
        return False
    kinds = {Target.parse(each.target).kind for each in group.incidents}
    return kinds == {"cron"} if shared.tie == "certain" else "scheduler" not in kinds


def _possible(group: Group) -> list[tuple[Shared, bool]]:
    first = group.incidents[0]
    return [(each, first.drill) for each in first.problem.shares if each.tie == "possible"]


def _capped(fresh: Sequence[Group], old: Sequence[Group], room: Room) -> list[Group]:
    """The gravest get the room that is left, and the rest go into the channel's summary."""
    gravest = sorted(fresh, key=_gravity, reverse=True)
    over = dict.fromkeys(group for group in gravest if not room.take())
    own = [group for group in fresh if group not in over]
    if over:
        summary = next((group for group in old if group.is_summary), None)
        if summary is None:
            own.append(summary := Group(None, [], is_summary=True))
        summary.add([each for group in over for each in group.incidents], None)
    return own


def _gravity(group: Group) -> tuple[bool, int]:
    return any(each.problem.level == "critical" for each in group.incidents), len(group.incidents)
