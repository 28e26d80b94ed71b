"""Feeds stored samples to a queue's engine, which learns from them as it would have at the time."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from headway.engine import policy
from headway.engine.queue import QueueEngine
from headway.model.baselines import Baseline
from headway.model.limits import Limits
from headway.model.samples import ErrorFlow, Sample


def is_rolled_up(sample: Sample, poll: float) -> bool:
    has_peaks = sample.peak_wait_s is not None or sample.peak_run_s is not None
    return has_peaks or sample.span > max(policy.LEAST_ROLL_UP_S, policy.ROLL_UP_POLLS * poll)


def stored(queue: QueueEngine, samples: Iterable[Sample]) -> Iterator[Sample]:
    """Each sample as the queue should take it next. A roll-up is judged as one long poll."""
    limits = queue.limits
    by_step, has_errors = {0: limits}, False
    for sample in samples:
        step = round(sample.span) if is_rolled_up(sample, limits.poll) else 0
        if step not in by_step:
            by_step[step] = replace(limits, poll=max(limits.poll, step))
        queue.limits = by_step[step]
        has_errors |= bool(sample.flow.errors)
        yield _with_errors(sample) if sample.flow.deaths and not has_errors else sample


def _with_errors(sample: Sample) -> Sample:
    """Samples that were stored before baselines existed only count their deaths."""
    dead = sample.facts.dead
    error, job_id = (dead[0].error, dead[0].id) if dead else (None, "")
    errors = (ErrorFlow(error, died=sample.flow.deaths, job_id=job_id),)
    return replace(sample, flow=replace(sample.flow, errors=errors))


def seeded_baseline(samples: Iterable[Sample], limits: Limits) -> Baseline:
    queue = QueueEngine("", limits)
    for sample in stored(queue, samples):
        queue.take(sample)
    baseline = queue.baseline
    if baseline.errors:
        # Such samples name too few errors, and without their places, to call any other new.
        baseline.deaths_since_new, baseline.new_error_at = 0.0, baseline.watched_s
    for task in baseline.tasks.values():
        task.succeeded_at = baseline.watched_s
    return baseline
