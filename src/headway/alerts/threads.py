"""What one channel must be told, from what it has been told and what is open now. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headway.alerts import composing
from headway.alerts.channel import Channel
from headway.alerts.grouping import Group, grouped
from headway.alerts.pace import CROWD, LONGEST_UNTOLD_S, TOGETHER_S, Pace, Room
from headway.model.alerts import Brief, Message, Thread
from headway.model.incidents import OpenIncident
from headway.model.levels import RANK
from headway.model.shared import Shared

_DEFAULT_PACE = Pace()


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
    pace: Pace = _DEFAULT_PACE,
    sent: Sequence[Message] = (),
) -> Iterator[Turn]:
    """The threads that begin, change or end.

    `endings` has the words for what just resolved, and `sent` the channel's recent messages.
    """
    room = Room(channel.rate, pace.span_of(channel.rate), sent, now)
    # Where there is not room for all, the one that has waited longest goes first.
    threads = sorted(threads, key=lambda thread: thread.last.at)
    for group in grouped(channel, threads, incidents, room, now):
        if group.thread is None:
            yield Turn(_begun(group, now), True)
            continue
        thread = _followed(channel, group.thread, group, now)
        turn = _Teller(channel, pace, room, now).turn(thread, group.incidents, endings)
        if turn.is_news or turn.thread != group.thread:
            yield turn


def _begun(group: Group, now: float) -> Thread:
    incidents = group.incidents
    if group.is_summary:
        message = composing.summary(None, incidents, list(map(composing.brief, incidents)), now)
    else:
        message = composing.alert(None, incidents, group.bond, now)
    return Thread(
        last=message,
        members={each.id: each.target for each in incidents},
        topics=frozenset(each.problem.topic for each in incidents),
        bond=group.bond,
        seen={each.id: (each.problem.topic, each.problem.status) for each in incidents},
        grew_at=now,
    )


def _followed(channel: Channel, thread: Thread, group: Group, now: float) -> Thread:
    """The thread with its members as they are now, and with what it owes for them."""
    targets = {each.target for each in group.incidents if each.id in group.joined}
    # A target that fails again and again is one member.
    members = {id: target for id, target in thread.members.items() if target not in targets}
    members |= {each.id: each.target for each in group.incidents}
    thread = replace(thread, members=members, bond=group.bond, within=group.within)
    topics, seen, owed, has_grown = set(thread.topics), {}, {}, bool(group.joined)
    for incident in group.incidents:
        topic, status = state = incident.problem.topic, incident.problem.status
        before = thread.seen.get(incident.id, state)
        seen[incident.id] = state if channel.wants(incident) else before
        if incident.id in group.joined:
            is_owed = not _says_nothing_new(group.joined[incident.id], topic in topics)
            topics.add(topic)
        elif seen[incident.id] == before:
            continue
        elif _is_one_of_a_storm(thread, incident):
            is_owed = False
            topics.add(topic)
        else:
            has_grown |= topic != before[0]
            is_worse = RANK[status] > RANK[before[1]] and thread.bond not in incident.problem.shares
            is_owed = len(members) > 1 and (topic != before[0] or is_worse)
        if is_owed:
            owed[incident.id] = composing.brief(incident)
    is_after_a_lull = bool(owed) and now - thread.last.at > 2 * LONGEST_UNTOLD_S
    return replace(
        thread,
        topics=frozenset(topics),
        seen=seen,
        grew_at=now if has_grown else thread.grew_at,
        shrank_at=now if thread.seen.keys() - seen.keys() else thread.shrank_at,
        untold={id: brief for id, brief in (thread.untold | owed).items() if id in members},
        untold_since=now if owed and not thread.untold else thread.untold_since,
        updates=0 if is_after_a_lull else thread.updates,
    )


def _says_nothing_new(shared: Shared | None, is_known_topic: bool) -> bool:
    """The channel knows what is at fault. But one release can have several bugs."""
    return bool(shared and shared.tie == "certain" and (is_known_topic or shared.kind != "release"))


def _is_one_of_a_storm(thread: Thread, incident: OpenIncident) -> bool:
    """A dead host's cron is first killed and then missed, and that is still the dead host."""
    bond = thread.bond
    is_storm = bond is not None and bond.tie != "certain" and len(thread.members) >= CROWD
    return is_storm and bond in incident.problem.shares


class _Teller(NamedTuple):
    """Decides whether a thread that has begun has a message to send."""

    channel: Channel
    pace: Pace
    room: Room
    now: float

    def turn(self, thread: Thread, live: Sequence[OpenIncident], ends: Mapping[int, str]) -> Turn:
        wanted = list(filter(self.channel.wants, live))
        owed = _owed(thread, live, wanted)
        if thread.last.is_summary and owed and self.pace.is_update_due(thread, self.now):
            return self._tell(thread, wanted, owed, escalates=True)
        if not live:
            # A summary stays for a while, or crons that flap would begin one after another.
            if thread.last.is_summary and self.now - thread.last.at < self.pace.gather:
                return Turn(thread, False)
            return Turn(replace(thread, last=composing.ending(thread, ends, self.now)), True)
        if not wanted:
            return Turn(replace(thread, muted=True), False)
        if thread.within or all(incident.recovering for incident in wanted):
            return Turn(thread, False)
        return self._news(thread, wanted, owed) or self._reminder(thread, wanted, owed)

    def _news(self, thread: Thread, wanted: list[OpenIncident], owed: list[Brief]) -> Turn | None:
        rise = max(RANK[each.problem.status] for each in wanted) - RANK[thread.last.status]
        if rise > 0:
            self.room.take()  # It counts, but never waits.
            return self._tell(thread, wanted, owed, escalates=True)
        is_new = thread.last.drill and not any(each.drill for each in wanted)
        if not thread.last.is_summary:
            is_new |= any(each.problem.topic not in thread.topics for each in wanted)
        # A group's members recover one by one, and that is not worth a message each.
        if is_new or (rise < 0 and len(thread.members) == 1):
            escalates = rise == 0
        elif owed and self.pace.is_update_due(thread, self.now):
            thread, escalates = replace(thread, updates=thread.updates + 1), False
        elif self._has_stragglers(thread):
            escalates = False
        else:
            return None
        return self._tell(thread, wanted, owed, escalates=escalates) if self.room.take() else None

    def _has_stragglers(self, thread: Thread) -> bool:
        """Most of those that were told of have recovered, and the rest are not following."""
        if self.now - thread.shrank_at < TOGETHER_S:
            return False
        told = set(thread.last.targets)
        return bool(told) and 2 * sum(thread.members[each] in told for each in thread.seen) <= len(
            told
        )

    def _reminder(self, thread: Thread, wanted: list[OpenIncident], owed: list[Brief]) -> Turn:
        # The incidents of a summary are unrelated, so an acknowledgement covers only its own.
        some = all if thread.last.is_summary else any
        if some(incident.acknowledged for incident in wanted):
            return Turn(replace(thread, muted=True), False)
        remind = self.channel.remind
        is_due = thread.muted or (remind is not None and self.now - thread.last.at >= remind)
        if not (is_due and self.room.take(reminder=True)):
            return Turn(thread, False)
        told = self._tell(thread, wanted, owed, escalates=False).thread
        is_repeat = not owed and told.topics <= thread.topics
        return Turn(replace(told, last=replace(told.last, reminder=is_repeat)), True)

    def _tell(
        self, thread: Thread, wanted: list[OpenIncident], owed: list[Brief], *, escalates: bool
    ) -> Turn:
        if thread.last.is_summary:
            message = composing.summary(thread.last, wanted, owed, self.now)
        else:
            message = composing.alert(thread, wanted, thread.bond, self.now)
            message = composing.with_those_over(message, owed)
        paid = {each.incident_id for each in owed}
        told = replace(
            thread,
            last=replace(message, escalations=thread.last.escalations + escalates),
            topics=frozenset(each.problem.topic for each in wanted),
            muted=False,
            untold={id: brief for id, brief in thread.untold.items() if id not in paid},
        )
        return Turn(told, True)


def _owed(
    thread: Thread, live: Sequence[OpenIncident], wanted: Sequence[OpenIncident]
) -> list[Brief]:
    """Those that the channel has yet to hear of, and may. Some may be over already."""
    if not thread.untold:
        return []
    open_ids, wanted_ids = {each.id for each in live}, {each.id for each in wanted}
    return [
        brief if id in open_ids else replace(brief, resolved=True)
        for id, brief in thread.untold.items()
        if id in wanted_ids or id not in open_ids
    ]
