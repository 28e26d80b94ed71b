"""Every number that decides a verdict or an incident, with its reason.

The limits that a user sets say when delay is too long. `Spans` says for how long Headway looks
before it believes what it sees. Everything else is a constant.
"""

from functools import lru_cache

from headway.model.durations import DAY_S, MINUTE_S
from headway.model.limits import Limit, Limits

# Hearing from workers, which report about once a second.

FRESH_S = 2.5
"""A process unheard for longer may be frozen, so its last word on a call is not believed."""
REPORT_LAG_S = 3.0
"""How far the SDK's counts may trail a reading, and how long it takes to find us again."""
SDK_RETURN_S = 5.0
"""How long until the verdicts after a restart rest on reports again."""
DEAF_SLACK_S = 2.0
"""A step that comes this much later than a poll means that no worker could be heard meanwhile."""
LEAST_SILENCE_S, MOST_SILENCE_S = 3.5, 60.0
"""A worker is not gone after three missed reports, and surely is after sixty."""
REMEMBERED_S = 600.0
"""Twice as long as the SDK keeps trying to send a report, so that a repeat is always known."""
CLOCK_STEP_S = 1.0
"""What was heard further in the future than this was heard before the clock stepped back."""
PLACING_POLLS = 4
"""How long the sources have to find a reported queue before it is judged on reports alone."""
NEARLY_A_POLL = 0.9
"""No two polls are exactly `poll` apart, so what is done once a poll is due a little sooner."""
STAMP_SLACK_S = 2.0
"""Times of one event from two clocks may differ by this much. More is a wrong clock."""

# What is carried from poll to poll.

CARRIED_S = DAY_S
"""How long a fact is carried with nothing to renew it: long enough for an hourly queue."""
USUAL_RUN_JOBS = 500
"""About how many of the latest jobs make up the usual run time."""
USUAL_RUN_SETTLED_JOBS = 20
"""From so many jobs on, the usual run time stands still while work waits."""
MOVED_SHARE = 0.5
"""An oldest age that grew by less than this share of the time passed is another job's."""
KNOWN_SHARE = 0.5
"""A rate is known if it was counted for this share of the time."""
THIN_ABOVE = 72
"""A window with more samples is thinned, so that long limits cost no more than short ones."""
THIN_DETAIL = 10
"""A merged sample spans at most one part in so many of its age."""

# Failures.

WIDE_JOBS, WIDE_JOBS_IN_ONE_SERVICE = 3, 2
"""When so many different jobs fail, no single one is to blame. A shared service says more."""
UNFOLLOWABLE_JOBS = 5
"""In an outage of so many jobs, some attempts were spent unseen."""
MANY_JOBS = 10
"""With this many jobs failing, the odd success no longer makes it a passing fault."""
MAJORITY = 0.5
"""More than this share of failures or running jobs in one service puts the blame on it."""
ERROR_DECAY = 0.7
"""An error's weight shrinks by this at each poll with failures, so the present one is named."""
BAD_WORKER_CHANCE = 1e-5
"""A worker is blamed only if its run of failures would be this unlikely on a sound one."""
SOUND_FAILURE_SHARE = 0.25
"""The other workers are a yardstick only while fewer of their jobs fail than this."""
BAD_WORKER_MARGIN = 1.5
"""A queue's failures are a bad worker's alone, unless they are this many times as many."""
CONVINCING_PASSES = 3
"""So many successes elsewhere show that a failure is the job's or the worker's own."""
IN_FLIGHT_S = 1.0
"""A job that succeeds this soon after a failure was under way already, and proves nothing."""
POISON_KILLS = 2
"""One death of a worker may be chance. Two with the same job are not."""
POISON_STRIKES = 2
"""How many of a job's failures must be its own fault before it is called poison."""
EPIDEMIC_JOBS = 5
"""So many jobs that keep failing in the same way have a cause in common."""

# Running jobs.

STUCK_RUN_RATIO = 5
"""A job that has run this many times the usual is taken to be stuck."""
STUCK_CALLS = 2
"""One stuck call proves little against a service, unless it holds up the whole queue."""
STUCK_WORKER_JOBS = 2
"""One long job does not make its worker stuck."""
SLOWDOWN_RATIO = 4
"""Jobs that take this many times the usual are the cause of a backlog, not their number."""
SLOWDOWN_KNOWN_JOBS = 100
"""A slowdown is named only against a usual run time that rests on so many jobs."""
START_GAP_RUNS = 2
"""Workers are still at it if a job has started within so many mean run times."""

# Backlogs. Counts of random arrivals vary by their square root, which is called the noise.

REAL_BACKLOG_JOBS = 5
"""Every busy queue has a few jobs waiting. Only more are said to be draining."""
LEAST_STEP_JOBS, LEAST_GROWTH_JOBS = 2, 3
"""A backlog that moves by fewer jobs has neither leapt nor fallen, or not grown."""
STEP_NOISES, PEAK_NOISES = 1.5, 2
"""A leap or a fall counts past so many times the noise, and so does the rise before a peak."""
NOISE_FLOOR_JOBS = 2
"""Added to the moves of a backlog whose flow is unknown, so that the noise is never nil."""
BUSY_SAMPLES, RAMP_SAMPLES = 3, 2
"""Capacity is measured on at least three samples, and not on the two in which a backlog began."""
BURST_PATIENCES = 2
"""A burst is fresh for two sustained spans: one to stand still, and one to show its fall."""
GROWTH_PARTS = 4
"""Overload grows in each quarter of a span. A burst fills only one or two of them."""
GROWTH_PART_SHARE = 0.1
"""Each quarter must hold this share of the whole growth."""
GROWTH_WIDENING = 1.5
"""Slow growth shows only over a longer span, so ever longer ones are tried."""
GROWTH_LOOKBACKS = (0.25, 0.5, 1, 1.5, 2)
"""Growth that ended so many sustained spans ago still counts, which keeps it from flapping."""
NEEDED_SLACK = 0.98
"""A load of 4.05 slots is 4 measured roughly, and must not be rounded up to 5."""
PERCENTILE_JOBS = 20
"""With fewer recent starts, the percentiles of the wait are taken from the whole window."""

# Remedies.

QUARANTINE_POLLS = 2.5
"""How long a job must stay poison, so that an outage which is just beginning can show."""


class Spans:
    """The spans of observation that follow from one queue's limits, in seconds."""

    def __init__(self, poll: float, wait: Limit, run: Limit) -> None:
        self.horizon = max(2 * wait.critical, 5 * wait.warn, 24 * poll)
        """How far back the window reaches, and how long a past event stays a finding."""
        self.recall = max(self.horizon, 10 * MINUTE_S)
        """How far back a restart looks, for the facts that the last sample carries."""
        self.sustained = max(1.25 * wait.warn, 4 * poll)
        """The least that counts as a trend: longer than any burst that stays within `warn`."""
        steady = max(self.sustained, min(wait.critical, 10 * poll))
        self.rates = min(steady, max(5 * MINUTE_S, 4 * poll))
        """Behind the rates: long enough to steady them, and short enough to be current."""
        self.unbroken = 10 * poll + 10
        """Samples that are further apart have a break between them."""
        self.settling = 2.5 * poll
        """After a start or a break it takes three polls to see a queue move."""
        self.silence = min(max(min(wait.warn, wait.critical / 2), LEAST_SILENCE_S), MOST_SILENCE_S)
        """How long a worker may go unheard before it is gone."""
        self.unlisted = 2 * max(poll, FRESH_S)
        """A failed job may be between two lists at one poll, but not at two."""
        self.young = min(wait.warn, run.warn) / 4
        """What is younger matters to no verdict, and is not worth finding out or storing."""
        self.untroubled_wait = wait.warn / 4
        """While work waits longer, run times are not taken as usual."""
        self.lately = wait.warn / 2
        """What has happened within half the wait limit is still going on."""
        self.lately_run = run.warn / 2
        """The same for running jobs, which finish only so often."""
        self.canary_patience = max(wait.warn / 4, 1.0)
        """Short enough that one canary can be lost, and the next succeed, before any warning."""

        # Holds of incidents. They end in half polls, since no two are exactly `poll` apart.
        self.confirm_critical, self.confirm_warning = 0.5 * poll, 1.5 * poll
        """One more poll, or two: the deadline leaves only four to spare."""
        self.recovery = min(self.sustained, 120 * poll)
        """Longer than the warning limit, which a fault that is still there takes to show again."""
        self.verdict_gap = max(self.sustained, 3 * poll + 20)
        """Verdicts that are further apart count towards no hold."""


_spans = lru_cache(1024)(Spans)


def spans_of(limits: Limits) -> Spans:
    return _spans(limits.poll, limits.wait, limits.run)


def graze_s(limit: Limit) -> float:
    """How long something may graze a warning limit. It ends before the critical one."""
    return min(limit.warn / 4, limit.critical - limit.warn)


def fresh_verdict_s(poll: float, timeout: float) -> float:
    """How long a verdict is good for: two polls may be missed, and two reads may time out."""
    return 3 * poll + 2 * timeout


def lately_s(seconds: float) -> float:
    """What has happened within half of a limit or an age is still going on."""
    return seconds / 2
