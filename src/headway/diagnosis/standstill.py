"""Nothing moves: `paused`, `no_consumer`, `hung`, `stalled`, and their like."""

from collections import Counter
from collections.abc import Iterator

from headway.diagnosis.outages import dependency_finding
from headway.diagnosis.situation import Situation
from headway.model.durations import say_duration
from headway.model.levels import Status, worst
from headway.model.readings import Job
from headway.model.status import Evidence, Finding
from headway.model.wording import counted


def standstill(s: Situation) -> Finding | None:
    """At most one of these holds, as each rules out the next."""
    if s.latest.paused and s.latest.pending.count:
        return _paused(s)
    if s.is_blocked and _nobody_listens(s):
        return _no_consumer(s)
    if hung := _hung(s):
        return hung
    if s.is_blocked and not (s.facts.running or s.latest.throttled):
        return _stalled(s)
    return _unacknowledged(s) or _vanished(s)


def _paused(s: Situation) -> Finding | None:
    if s.limits.wait.level(s.latest.pending.oldest_s) == "ok":
        return None
    summary = f"{s.say_wait()} The queue is paused."
    return Finding("paused", "warning", summary, "Resume it when ready.", None, s.evidence())


def _nobody_listens(s: Situation) -> bool:
    if s.latest.consumers is not None:
        return s.latest.consumers == 0
    seen = s.facts.started_at or s.facts.succeeded_at or s.latest.running.count
    return not seen


def _no_consumer(s: Situation) -> Finding:
    known = s.latest.consumers == 0
    who = "No worker listens to this queue." if known else "No worker has been seen to serve it."
    return Finding(
        "no_consumer",
        s.wait_level,
        f"{s.say_wait()} {who}",
        "Start a worker on this queue.",
        None,
        s.evidence(consumers=s.latest.consumers),
    )


def _vanished(s: Situation) -> Finding | None:
    if s.facts.vanished is None:
        return None
    name, at = s.facts.vanished
    if s.now - at < s.limits.wait.warn:
        return None  # Its supervisor may be starting another.
    return Finding(
        "no_consumer",
        "warning",
        f"The last worker, {name}, vanished {say_duration(s.now - at)} ago without a goodbye.",
        "Start a worker on this queue.",
        None,
        s.evidence(consumers=0, worker=name, silent_s=s.now - at),
    )


def _stalled(s: Situation) -> Finding:
    consumers, other = s.latest.consumers, s.facts.busy_with
    summary = f"{s.say_wait()} Nothing has started for {say_duration(s.quiet_s)}"
    advice = "Restart the workers. A job that they hold may run twice."
    if other:
        summary += f", as its workers are busy with the queue {other}."
        advice = f"Look at {other}, or give this queue a worker of its own."
    elif consumers:
        summary += f", although {counted(consumers, 'worker')} {_verb(consumers)} alive."
    else:
        summary += "."
        advice = "Check that the workers run, and restart them. A job that they hold may run twice."
    evidence = s.evidence(no_progress_s=s.quiet_s, consumers=consumers, busy_with=other)
    return Finding("stalled", s.wait_level, summary, advice, None, evidence)


def _hung(s: Situation) -> Finding | None:
    limits, running = s.limits, s.facts.running
    run_level = limits.run.level(s.run_s)
    holds_up = s.wait_level != "ok" and s.run_s >= limits.wait.warn and s.run_is_unusual
    if not running or (run_level == "ok" and not holds_up):
        return None
    status = worst([run_level, s.wait_level if holds_up or s.is_blocked else "ok"])
    finishing = not s.is_blocked and s.succeeded_within(limits.run.warn / 2)
    old_s = 0 if not finishing else limits.wait.warn / 2 if holds_up else limits.run.warn
    if in_calls := _hung_in_dependency(s, [job for job in running if s.age(job) >= old_s], status):
        return in_calls
    # Long jobs that fill every slot make a queue late, but a restart would only hurt.
    allowed = s.latest.throttled or (not limits.run.default and s.wait_level != "critical")
    if finishing or (run_level == "ok" and (allowed or not s.is_blocked)):
        return None
    oldest = running[0]
    count = s.latest.running.count or len(running)
    subject = f"Job {oldest.id}" if count == 1 else f"The oldest of {count:,} running jobs"
    summary = f"{subject} has run for {say_duration(s.run_s)}"
    if usual := s.facts.usual_run_s:
        summary += f", where {say_duration(usual)} is usual"
    summary += "." if count == 1 else ", and none is finishing."
    if oldest.stack:
        summary += f" It is at {oldest.stack[-1]}."
    if s.is_blocked:
        summary = f"{s.say_wait()} {summary}"
    where = f"the call to {oldest.dependency}" if oldest.dependency else "what it is stuck in"
    advice = f"Add a timeout to {where}. A restart frees the worker, but the job may run twice."
    return Finding("hung", status, summary, advice, oldest.id, _run_evidence(s, oldest))


def _unacknowledged(s: Situation) -> Finding | None:
    """Like `_hung`, where the broker counts what workers hold and cannot list it."""
    status, count = s.limits.run.level(s.run_s), s.latest.unacked
    if status == "ok" or s.facts.running or not count or s.succeeded_within(s.limits.run.warn / 2):
        return None
    summary = (
        f"Workers hold {counted(count, 'message')}, the oldest for at least "
        f"{say_duration(s.run_s)}, and acknowledge none."
    )
    advice = "Find where they are stuck, and add a timeout. After a restart a job may run twice."
    evidence = s.evidence(unacked=count, oldest_running_s=s.run_s, consumers=s.latest.consumers)
    return Finding("hung", status, summary, advice, None, evidence)


def _hung_in_dependency(s: Situation, old: list[Job], status: Status) -> Finding | None:
    calls = Counter(job.dependency for job in old if job.dependency)
    if not calls:
        return None
    name, count = calls.most_common(1)[0]
    longest = next(job for job in old if job.dependency == name)
    # One stuck call proves little, unless it holds up the whole queue.
    enough = count > len(old) / 2 and (count >= 2 or s.is_blocked)
    passed_at = s.facts.dependency_passed_at.get(name, 0)
    if not enough or s.now - passed_at < min(s.age(longest), s.limits.run.warn) / 2:
        return None
    total = s.latest.running.count or count
    count = total if count == len(s.facts.running) else count
    if count == s.latest.slots:
        held = "The only slot is" if count == 1 else f"All {count:,} slots are"
    else:
        held = f"{counted(count, 'job')} {_verb(count)}"
    summary = (
        f"{held} held in {'a call' if count == 1 else 'calls'} to {name}, "
        f"for up to {say_duration(s.age(longest))}."
    )
    if s.wait_level != "ok":
        summary = f"{s.say_wait()} {summary}"
    return dependency_finding(name, status, summary, _run_evidence(s, longest) | {"held": count})


def _run_evidence(s: Situation, job: Job) -> Evidence:
    return s.evidence(
        running=s.latest.running.count,
        oldest_running_s=s.age(job),
        usual_run_s=s.facts.usual_run_s,
        slots=s.latest.slots,
        worker=job.worker,
        stack=list(job.stack),
    )


def _verb(count: int) -> str:
    return "is" if count == 1 else "are"


def stuck_workers(s: Situation) -> Iterator[Finding]:
    """One worker stands still while the others get on."""
    for worker in s.facts.stuck:
        limit = s.limits.wait.warn if worker.frozen else s.limits.run.warn
        still_s = s.silent_since(worker.since)
        if still_s >= limit and s.succeeded_within(limit / 2):
            yield Finding(
                "bad_worker",
                "warning",
                f"Worker {worker.name} holds jobs and has started or finished none for "
                f"{say_duration(still_s)}, while other workers get on.",
                f"Restart {worker.name}. A job that it holds may run twice.",
                worker.name,
                s.evidence(silent_s=still_s),
            )


def scheduler_stalled(s: Situation) -> Iterator[Finding]:
    overdue_s = s.latest.overdue_s
    status = s.limits.wait.level(overdue_s)
    if overdue_s is not None and status != "ok":
        yield Finding(
            "scheduler_stalled",
            status,
            f"A scheduled job fell due {say_duration(overdue_s)} ago, and nothing has moved it "
            "to the queue.",
            "Start the scheduler, which most systems run in a worker. RQ needs --with-scheduler.",
            None,
            s.evidence(overdue_s=overdue_s),
        )
