"""Crons that run on each of several hosts, where every host has its own slots and status. Pure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headway.crons import ages, rules, slots
from headway.crons.settings import CronSettings
from headway.crons.verdict import draft
from headway.model.cron_runs import BeatReception, Cron, Host, Run
from headway.model.cron_status import CronStatus
from headway.model.durations import say_duration
from headway.model.levels import RANK

SUCCESSION = 30.0
"""Hosts that are first heard of within this time of each other were there side by side."""
NAMED = 5
"""How many other hosts a summary names."""


class Judgement(NamedTuple):
    cron: Cron
    hosts: list[Host]
    """Those that are still expected, with their cursors moved on."""
    replaced: list[Host]
    missed: list[Run]
    deadline: float


def judge(
    settings: CronSettings,
    cron: Cron,
    hosts: Sequence[Host],
    runs: Sequence[Run],
    heard_since: float,
    now: float,
) -> Judgement:
    """`slots.judge` for each host, or for the cron as a whole if it has none."""
    if not hosts:
        cron, missed, deadline = slots.judge(settings, cron, runs, heard_since, now)
        return Judgement(cron, [], [], [_told(run, runs, settings) for run in missed], deadline)
    runs_of = _by_host(runs)
    kept, replaced, missed, soonest = [], [], [], math.inf
    newcomers = sorted(hosts, key=lambda host: host.joined_at)
    for host in hosts:
        # The cron's own cursor is ahead only after a change of schedule.
        own = replace(cron, judged_until=max(host.judged_until, cron.judged_until))
        own, lost, deadline = slots.judge(settings, own, runs_of[host.name], heard_since, now)
        # A container gets a new name with each deploy, and so does a rebuilt machine.
        if lost and _succeeds(newcomers[-1], host, lost[-1].started_at - slots.early(settings)):
            newcomers.pop()
            replaced.append(host)
            continue
        kept.append(replace(host, judged_until=own.judged_until))
        own_runs = runs_of[host.name]
        missed += [_told(_missed_on(host, run, settings), own_runs, settings) for run in lost]
        soonest = min(soonest, deadline)
    cron = replace(cron, judged_until=min(host.judged_until for host in kept))
    return Judgement(cron, kept, replaced, missed, soonest)


def _succeeds(newcomer: Host, host: Host, due_from: float) -> bool:
    return newcomer.joined_at >= max(due_from, host.started_at + SUCCESSION)


def _missed_on(host: Host, run: Run, settings: CronSettings) -> Run:
    reason = f"no run began on {host.name} within {say_duration(settings.grace)}"
    return replace(run, id=f"{run.id}-{host.name}", host=host.name, per_host=True, reason=reason)


def _told(missed: Run, runs: Sequence[Run], settings: CronSettings) -> Run:
    """Kubernetes and systemd start nothing while a run is going. That is a skip, and no miss."""
    slot = missed.started_at
    for run in runs if settings.schedule else ():
        # Beats that go to Redis are not in the record, but without them it would be killed by now.
        alive_at = rules.last_alive(run)
        outlasts = run.state == "running" and missed.latest_at > alive_at + (run.dead_after or 0)
        is_going = alive_at > slot or outlasts
        if run.beats and run.started_at < slot and is_going and rules.is_exclusive(run, settings):
            reason = "nothing started it, as the run before was still going"
            return replace(missed, state="skipped", finished_at=slot, reason=reason)
    return missed


def _troubled_since(runs: Sequence[Run]) -> float:
    """The newest trouble leads, and stays in the lead while an older one repeats itself."""
    bad = [run.latest_at for run in runs if run.state not in ("running", "succeeded")]
    return min(bad) if bad else max(run.latest_at for run in runs)


def _by_host(runs: Sequence[Run]) -> dict[str | None, list[Run]]:
    """Under None are the runs that stand for the cron as a whole."""
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.own_host].append(run)
    return grouped


def verdict_over_hosts(
    settings: CronSettings, cron: Cron, runs: Sequence[Run], hearing: BeatReception, now: float
) -> CronStatus:
    return ages.fill(draft_over_hosts(settings, cron, runs, hearing, now), now)[0]


def draft_over_hosts(
    settings: CronSettings, cron: Cron, runs: Sequence[Run], hearing: BeatReception, now: float
) -> CronStatus:
    """The status of the host that stands worst, so that no host's success hides another's fault."""
    whole = draft(settings, cron, runs, hearing, now)
    if not any(run.per_host for run in runs):
        return whole
    groups = _by_host(runs)
    if None in groups:
        groups[None] += [run for run in runs if run.per_host and run.state == "succeeded"]
    statuses = {}
    for host, own in sorted(groups.items(), key=lambda item: _troubled_since(item[1])):
        newest = max(run.fence or 0 for run in own) if host else cron.fence
        statuses[host] = draft(settings, replace(cron, fence=newest), own, hearing, now)
    lead = max(reversed(statuses), key=lambda h: (RANK[statuses[h].status], statuses[h].running))
    worst = statuses[lead]
    others = sorted(h for h, each in statuses.items() if h and h != lead and each.status != "ok")
    also, advice = "", worst.advice
    if others:
        more = f" and {len(others) - NAMED} more" if len(others) > NAMED else ""
        also = f" It is also in trouble on {', '.join(others[:NAMED])}{more}."
    if lead and worst.cause == "missed":
        advice = f"{advice} If the host is gone for good: headway cron forget {cron.name} {lead}"
    return replace(
        worst,
        summary=worst.summary + also,
        dated_summary=worst.dated_summary and worst.dated_summary + also,
        advice=advice,
        running=any(each.running for each in statuses.values()),
        last_run_at=whole.last_run_at,
        last_success_at=whole.last_success_at,
        notes=tuple(dict.fromkeys((*worst.notes, *whole.notes))),
    )
