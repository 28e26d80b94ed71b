"""A short way to tell a queue's story, poll by poll, to the real engine."""

from msgspec import msgpack

from headway.engine.observe.registry import ProcessRegistry
from headway.engine.policy import spans_of
from headway.engine.queue import QueueEngine
from headway.model.baselines import Baseline
from headway.model.figures import EMPTY, figure, histogram
from headway.model.limits import Limit, Limits
from headway.model.processes import Received
from headway.model.readings import QueueReading
from headway.model.reports import Failure, Report, RunningJob, Tally

T0 = 1_800_000_000.0
CHOSEN = Limits(poll=5, wait=Limit(60, 300), run=Limit(120, 600))
DEFAULTS = Limits(poll=5)


class Story:
    """`scene(t)` gives what is seen at t seconds: reading fields, and `workers_say` for reports."""

    def __init__(self, limits=CHOSEN):
        self.limits, self.t = limits, 0.0
        self.queue, self.registry = QueueEngine("shop/mail", limits), ProcessRegistry((), T0)
        self.verdicts, self.deploys = [], []
        self._seq = 0

    def play(self, seconds, scene):
        end = self.t + seconds
        while self.t < end:
            self.t += self.limits.poll
            self._poll(dict(scene(self.t)))
        return self

    def restart(self, seconds):
        self.t += seconds
        horizon = T0 + self.t - spans_of(self.limits).recall
        stored = [sample for sample in self.queue.window if sample.at >= horizon]
        baseline = msgpack.decode(msgpack.encode(self.queue.baseline), type=Baseline)
        self.queue = QueueEngine("shop/mail", self.limits, stored, baseline)
        self.registry.hear_from(T0 + self.t + self.limits.poll)
        return self

    @property
    def last(self):
        return self.verdicts[-1]

    @property
    def verdict(self):
        return self.last.status, self.last.cause

    @property
    def alarms(self):
        return {finding.cause for verdict in self.verdicts for finding in verdict.findings}

    @property
    def sent(self):
        """The causes that have led a verdict which would be sent."""
        leading = (verdict.findings[0] for verdict in self.verdicts if verdict.findings)
        return {finding.cause for finding in leading if not finding.basis.quiet}

    def forget(self):
        self.verdicts = self.verdicts[-1:]
        return self

    def accept(self):
        self.queue.accept(T0 + self.t)
        return self

    def _poll(self, fields):
        now = T0 + self.t
        self._seq += 1
        reports = [
            Received(Report(seq=self._seq, since=now, at=now, **said), now, now)
            for said in fields.pop("workers_say", ())
        ]
        self.registry.take(reports, now)
        reports = self.registry.by_queue(self.registry.addresses())["mail"]
        known = dict.fromkeys(("pending", "running", "retrying", "scheduled", "dead"), EMPTY)
        troubles = fields.pop("troubles", ())
        reading = QueueReading("mail", **(known | fields))
        sample = self.queue.observe(reading, reports, now, troubles)
        self.verdicts.append(self.queue.judge(sample, deploys=self.deploys))


def waiting(count, oldest_s):
    return figure(round(count), oldest_s)


def moving(t, arrivals, completions, run_s=2.0):
    """A poll in which so many jobs came and so many were done."""
    counts = {"arrivals": arrivals, "starts": completions, "completions": completions}
    return {
        **counts,
        "runs": histogram([run_s] * completions),
        "started_at": T0 + t,
        "succeeded_at": T0 + t,
    }


def still(since=0.0, arrivals=0):
    """A poll in which nothing has moved since that time."""
    return moving(since, arrivals, 0)


def worker(name="w1", *, passed=0, failed=(), running=(), slots=4, calls=None, **report):
    """One worker's report. `failed` holds Failures, and `running` holds RunningJobs."""
    tally = Tally(
        started=passed + len(failed),
        first_starts=passed + sum(failure.attempt == 1 for failure in failed),
        succeeded=passed,
        done=report.pop("done", passed),
        failed=len(failed),
        dead=sum(failure.final for failure in failed),
        failures=list(failed),
        runs=histogram([report.pop("run_s", 1.0)] * passed),
        tasks=report.pop("tasks", {}),
        task_runs=report.pop("task_runs", {}),
        dependencies=calls or {},
        recovered=report.pop("recovered", []),
        dropped=report.pop("dropped", []),
        repeatable=report.pop("repeatable", []),
    )
    said = {"process": name, "worker": name, "serves": ["mail"], "slots": slots}
    return {**said, "queues": {"mail": tally}, "running": list(running), **report}


def failure(job, attempt=1, error="ValueError", **fields):
    return Failure(str(job), error, attempt=attempt, **fields)


def running_since(t, job="j1", **fields):
    return RunningJob(fields.pop("queue", "mail"), job, T0 + t, **fields)
