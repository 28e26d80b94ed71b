"""The four drills."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from headway.drills.grader import BLIND, Grader
from headway.drills.stage import Stage, View
from headway.engine.policy import spans_of
from headway.model.durations import say_duration
from headway.model.incidents import Incident
from headway.model.status import QueueStatus
from headway.model.wording import counted, say_rate
from headway.writers.base import WriterWithoutQuarantine

ATTEMPT_S = 2.5
"""The longest that a system takes over one attempt of a drill job, with its back-off."""
MAX_BURST = 5000


def stall(stage: Stage, grader: Grader) -> None:
    if not grader.has_time_for(stage.deadline, "wait.critical"):
        return
    stops, interval = bool(stage.settings.stop), stage.limits.canary or 0
    with (
        stage.round(stage.deadline + interval + 40),
        stage.workers_stopped() if stops else nullcontext(),
    ):
        stage.send("work", 3) if stops else stage.fill_slots("hold")
        causes = ("no_consumer", "stalled") if stops else ("hung", "stalled")
        views = grader.alerts(" or ".join(causes), lambda i: i.cause in causes, stage.deadline)
        # A slope needs several polls, and the canary must have missed its turn.
        for view in stage.watch(max(6 * stage.limits.poll, interval) + 2 * stage.lag, "measuring"):
            views.append(view)
        _age_rises(stage, grader, views)
        if interval:
            _canary_falls_behind(stage, grader, interval)
    grader.recovers()


def _age_rises(stage: Stage, grader: Grader, views: list[View]) -> None:
    ages = [(v.seconds, v.queue.pending.oldest_s) for v in views if v.queue.pending.oldest_s]
    span, rise = (ages[-1][0] - ages[0][0], ages[-1][1] - ages[0][1]) if ages else (0, 0)
    grader.check(
        "the oldest job ages by a second a second",
        f"by {rise:.1f} s in {span:.1f} s" if ages else "no job was seen waiting",
        rise > 0 and abs(rise - span) <= 0.2 * span + stage.limits.poll + stage.lag + 1,
        BLIND,
    )


def _canary_falls_behind(stage: Stage, grader: Grader, interval: float) -> None:
    is_behind, since = False, None
    for view in stage.watch(stage.seconds + 4 * stage.limits.poll + 2, "waiting for the canary"):
        canary = view.queue.canary
        since = canary.since_success_s if canary else None
        if is_behind := canary is not None and canary.stage != "done" and (since or 0) > interval:
            break
    grader.check(
        "the canary falls behind",
        "none has ever succeeded" if since is None else f"none for {say_duration(since)}",
        is_behind,
        "Canaries must pass while all is well, and only through this queue: see its page, and "
        "check write_url, canary_row and canary_url.",
    )


def dependency(stage: Stage, grader: Grader) -> None:
    if not grader.has_time_for(stage.deadline, "wait.critical"):
        return
    for act, name in (("refuse", "drill-refuses"), ("hang", "drill-hangs")):
        with stage.round(stage.deadline + 40):
            before = _held_up(stage.monitor.queue())
            send = (
                stage.fill_slots if act == "hang" else partial(stage.send, number=stage.slots + 3)
            )
            send(act, dependency=name)
            views = grader.alerts(f"dependency {name}", partial(_blames, name), stage.deadline)
            most = max(_held_up(view.queue) for view in views)
            grader.check(
                "retrying or running grows", f"from {before} to {most}", most > before, BLIND
            )
        grader.recovers()


def _held_up(queue: QueueStatus) -> int:
    return (queue.retrying.count or 0) + (queue.running.count or 0)


def _blames(name: str, incident: Incident) -> bool:
    return (incident.cause, incident.subject) == ("dependency", name)


def poison(stage: Stage, grader: Grader) -> None:
    limits = stage.limits
    # Its evidence is the attempt past the limit, which waits for no other limit.
    deadline = (limits.most_attempts + 2) * (ATTEMPT_S + stage.job_s) + 4 * limits.poll + stage.lag
    if not grader.has_time_for(deadline, "most_attempts"):
        return
    moving = 10 * limits.poll + 4 * ATTEMPT_S
    with stage.round(deadline + moving + 40):
        job_id, fed_at = stage.send("fail"), -math.inf

        def keep_going(view: View) -> None:
            nonlocal fed_at
            stage.hurry()
            if view.seconds - fed_at > 4 * stage.job_s:
                fed_at = view.seconds
                stage.send("work")

        def names_it(incident: Incident) -> bool:
            # A table's own worker may give a job up before it can count as poison.
            return incident.cause in ("poison", "dead_jobs") and incident.subject == job_id

        views = grader.alerts(f"poison {job_id}", names_it, deadline, keep_going)
        others = {f.cause for view in views for f in view.queue.findings} - {"poison", "dead_jobs"}
        seen, advice = ", ".join(sorted(others)) or "nothing else", "Raise wait.warn."
        grader.check("nothing else is blamed", seen, not others, advice)
        if limits.quarantine and limits.mode == "alert":
            _is_moved(stage, grader, job_id, moving, keep_going)
    grader.recovers()


def _is_moved(
    stage: Stage, grader: Grader, job_id: str, seconds: float, meanwhile: Callable[[View], None]
) -> None:
    is_dead = False
    if not isinstance(stage.writer, WriterWithoutQuarantine):
        for view in stage.watch(stage.seconds + seconds, "waiting for the quarantine"):
            if is_dead := bool(stage.writer.dead(stage.name, 1, job_id)):
                break
            meanwhile(view)
    grader.check(
        "it is moved aside",
        "it is among the dead jobs" if is_dead else "it is still in the queue",
        is_dead,
        "See the notes on the monitor's source: write_url may lack a permission, or quarantine "
        "may not work on this system.",
    )


def burst(stage: Stage, grader: Grader) -> None:
    limits = stage.limits
    per_second = _capacity(stage)
    # Inside the limit, yet long enough for the monitor to see.
    drain_s = max(min(0.8 * limits.wait.warn, 120), 5 * limits.poll)
    size = min(MAX_BURST, max(2 * stage.slots, round(per_second * drain_s)))
    stage.say(f"        {say_rate(60 * per_second)} jobs a minute to spare; sending {size:,}")
    patience = 3 * size / per_second + 2 * stage.lag + 8 * limits.poll
    peak, alarm, quiet_from = 0, None, math.inf
    with stage.round(patience):
        usual = stage.monitor.queue().pending.count or 0
        stage.send("work", size)
        for view in stage.watch(patience, "draining"):
            pending = (view.queue.pending.count or 0) - usual
            peak = max(peak, pending + (view.queue.unacked or 0))
            if not view.is_calm:
                alarm = view
                break
            if peak and pending <= 0:
                quiet_from = min(quiet_from, view.seconds)
            if view.seconds > quiet_from + 3 * limits.poll + stage.lag:
                break
    expected = f"a burst of {counted(size, 'job')} is seen"
    grader.check(expected, f"up to {peak:,} waiting", peak > 0, BLIND)
    grader.check(
        "nothing fires",
        f"{alarm.queue.cause}: {alarm.queue.summary}" if alarm else "ok throughout",
        not alarm,
        f"Raise wait.warn above {say_duration(drain_s)}, which this burst takes to drain, and "
        "wait.critical with it. `headway calibrate` suggests limits.",
    )
    grader.recovers()


def _capacity(stage: Stage) -> float:
    """Drill jobs a second, beside whatever else the queue is doing."""
    if stage.lag:  # The broker's figures trail by longer than a measurement takes.
        return 0.7 * stage.slots / stage.job_s
    number = 10 * stage.slots
    with stage.round(60 * stage.job_s + 30):
        stage.send("work", number)
        stage.wait_for_jobs(60 * stage.job_s + 30)
        per_second = number / (stage.seconds + stage.job_s)
        # What the monitor makes of these jobs must not be taken for what it makes of the burst.
        fresh_at = stage.seconds + 2 * stage.limits.poll
        for view in stage.watch(fresh_at + spans_of(stage.limits).horizon, "waiting for calm"):
            if view.seconds > fresh_at and view.is_calm:
                break
    return per_second


SCRIPTS = {"stall": stall, "dependency": dependency, "poison": poison, "burst": burst}
