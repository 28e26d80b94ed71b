"""The rules. Each takes a queue's features, and yields what it finds with no regard to the others.

Their order settles which of two findings that answer one question counts, and which of two of one
cause and status comes first.
"""

from collections.abc import Callable, Iterator

from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.rules import canary, failures, jobs, losses, pace, shares, silence, standstill

RULES: tuple[Callable[[Features], Iterator[TypedFinding]], ...] = (
    losses.broker_full,
    failures.failing_workers,
    failures.outages,
    shares.over_set_share,
    shares.rises,
    shares.new_errors,
    shares.pile_up,
    standstill.paused,
    standstill.no_consumer,
    standstill.held_in_calls,
    standstill.hung,
    standstill.stalled,
    standstill.unacknowledged,
    standstill.vanished,
    standstill.stuck_workers,
    standstill.deaf_workers,
    pace.long_run,
    pace.long_retry,
    pace.throttled,
    pace.slowed,
    pace.overloaded,
    pace.long_wait,
    standstill.scheduler_stalled,
    jobs.poison,
    jobs.going_round,
    jobs.orphaned,
    jobs.dead_jobs,
    losses.dropped,
    losses.ran_twice,
    losses.will_run_twice,
    canary.no_canary,
    silence.missed_expectation,
    silence.unexplained_gap,
)
